"""Scores of binary classifiers. Labels are 0 and 1, and a higher score speaks for 1."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray


def roc(labels: NDArray, scores: NDArray) -> tuple[NDArray, NDArray]:
    """False-positive and true-positive rates at every threshold.

    This is `sklearn.metrics.roc_curve` without its input checks, which take most of a bootstrap's time.
    """
    order = np.argsort(-scores, kind="stable")
    last = np.r_[scores[order][1:] != scores[order][:-1], True]
    false, true = (np.r_[0, np.cumsum(labels[order] == label)[last]] for label in (0, 1))
    with np.errstate(invalid="ignore"):
        return false / false[-1], true / true[-1]


def auc(labels: NDArray, scores: NDArray) -> float:
    """Area under the ROC curve; NaN if a class is absent or a score is NaN."""
    false, true = roc(labels, scores)
    return float("nan") if np.isnan(scores).any() else float(np.trapezoid(true, false))


def youden(labels: NDArray, scores: NDArray) -> float:
    """Youden's J: the greatest sensitivity + specificity - 1 over thresholds."""
    false, true = roc(labels, scores)
    return float((true - false).max())


def calibration_error(labels: NDArray, probabilities: NDArray, bins: int = 10) -> float:
    """Expected calibration error: the mean gap between probability and frequency, over equal bins."""
    which = np.minimum((probabilities * bins).astype(int), bins - 1)
    return float(np.abs(np.bincount(which, probabilities - labels, bins)).sum() / len(labels))


def decision_scores(labels: NDArray, decisions: NDArray) -> dict[str, float]:
    """Scores of yes-or-no decisions, with 1 as the positive class."""
    tn, fp, fn, tp = np.bincount(2 * labels.astype(int) + decisions.astype(int), minlength=4).astype(float)
    with np.errstate(invalid="ignore"):
        sensitivity, specificity = tp / (tp + fn), tn / (tn + fp)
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


def bootstrap(
    score: Callable[[NDArray], dict[str, float]], groups: NDArray, draws: int = 1000
) -> dict[str, tuple[float, float]]:
    """95% intervals of `score(rows)`, resampling whole groups (such as patients) with replacement."""
    _, group = np.unique(groups, return_inverse=True)
    count, random = group.max() + 1, np.random.default_rng(0)
    drawn = [
        score(np.repeat(np.arange(len(group)), np.bincount(random.integers(count, size=count), minlength=count)[group]))
        for _ in range(draws)
    ]
    intervals = {}
    for name in drawn[0]:
        values = [scores[name] for scores in drawn if np.isfinite(scores[name])] or [np.nan]
        intervals[name] = (float(np.percentile(values, 2.5)), float(np.percentile(values, 97.5)))
    return intervals
