"""What an analysis finds for one quantity in one region, and the wording of its numbers."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from numpy.typing import NDArray

from qusnet.stats.intervals import UNKNOWN, Estimate
from qusnet.stats.scores import Roc

FEWEST_IN_GROUP = 3  # patients; one is held out of a cut-off's choice, and a spread needs two more
FEWEST_PATIENTS = 5  # for a correlation


class TooFewError(Exception):
    """An analysis cannot be made of these patients. The message says what it needs."""


class Sample(NamedTuple):
    """(n,) for each patient, or each of a patient's repeats: who it is, the column's code, and the quantity's value."""

    patients: NDArray
    codes: NDArray
    values: NDArray


class Statistic(NamedTuple):
    name: str
    estimate: Estimate = UNKNOWN
    p: float = math.nan


class Band(NamedTuple):
    """A fitted line with its 95% band, each (points,)."""

    x: NDArray
    value: NDArray
    low: NDArray
    high: NDArray


class Pair(NamedTuple):
    """Bland and Altman's view of two repeats: each patient's mean and difference, and the latter's mean and limits."""

    name: str
    means: NDArray
    differences: NDArray
    limits: Estimate


@dataclass(frozen=True)
class Finding:
    """Of one quantity in one region.

    Attributes:
        statistics: The first is the main one, whose p-value is corrected for the number of quantities.
        claim: What the quantity did, if the evidence holds: ``rose with fat``.
        evidence: The main figures in words, and the test's name.
        use: A further sentence on how well the quantity tells patients apart.
    """

    statistics: list[Statistic]
    claim: str
    evidence: str
    use: str = ""
    curves: dict[str, Roc] = field(default_factory=dict)
    cut_off: float | None = None
    line: Band | None = None
    pair: Pair | None = None


def bare(value: float) -> Estimate:
    """A value without an interval."""
    return Estimate(value, math.nan, math.nan)


def in_words(estimate: Estimate, style: str = ".3g") -> str:
    return f"{estimate.value:{style}} (95% interval {estimate.low:{style}} to {estimate.high:{style}})"
