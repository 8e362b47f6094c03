"""How well one quantity tells two classes of patients apart. A cut-off is judged out of sample."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import RepeatedStratifiedKFold

from qusnet.stats.intervals import Estimate, auc_interval, proportion
from qusnet.stats.scores import Roc, auc, roc

_FOLDS, _REPEATS = 10, 10


class Rule(NamedTuple):
    """A patient is called positive beyond the `cut_off`: above it if `sign` is 1, and below it if that is -1."""

    cut_off: float
    sign: int

    def calls(self, values: NDArray) -> NDArray:
        return self.sign * (values - self.cut_off) > 0

    @property
    def side(self) -> str:
        return "above" if self.sign > 0 else "below"


class Separation(NamedTuple):
    """The `curve` and `area` go by the `rule`'s direction. The last two are out of sample."""

    curve: Roc
    area: Estimate
    rule: Rule
    sensitivity: Estimate
    specificity: Estimate


def _rule(labels: NDArray, values: NDArray) -> Rule:
    """Midway between the two values at which Youden's J is greatest."""
    sign = 1 if auc(labels, values) >= 0.5 else -1
    falling = np.unique(sign * values)[::-1]  # the curve has a point after each of these
    if len(falling) < 2:
        return Rule(float(values[0]), sign)
    curve = roc(labels, sign * values)
    youden = (curve.true_positive_rate - curve.false_positive_rate)[1:-1]  # the ends call nobody, or everybody
    best = int(youden.argmax())
    return Rule(sign * float(falling[best] + falling[best + 1]) / 2, sign)


def separation(labels: NDArray, values: NDArray) -> Separation:
    """Of (patients,) boolean labels and values."""
    negatives, positives = np.bincount(labels, minlength=2).tolist()
    called = np.zeros(len(labels))
    folds = RepeatedStratifiedKFold(n_splits=min(_FOLDS, negatives, positives), n_repeats=_REPEATS, random_state=0)
    for train, held in folds.split(values, labels):
        called[held] += _rule(labels[train], values[train]).calls(values[held])
    rule = _rule(labels, values)
    curve = roc(labels, rule.sign * values)
    return Separation(
        curve=curve,
        area=auc_interval(min(curve.auc, 1), negatives, positives),
        rule=rule,
        sensitivity=proportion(float(called[labels].mean()) / _REPEATS, positives),
        specificity=proportion(1 - float(called[~labels].mean()) / _REPEATS, negatives),
    )
