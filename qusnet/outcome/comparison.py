"""Whether texture predicts better than plain parameters, and how much its window matters."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from qusnet.outcome.labels import Classes
from qusnet.outcome.matrix import FeatureMatrix
from qusnet.outcome.recipe import FeatureSet, Recipe
from qusnet.outcome.scoring import sensitivity_names
from qusnet.outcome.validation import Validation, out_of_fold

SWEEP_FOLDS = 10


class RepeatTest(NamedTuple):
    """The p-value of a difference in one score, paired by the repeats of one k-fold scheme."""

    scheme: str
    score: str
    p: float


@dataclass(frozen=True)
class AgainstPlain:
    """Wilcoxon signed-rank tests of a law's `texture` against its `plain` summaries.

    Attributes:
        accuracy_gain: The mean over patients of the gain in their share of correct slices, leaving one patient out.
        p_by_patient: Of that gain.
        by_repeat: The fractal paper's tests of sensitivity.
    """

    texture: FeatureSet
    plain: FeatureSet
    accuracy_gain: float
    p_by_patient: float
    by_repeat: list[RepeatTest]


def against_plain(
    validations: Mapping[FeatureSet, Validation], matrix: FeatureMatrix, classes: Classes
) -> list[AgainstPlain]:
    """For each set of texture features whose law's plain summaries were validated too."""
    comparisons = []
    for texture, with_texture in validations.items():
        plain = FeatureSet("plain", texture.law)
        if texture == plain or plain not in validations:
            continue
        texture_accuracy = _accuracy_by_patient(matrix, with_texture.left_out.logits)
        plain_accuracy = _accuracy_by_patient(matrix, validations[plain].left_out.logits)
        comparisons.append(
            AgainstPlain(
                texture=texture,
                plain=plain,
                accuracy_gain=float((texture_accuracy - plain_accuracy).mean()),
                p_by_patient=_wilcoxon(texture_accuracy, plain_accuracy),
                by_repeat=_tests_by_repeat(with_texture, validations[plain], classes),
            )
        )
    return comparisons


def accuracy_by_window(recipe: Recipe, matrix: FeatureMatrix) -> dict[int, float]:
    """Per slice, with each window of the fractal dimension alone. Empty if the recipe has no choice of windows."""
    windows = recipe.settings.fractal_windows
    if recipe.family in ("plain", "measured") or len(windows) < 2:
        return {}
    accuracies = {}
    for window in sorted(windows):
        logits = out_of_fold(recipe.with_window(window), matrix, SWEEP_FOLDS)
        accuracies[window] = float(_is_correct(matrix, logits).mean())
    return accuracies


def _is_correct(matrix: FeatureMatrix, logits: NDArray) -> NDArray:
    return (logits > 0) == matrix.labels


def _accuracy_by_patient(matrix: FeatureMatrix, logits: NDArray) -> NDArray:
    correct_slices = np.bincount(matrix.patients, weights=_is_correct(matrix, logits))
    return correct_slices / np.bincount(matrix.patients)


def _tests_by_repeat(first: Validation, second: Validation, classes: Classes) -> list[RepeatTest]:
    tests = []
    for scheme in first.k_fold:
        for score in sensitivity_names(classes):
            p = _wilcoxon(first.k_fold[scheme].values(score), second.k_fold[scheme].values(score))
            tests.append(RepeatTest(scheme, score, p))
    return tests


def _wilcoxon(first: NDArray, second: NDArray) -> float:
    """The two-sided p-value. Fewer than two pairs that differ are no evidence."""
    if np.count_nonzero(first != second) < 2:
        return 1.0
    return float(stats.wilcoxon(first, second).pvalue)
