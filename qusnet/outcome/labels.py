"""A cohort's outcome labels."""

from collections.abc import Sequence
from dataclasses import dataclass

from qusnet.errors import InputError, unknown
from qusnet.scan.cohort import Entry
from qusnet.scan.names import label_key

MIN_PATIENTS = 3
"""Of each label: one to hold out, and two to tune on."""


@dataclass(frozen=True)
class Classes:
    """The two labels, which become 0 and 1.

    Attributes:
        names: With the positive one last if there is one, and otherwise in alphabetical order.
        has_positive: Whether the user has named one. Without that, no score may favour either class.
    """

    names: tuple[str, str]
    has_positive: bool


def classes_of(entries: Sequence[Entry], positive: object = None) -> Classes:
    labels = sorted({entry.label for entry in entries}, key=label_key)
    if len(labels) != 2:
        raise InputError(f"an outcome has two labels, but the cohort has {len(labels)}: {', '.join(labels[:8])}")
    if positive is not None:
        if label_key(str(positive)) not in map(label_key, labels):
            raise unknown("positive label", positive, labels)
        labels.sort(key=lambda label: label_key(label) == label_key(str(positive)))
    for label in labels:
        if (count := len({entry.patient for entry in entries if entry.label == label})) < MIN_PATIENTS:
            raise InputError(
                f"only {count} patients are {label!r}; cross-validation needs at least {MIN_PATIENTS} of each label"
            )
    return Classes((labels[0], labels[1]), positive is not None)


def check_one_label_each(entries: Sequence[Entry]) -> None:
    """Refuse a tumour with two labels."""
    labels: dict[tuple[str, str], str] = {}
    for entry in entries:
        if labels.setdefault((entry.patient, entry.lesion), entry.label) != entry.label:
            raise InputError(
                f"{entry.where}: patient {entry.patient} has two labels; tell the tumours apart in a lesion column"
            )
