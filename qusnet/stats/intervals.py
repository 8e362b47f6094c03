"""95% intervals of proportions, AUCs and correlations, which keep their width at a perfect score.

Counts may be fractions, so that correlated cases can count for less.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

_Z = 1.959964  # the normal law's 97.5% point
_NEARLY_ONE = 1 - 1e-9


class Estimate(NamedTuple):
    """A value and its interval."""

    value: float
    low: float
    high: float

    def through(self, rising: Callable[[float], float]) -> "Estimate":
        """Of a rising function of the same thing."""
        return Estimate(*map(rising, self))

    def named(self, name: str) -> dict[str, float]:
        """As three columns of a table."""
        return {name: self.value, f"{name}_low": self.low, f"{name}_high": self.high}


UNKNOWN = Estimate(math.nan, math.nan, math.nan)


def _score_interval(value: float, variance: Callable[[float], float]) -> Estimate:
    """The truths from 0 to 1 that lie within 1.96 of their own standard errors of the value."""
    from scipy.optimize import brentq  # slow to import, and maps never need it

    def excess(truth: float) -> float:
        return abs(truth - value) - _Z * math.sqrt(variance(truth))

    inner = min(max(value, 1 - _NEARLY_ONE), _NEARLY_ONE)
    low = brentq(excess, 0, inner) if value > 0 else 0.0
    high = brentq(excess, inner, 1) if value < 1 else 1.0
    return Estimate(value, low, high)


def proportion(share: float, count: float) -> Estimate:
    """Wilson's interval."""
    if not count > 0 or math.isnan(share):
        return UNKNOWN
    return _score_interval(share, lambda truth: truth * (1 - truth) / count)


def auc_interval(auc: float, negatives: float, positives: float, inflation: float = 1.0) -> Estimate:
    """Newcombe's score interval (2006, method 5), with its variance times `inflation`."""
    if not min(negatives, positives) > 0 or math.isnan(auc):
        return UNKNOWN
    others = max((negatives + positives) / 2 - 1, 0)

    def variance(truth: float) -> float:
        shared = (1 - truth) / (2 - truth) + truth / (1 + truth)
        return inflation * truth * (1 - truth) * (1 + others * shared) / (negatives * positives)

    return _score_interval(auc, variance)


def mean_of(first: Estimate, second: Estimate) -> Estimate:
    """Of two independent estimates, by recovering their variances from their bounds (Zou and Donner 2008)."""
    value = (first.value + second.value) / 2
    down = math.hypot(first.value - first.low, second.value - second.low) / 2
    up = math.hypot(first.high - first.value, second.high - second.value) / 2
    return Estimate(value, value - down, value + up)


def rank_correlation(rho: float, count: float) -> Estimate:
    """Spearman's, by Fisher's z with Bonett and Wright's variance."""
    if count <= 3 or math.isnan(rho):
        return Estimate(rho, -1, 1)
    # A perfect order counts as one with a pair of neighbours swapped, since z has no value at 1.
    greatest = 1 - 12 / (count * (count**2 - 1))
    z = math.atanh(min(max(rho, -greatest), greatest))
    margin = _Z * math.sqrt((1 + rho**2 / 2) / (count - 3))
    return Estimate(rho, min(math.tanh(z - margin), rho), max(math.tanh(z + margin), rho))
