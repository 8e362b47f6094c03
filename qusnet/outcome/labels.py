"""A cohort's outcome labels."""

from collections.abc import Sequence
from dataclasses import dataclass

from qusnet.errors import InputError, unknown
from qusnet.scan.entry import Entry
from qusnet.scan.names import label_key, patient_key

MIN_PATIENTS = 3
"""Of each label: one to hold out, and two to tune on."""
_LABELS_SHOWN = 8  # in a message; a column of the wrong kind may have hundreds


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
    """A cohort's two labels, if each has enough patients. `positive` may be a number, as YAML reads a label of 1."""
    labels = sorted({entry.label for entry in entries}, key=label_key)
    if len(labels) != 2:
        shown = ", ".join(labels[:_LABELS_SHOWN])
        raise InputError(f"an outcome has two labels, but the cohort has {len(labels)}: {shown}")
    if positive is not None:
        positive_key = label_key(str(positive))
        if positive_key not in map(label_key, labels):
            raise unknown("positive label", positive, labels)
        if label_key(labels[1]) != positive_key:
            labels.reverse()
    for label in labels:
        count = len({entry.patient for entry in entries if entry.label == label})
        if count < MIN_PATIENTS:
            raise InputError(
                f"only {count} patients are {label!r}; cross-validation needs at least {MIN_PATIENTS} of each label"
            )
    return Classes((labels[0], labels[1]), has_positive=positive is not None)


def check_test_cohort(tested: Sequence[Entry], trained_on: Sequence[Entry], classes: Classes) -> None:
    """Refuse a test table with a patient of the training cohort, or with a third label."""
    seen = {patient_key(entry.patient) for entry in trained_on}
    first, second = classes.names
    for entry in tested:
        if patient_key(entry.patient) in seen:
            raise InputError(
                f"{entry.where}: patient {entry.patient} is in the training cohort too; "
                "the test table needs other patients, under other names"
            )
        if label_key(entry.label) not in (label_key(first), label_key(second)):
            raise InputError(f"{entry.where}: the label {entry.label!r} is neither {first!r} nor {second!r}")


def check_one_label_each(entries: Sequence[Entry]) -> None:
    """Refuse a tumour with two labels."""
    labels: dict[tuple[str, str], str] = {}
    for entry in entries:
        first_label = labels.setdefault((entry.patient, entry.lesion), entry.label)
        if entry.label != first_label:
            raise InputError(
                f"{entry.where}: patient {entry.patient} has two labels; tell the tumours apart in a lesion column"
            )
