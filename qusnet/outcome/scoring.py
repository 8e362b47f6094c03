"""The scores of an outcome predictor's logits, with intervals bootstrapped by patient."""

from dataclasses import dataclass
from typing import NamedTuple

from numpy.typing import NDArray

from qusnet.outcome.labels import Classes
from qusnet.outcome.matrix import FeatureMatrix, Scored
from qusnet.stats.scores import auc, bootstrap, decision_scores

_SYMMETRIC = ("accuracy", "balanced_accuracy")
_OF_ONE_CLASS = ("sensitivity", "precision", "dice")


class Estimate(NamedTuple):
    """A score and its 95% interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Scores:
    """Of `count` tumours or slices, by name."""

    count: int
    estimates: dict[str, Estimate]

    def metrics(self, prefix: str) -> dict[str, float]:
        metrics = {}
        for name, estimate in self.estimates.items():
            metrics[f"{prefix}/{name}"] = estimate.value
            metrics[f"{prefix}/{name}_low"] = estimate.low
            metrics[f"{prefix}/{name}_high"] = estimate.high
        return metrics


@dataclass(frozen=True)
class Scorecard:
    per_tumour: Scores
    per_slice: Scores

    def metrics(self, prefix: str) -> dict[str, float]:
        """``<prefix>/<score>`` per tumour and ``<prefix>/slice/<score>``, each also with ``_low`` and ``_high``."""
        return self.per_tumour.metrics(prefix) | self.per_slice.metrics(f"{prefix}/slice")


def sensitivity_names(classes: Classes) -> list[str]:
    """As `all_scores` gives them."""
    if classes.has_positive:
        return ["sensitivity"]
    return [f"sensitivity/{name}" for name in classes.names]


def all_scores(classes: Classes, labels: NDArray, logits: NDArray) -> dict[str, float]:
    """Without a positive class, each score that needs one is given for both, as ``<score>/<class>``."""
    scores = {"auc": auc(labels, logits)}
    for_second = decision_scores(labels, logits > 0)
    if classes.has_positive:
        scores |= for_second
    else:
        for_first = decision_scores(1 - labels, logits <= 0)
        first, second = classes.names
        scores |= {name: for_second[name] for name in _SYMMETRIC}
        for name in _OF_ONE_CLASS:
            scores[f"{name}/{first}"] = for_first[name]
            scores[f"{name}/{second}"] = for_second[name]
    # What the fractal paper's table calls Dice is this function of its accuracy.
    scores["papers_dice"] = 2 * scores["accuracy"] / (1 + scores["accuracy"])
    return scores


def scorecard(classes: Classes, matrix: FeatureMatrix, logits: NDArray, draws: int) -> Scorecard:
    """Of (slices,) logits, with intervals from `draws` resamplings of the patients."""
    return Scorecard(
        per_tumour=_with_intervals(classes, matrix.by_tumour(logits), draws),
        per_slice=_with_intervals(classes, matrix.by_slice(logits), draws),
    )


def _with_intervals(classes: Classes, cases: Scored, draws: int) -> Scores:
    def scores_of(rows: NDArray) -> dict[str, float]:
        return all_scores(classes, cases.labels[rows], cases.logits[rows])

    values = all_scores(classes, cases.labels, cases.logits)
    intervals = bootstrap(scores_of, cases.patients, draws)
    estimates = {name: Estimate(values[name], low, high) for name, (low, high) in intervals.items()}
    return Scores(len(cases.labels), estimates)
