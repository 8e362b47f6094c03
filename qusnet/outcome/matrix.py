"""A table of features as the arrays that fitting and scoring need."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qusnet.outcome.feature_table import IDENTITY
from qusnet.outcome.labels import Classes, Scale

_LINEAR_LOGITS = 10  # smaller logits count almost in full, and larger ones only by their logarithm


class Scored(NamedTuple):
    """The label, the logit or predicted value, and the patient of each slice, or of each tumour."""

    labels: NDArray
    logits: NDArray
    patients: NDArray


@dataclass(frozen=True)
class FeatureMatrix:
    """One row for each slice.

    Attributes:
        values: (slices, features).
        column: The index of each feature, by its name.
        labels: (slices,) 1 for the positive class and otherwise 0; or if `is_numeric`, a number or a grade's index.
        patients: (slices,) numbers from 0, in the order of first appearance; `tumours` likewise.
    """

    values: NDArray
    column: dict[str, int]
    labels: NDArray
    patients: NDArray
    tumours: NDArray
    is_numeric: bool = False

    @classmethod
    def of(cls, table: pd.DataFrame, outcome: Classes | Scale) -> "FeatureMatrix":
        """From a table of `cohort_features`."""
        features = table.drop(columns=list(IDENTITY))
        return cls(
            values=features.to_numpy(float),
            column={name: index for index, name in enumerate(features)},
            labels=np.array([outcome.code(label) for label in table.label]),
            patients=table.groupby("patient", sort=False).ngroup().to_numpy(),
            tumours=table.groupby(["patient", "lesion"], sort=False).ngroup().to_numpy(),
            is_numeric=isinstance(outcome, Scale),
        )

    @property
    def all_rows(self) -> NDArray:
        return np.arange(len(self.labels))

    def pick(self, rows: NDArray, columns: Sequence[str]) -> NDArray:
        """(rows, columns) values."""
        indices = np.array([self.column[name] for name in columns])
        return self.values[np.ix_(rows, indices)]

    def has_several_labels(self, rows: NDArray) -> bool:
        return bool(np.ptp(self.labels[rows]))

    def by_slice(self, logits: NDArray) -> Scored:
        return Scored(self.labels, logits, self.patients)

    def by_tumour(self, logits: NDArray) -> Scored:
        """Each tumour's mean over (slices,) logits. Large ones are compressed first, so that no one slice decides."""
        _, first_rows, tumour_of_row = np.unique(self.tumours, return_index=True, return_inverse=True)
        compressed = logits if self.is_numeric else _LINEAR_LOGITS * np.arcsinh(logits / _LINEAR_LOGITS)
        means = np.bincount(tumour_of_row, weights=compressed) / np.bincount(tumour_of_row)
        return Scored(self.labels[first_rows], means, self.patients[first_rows])
