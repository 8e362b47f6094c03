"""How well repeated measurements of the same patients agree."""

import math
from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import stats

from qusnet.stats.intervals import Estimate
from qusnet.study.against.design import MOST_LEVELS, Design
from qusnet.study.against.findings import FEWEST_IN_GROUP, Finding, Pair, Sample, Statistic, TooFewError, in_words

_Z = 1.96
_UPPER = 0.975


def _within(values: NDArray) -> tuple[float, float]:
    """The mean square within patients and its degrees of freedom, of (patients, repeats) with NaN where absent."""
    freedom = int(np.isfinite(values).sum()) - len(values)
    return float(np.nansum((values - np.nanmean(values, 1, keepdims=True)) ** 2)) / freedom, freedom


def _between(values: NDArray) -> float:
    """The mean square between patients."""
    counts = np.isfinite(values).sum(1)
    return float(counts @ (np.nanmean(values, 1) - np.nanmean(values)) ** 2) / (len(values) - 1)


def one_way_icc(values: NDArray) -> Estimate:
    """Shrout and Fleiss's ICC(1,1), for patients who may have different numbers of repeats."""
    counts = np.isfinite(values).sum(1)
    repeats = (counts.sum() - (counts**2).sum() / counts.sum()) / (len(values) - 1)
    within, freedom = _within(values)
    ratio = _between(values) / within
    low, high = ratio / stats.f.ppf([_UPPER, 1 - _UPPER], len(values) - 1, freedom)
    return Estimate(ratio, low, high).through(lambda f: (f - 1) / (f + repeats - 1))


def two_way_icc(values: NDArray) -> Estimate:
    """Their ICC(2,1), of absolute agreement, with McGraw and Wong's interval. Every patient has every repeat."""
    n, k = values.shape
    rows, columns = _between(values), _between(values.T)
    residuals = values - values.mean(1, keepdims=True) - values.mean(0) + values.mean()
    error = float((residuals**2).sum()) / ((n - 1) * (k - 1))
    others = k * columns + (k * n - k - n) * error

    def icc_at(f: float) -> float:
        return n * (rows - f * error) / (f * others + n * rows)

    of_columns = k * icc_at(1) / (n * (1 - icc_at(1)))
    of_error = 1 + of_columns * (n - 1)
    freedom = (of_columns * columns + of_error * error) ** 2 / (
        (of_columns * columns) ** 2 / (k - 1) + (of_error * error) ** 2 / ((n - 1) * (k - 1))
    )
    return Estimate(icc_at(1), *map(icc_at, stats.f.ppf([_UPPER, 1 - _UPPER], n - 1, freedom)))


def _repeatability(values: NDArray) -> Estimate:
    """What the difference of two of a patient's measurements stays within 19 times in 20."""
    within, freedom = _within(values)
    low, high = within * freedom / stats.chi2.ppf([_UPPER, 1 - _UPPER], freedom)
    return Estimate(within, low, high).through(lambda variance: _Z * math.sqrt(2 * variance))


def _bland_altman(name: str, first: NDArray, second: NDArray) -> tuple[Pair, list[Statistic]]:
    differences = second - first
    count, bias, deviation = len(differences), differences.mean(), differences.std(ddof=1)
    test = stats.ttest_1samp(differences, 0)
    limits = Estimate(bias, bias - _Z * deviation, bias + _Z * deviation)
    margin = stats.t.ppf(_UPPER, count - 1) * deviation * math.sqrt(1 / count + _Z**2 / (2 * (count - 1)))
    statistics = [Statistic(f"bias, {name}", Estimate(bias, *test.confidence_interval()), test.pvalue)]
    for side, limit in (("lower", limits.low), ("upper", limits.high)):
        statistics.append(
            Statistic(f"{side} limit of agreement, {name}", Estimate(limit, limit - margin, limit + margin))
        )
    return Pair(name, (first + second) / 2, differences, limits), statistics


def between_repeats(sample: Sample, design: Design) -> Finding:
    """Of patients who each have several."""
    table = pd.DataFrame(sample._asdict()).pivot(index="patients", columns="codes", values="values")
    if len(table) < FEWEST_IN_GROUP:
        raise TooFewError(f"agreement needs {FEWEST_IN_GROUP} patients who were measured more than once")
    values = table.to_numpy()
    if not _within(values)[0]:
        raise TooFewError("its repeats are all exactly alike")
    is_crossed = design.column != "scan" and bool(np.isfinite(values).all())
    icc_name, icc = ("ICC(2,1)", two_way_icc(values)) if is_crossed else ("ICC(1,1)", one_way_icc(values))
    repeatability = _repeatability(values)

    pairs, statistics = [], []
    for first, second in combinations(table.columns[:MOST_LEVELS], 2):
        both = table[[first, second]].dropna().to_numpy()
        if len(both) >= FEWEST_IN_GROUP:
            pair, own = _bland_altman(f"{design.levels[int(second)]} less {design.levels[int(first)]}", *both.T)
            pairs.append(pair)
            statistics += own
    use = ""
    if pairs:
        limits = pairs[0].limits
        use = (
            f"For {pairs[0].name}, the bias was {in_words(statistics[0].estimate)}, "
            f"with limits of agreement of {limits.low:.3g} and {limits.high:.3g}."
        )
    return Finding(
        statistics=[Statistic(icc_name, icc), Statistic("repeatability coefficient", repeatability), *statistics],
        claim=f"was measured more than once, by {design.column}",
        evidence=(
            f"its {icc_name} was {in_words(icc, '.2f')} and its repeatability coefficient {in_words(repeatability)}"
        ),
        use=use,
        pair=pairs[0] if pairs else None,
    )
