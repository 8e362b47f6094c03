"""A cohort's outcome labels, and the checks that keep its patients apart."""

import re
from collections.abc import Sequence
from typing import Any

from qusnet.errors import InputError, unknown
from qusnet.scan.cohort import Entry

MIN_PATIENTS = 3
_USUALLY_POSITIVE = re.compile(r"1|\+|yes|y|true|pos.*|malig.*|cancer.*|no[nt]?[ _-]?resp.*|progress.*", re.IGNORECASE)


def classes_of(entries: Sequence[Entry], positive: str | None = None) -> tuple[str, str]:
    """The (negative, positive) labels. Unless it is named, the positive one is the yes, or else the worse outcome."""
    labels = sorted({entry.label for entry in entries})
    if len(labels) != 2:
        raise InputError(f"an outcome has two labels, but the cohort has {len(labels)}: {', '.join(labels[:8])}")
    if positive is None:
        labels.sort(key=lambda label: bool(_USUALLY_POSITIVE.fullmatch(label)))
    elif str(positive).casefold() in map(str.casefold, labels):
        labels.sort(key=lambda label: label.casefold() == str(positive).casefold())
    else:
        raise unknown("positive label", positive, labels)
    for label in labels:
        if (count := len({entry.patient for entry in entries if entry.label == label})) < MIN_PATIENTS:
            raise InputError(
                f"only {count} patients are {label!r}; cross-validation needs at least {MIN_PATIENTS} of each label"
            )
    return labels[0], labels[1]


def check_identities(entries: Sequence[Entry]) -> None:
    """Refuse a tumour with two labels, and a slice that two patients share."""
    labels: dict[tuple[str, str], str] = {}
    owners: dict[tuple[Any, ...], str] = {}
    for entry in entries:
        if labels.setdefault((entry.patient, entry.lesion), entry.label) != entry.label:
            raise InputError(
                f"{entry.where}: patient {entry.patient} has two labels; tell the tumours apart in a lesion column"
            )
        if (
            owners.setdefault((entry.scan.resolve(), entry.facts.get("variable"), entry.frame), entry.patient)
            != entry.patient
        ):
            raise InputError(
                f"{entry.where}: this scan is also listed under another patient, so it would be in two folds"
            )
