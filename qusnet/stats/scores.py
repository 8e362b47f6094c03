"""Scores of binary classifiers. Labels are 0 and 1, and a higher score speaks for 1."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Roc(NamedTuple):
    """A ROC curve from (0, 0) to (1, 1), with one more point for each distinct score, from the highest down."""

    false_positive_rate: NDArray
    true_positive_rate: NDArray

    @property
    def auc(self) -> float:
        """The area under the curve."""
        return float(np.trapezoid(self.true_positive_rate, self.false_positive_rate))


def roc(labels: NDArray, scores: NDArray) -> Roc:
    """The ROC curve of (n,) labels and scores. A rate is NaN if its class is absent, and both are if a score is.

    This is `sklearn.metrics.roc_curve` without its input checks, which take most of a bootstrap's time.
    """
    if np.isnan(scores).any():
        return Roc(np.array([np.nan, np.nan]), np.array([np.nan, np.nan]))
    order = np.argsort(-scores, kind="stable")
    scores = scores[order]
    labels = labels[order]
    last_of_tie = np.append(scores[1:] != scores[:-1], True)

    def rate_of(label: int) -> NDArray:
        counts = np.concatenate([[0], np.cumsum(labels == label)[last_of_tie]])
        return counts / counts[-1]

    with np.errstate(invalid="ignore"):
        return Roc(false_positive_rate=rate_of(0), true_positive_rate=rate_of(1))


def auc(labels: NDArray, scores: NDArray) -> float:
    """Area under the ROC curve; NaN if a class is absent or a score is NaN."""
    return roc(labels, scores).auc


def youden(labels: NDArray, scores: NDArray) -> float:
    """Youden's J: the greatest sensitivity + specificity - 1 over thresholds."""
    curve = roc(labels, scores)
    return float((curve.true_positive_rate - curve.false_positive_rate).max())


def calibration_error(labels: NDArray, probabilities: NDArray, bins: int = 10) -> float:
    """Expected calibration error: the mean gap between probability and frequency, over equal bins."""
    bin_of_case = np.minimum((probabilities * bins).astype(int), bins - 1)
    summed_gaps = np.bincount(bin_of_case, weights=probabilities - labels, minlength=bins)
    return float(np.abs(summed_gaps).sum() / len(labels))


def decision_scores(labels: NDArray, decisions: NDArray) -> dict[str, float]:
    """Scores of yes-or-no decisions, with 1 as the positive class. A score with nothing to count is NaN."""
    cell = 2 * labels.astype(int) + decisions.astype(int)  # of the confusion matrix, row by row
    tn, fp, fn, tp = np.bincount(cell, minlength=4).astype(float)
    with np.errstate(invalid="ignore"):
        sensitivity = tp / (tp + fn)
        specificity = tn / (tn + fp)
        scores = {
            "accuracy": (tp + tn) / len(labels),
            "sensitivity": sensitivity,
            "specificity": specificity,
            "false_positive_rate": 1 - specificity,
            "precision": tp / (tp + fp),
            "dice": 2 * tp / (2 * tp + fp + fn),
            "balanced_accuracy": (sensitivity + specificity) / 2,
        }
    return {name: float(value) for name, value in scores.items()}


def resampled_scores(score: Callable[[NDArray], dict[str, float]], groups: NDArray, draws: int) -> dict[str, NDArray]:
    """Values of `score(rows)`, resampling whole groups (such as patients) with replacement.

    `groups` names the group of each row. A draw in which a score is undefined is left out of its values.
    """
    names, group_of_row = np.unique(groups, return_inverse=True)
    rows = np.arange(len(groups))
    random = np.random.default_rng(0)
    drawn = []
    for _ in range(draws):
        chosen = random.integers(len(names), size=len(names))
        times_chosen = np.bincount(chosen, minlength=len(names))
        drawn.append(score(np.repeat(rows, times_chosen[group_of_row])))
    by_name = {name: np.array([scores[name] for scores in drawn]) for name in drawn[0]}
    return {name: values[np.isfinite(values)] for name, values in by_name.items()}


def bootstrap(
    score: Callable[[NDArray], dict[str, float]], groups: NDArray, draws: int = 1000
) -> dict[str, tuple[float, float]]:
    """The central 95% of `resampled_scores`."""
    return {name: _central_95(values) for name, values in resampled_scores(score, groups, draws).items()}


def _central_95(values: NDArray) -> tuple[float, float]:
    if not len(values):
        return float("nan"), float("nan")
    return float(np.percentile(values, 2.5)), float(np.percentile(values, 97.5))
