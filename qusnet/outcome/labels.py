"""A cohort's outcome labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qusnet.errors import InputError, unknown
from qusnet.scan.entry import Entry
from qusnet.scan.names import first_spellings, label_key, patient_key
from qusnet.study.against.design import GRADES, NUMBER, column_named, design_of, number_in

MIN_PATIENTS = 3
"""Of each label: one to hold out, and two to tune on."""
_FEWEST_FOR_SCALE = 8  # patients; fewer leave a correlation's interval spanning nearly everything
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

    def code(self, label: str) -> int:
        return int(label_key(label) == label_key(self.names[1]))

    def has(self, label: str) -> bool:
        return label_key(label) in map(label_key, self.names)


@dataclass(frozen=True)
class Scale:
    """An outcome that is a number; or a grade, if it has `levels`, which count from 0."""

    column: str
    levels: tuple[str, ...] = ()

    def code(self, label: str) -> float:
        """NaN for a label that is not on the scale."""
        if self.levels:
            return {label_key(level): code for code, level in enumerate(self.levels)}.get(label_key(label), np.nan)
        number = number_in(label)
        return number[0] if number else np.nan

    def has(self, label: str) -> bool:
        return not np.isnan(self.code(label))

    def nearest(self, values: NDArray) -> NDArray:
        """The index of each value's grade."""
        return np.rint(values).clip(0, len(self.levels) - 1).astype(int)


def labelled_by(entries: Sequence[Entry], column: str) -> list[Entry]:
    """With that column's cells as their labels."""
    if not entries:
        return []
    heading = column_named(pd.DataFrame(columns=list(entries[0].columns)), column)
    for entry in entries:
        if not entry.columns[heading]:
            raise InputError(f"{entry.where}: its {heading} is empty")
    labels = first_spellings((entry.columns[heading] for entry in entries), label_key)
    return [replace(entry, label=label) for entry, label in zip(entries, labels, strict=True)]


def outcome_of(
    entries: Sequence[Entry], column: str = "label", positive: object = None, order: Sequence[object] = ()
) -> Classes | Scale:
    """Two labels are classes, and more are grades or a number. `column` only names them, and `order` ranks words."""
    labels = sorted({entry.label for entry in entries}, key=label_key)
    if len(labels) <= 2:
        return classes_of(entries, positive)
    # Each row stands alone, since a patient's tumours may differ.
    table = pd.DataFrame({"patient": range(len(entries)), column: [entry.label for entry in entries]})
    design = design_of(table, column, order=list(map(str, order)), positive=positive)
    if design.kind not in (GRADES, NUMBER):
        raise InputError(
            f"an outcome has two labels, grades or a number, but the cohort has {len(labels)} words; "
            f"if they are grades, give them from lowest to highest as data.order=[{','.join(labels[:_LABELS_SHOWN])}]"
        )
    if (count := len({entry.patient for entry in entries})) < _FEWEST_FOR_SCALE:
        raise InputError(f"predicting {column} needs at least {_FEWEST_FOR_SCALE} patients, not {count}")
    return Scale(column, tuple(design.levels))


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


def check_test_cohort(tested: Sequence[Entry], trained_on: Sequence[Entry], outcome: Classes | Scale) -> None:
    """Refuse a test table with a patient of the training cohort, or with a label that its outcome lacks."""
    seen = {patient_key(entry.patient) for entry in trained_on}
    for entry in tested:
        if patient_key(entry.patient) in seen:
            raise InputError(
                f"{entry.where}: patient {entry.patient} is in the training cohort too; "
                "the test table needs other patients, under other names"
            )
        if not outcome.has(entry.label):
            known = (
                "neither " + " nor ".join(map(repr, outcome.names)) if isinstance(outcome, Classes) else "off the scale"
            )
            raise InputError(f"{entry.where}: the label {entry.label!r} is {known}")


def check_one_label_each(entries: Sequence[Entry]) -> None:
    """Refuse a tumour with two labels."""
    labels: dict[tuple[str, str], str] = {}
    for entry in entries:
        first_label = labels.setdefault((entry.patient, entry.lesion), entry.label)
        if entry.label != first_label:
            raise InputError(
                f"{entry.where}: patient {entry.patient} has two labels; tell the tumours apart in a lesion column"
            )
