"""The scores of an outcome predictor, with 95% intervals in which the patient is the unit."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from qusnet.outcome.labels import Classes, Scale
from qusnet.outcome.matrix import FeatureMatrix, Scored
from qusnet.stats.intervals import Estimate, auc_interval, mean_of, proportion, rank_correlation
from qusnet.stats.scores import auc, bootstrap, decision_scores, resampled_scores

SPEARMAN = "spearman"
_SYMMETRIC = ("accuracy", "balanced_accuracy")
_OF_ONE_CLASS = ("sensitivity", "precision", "dice")
# Out of fold, each patient also trains the models that score the others, so a chance likeness of two patients counts
# twice. On meaningless labels that about doubles a score's variance.
_OUT_OF_FOLD = 1.1  # the share that is added to it, in a large cohort
_FEW_PATIENTS = 6  # at which nothing is added, since the scores of so few soon meet their limits

Inflation = Callable[[str], float]
"""By a score's name: its variance over what as many independent cases would give."""


@dataclass(frozen=True)
class Scores:
    """Of `count` tumours or slices, by name."""

    count: int
    estimates: dict[str, Estimate]

    def metrics(self, prefix: str) -> dict[str, float]:
        metrics: dict[str, float] = {}
        for name, estimate in self.estimates.items():
            metrics |= estimate.named(f"{prefix}/{name}")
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


def _papers_dice(accuracy: float) -> float:
    """What the fractal paper's table calls Dice. Of the share of hits among hits and errors, it is the true Dice."""
    return 2 * accuracy / (1 + accuracy)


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
    scores["papers_dice"] = _papers_dice(scores["accuracy"])
    return scores


def _share(hits: NDArray, inflation: float) -> Estimate:
    return proportion(float(hits.mean()) if len(hits) else np.nan, len(hits) / inflation)


def _area(is_positive: NDArray, scores: NDArray, inflation: float) -> Estimate:
    return auc_interval(min(auc(is_positive, scores), 1), (~is_positive).sum(), is_positive.sum(), inflation)


def _class_estimate(name: str, classes: Classes, cases: Scored, inflation: float) -> Estimate:
    """Of one of `all_scores`."""
    score, _, of_class = name.partition("/")
    is_positive, is_called = cases.labels == 1, cases.logits > 0
    if of_class == classes.names[0]:
        is_positive, is_called = ~is_positive, ~is_called
    is_right = is_positive == is_called
    share = partial(_share, inflation=inflation)
    estimates: dict[str, Callable[[], Estimate]] = {
        "auc": lambda: _area(is_positive, cases.logits, inflation),
        "accuracy": lambda: share(is_right),
        "sensitivity": lambda: share(is_right[is_positive]),
        "specificity": lambda: share(is_right[~is_positive]),
        "false_positive_rate": lambda: share(is_called[~is_positive]),
        "precision": lambda: share(is_right[is_called]),
        "dice": lambda: share(is_right[is_positive | is_called]).through(_papers_dice),
        "balanced_accuracy": lambda: mean_of(share(is_right[is_positive]), share(is_right[~is_positive])),
        "papers_dice": lambda: share(is_right).through(_papers_dice),
    }
    return estimates[score]()


def _of_clusters(score: Callable[[NDArray], dict[str, float]], patients: NDArray, draws: int) -> Inflation:
    """How much less a patient's several cases say than independent ones would, by resampling patients and cases."""
    sizes = np.unique(patients, return_counts=True)[1]
    most = float((sizes**2).sum() / sizes.sum())  # if each patient's cases were all alike
    if most == 1:
        return lambda name: 1.0
    by_patient = resampled_scores(score, patients, draws)
    by_case = resampled_scores(score, np.arange(len(patients)), draws)

    def inflation(name: str) -> float:
        if len(by_patient[name]) < 2 or len(by_case[name]) < 2 or not by_case[name].var():
            return most
        return float(np.clip(by_patient[name].var() / by_case[name].var(), 1, most))

    return inflation


def _of_classes(classes: Classes, cases: Scored, draws: int, of_folds: float) -> Scores:
    def scores_of(rows: NDArray) -> dict[str, float]:
        return all_scores(classes, cases.labels[rows], cases.logits[rows])

    of_clusters = _of_clusters(scores_of, cases.patients, draws)
    names = all_scores(classes, cases.labels, cases.logits)
    estimates = {name: _class_estimate(name, classes, cases, of_folds * of_clusters(name)) for name in names}
    return Scores(len(cases.labels), estimates)


def spearman(labels: NDArray, predictions: NDArray) -> float:
    """0 if either is constant."""
    return float(stats.spearmanr(labels, predictions).statistic) if np.ptp(labels) and np.ptp(predictions) else 0.0


def _for_ranking(cases: Scored) -> NDArray:
    """Leaving a patient out moves the others' mean away from theirs, and so their prediction. This moves it back."""
    _, patient = np.unique(cases.patients, return_inverse=True)
    deviations = np.bincount(patient, cases.labels - cases.labels.mean())
    return cases.logits + (deviations / (len(patient) - np.bincount(patient)))[patient]


def _of_scale(scale: Scale, cases: Scored, draws: int, of_folds: float) -> Scores:
    """Rank scores count each patient once, however many cases they have."""

    def errors_of(rows: NDArray) -> dict[str, float]:
        errors, variance = cases.logits[rows] - cases.labels[rows], cases.labels[rows].var()
        square = float(np.mean(errors**2))
        return {
            "mae": float(abs(errors).mean()),
            "rmse": square**0.5,
            "r2": 1 - square / variance if variance else np.nan,
        }

    count, patients = len(cases.labels), len(set(cases.patients))
    ranked = _for_ranking(cases) if of_folds > 1 else cases.logits
    rho = rank_correlation(spearman(cases.labels, ranked), patients)
    # Folds widen rho mostly downwards: a model that has found nothing leans away from the patient left out.
    if of_folds > 1:
        rho = rho._replace(high=max(rho.high, 0.0))
    estimates = {SPEARMAN: rho}
    bounds = bootstrap(errors_of, cases.patients, draws)
    estimates |= {name: Estimate(value, *bounds[name]) for name, value in errors_of(np.arange(count)).items()}

    inflation = of_folds * count / patients
    if scale.levels:
        estimates["accuracy"] = _share(scale.nearest(cases.logits) == cases.labels, inflation)
    for code, level in list(enumerate(scale.levels))[1:]:
        estimates[f"auc/{level} or above"] = _area(cases.labels >= code, ranked, inflation)
    return Scores(count, estimates)


def scorecard(
    outcome: Classes | Scale, matrix: FeatureMatrix, logits: NDArray, draws: int, out_of_fold: bool = True
) -> Scorecard:
    """Of (slices,) logits or values. They come from leaving one patient out, unless one fixed model gave them all."""
    patients = len(set(matrix.patients))
    of_folds = 1 + _OUT_OF_FOLD * max(1 - _FEW_PATIENTS / patients, 0) if out_of_fold else 1.0

    def scores(cases: Scored) -> Scores:
        if isinstance(outcome, Scale):
            return _of_scale(outcome, cases, draws, of_folds)
        return _of_classes(outcome, cases, draws, of_folds)

    return Scorecard(per_tumour=scores(matrix.by_tumour(logits)), per_slice=scores(matrix.by_slice(logits)))
