"""90% intervals for any statistic of correlated samples, by resampling as many as they are worth.

A first round of resamples shows how each amplitude moves the statistic. The correlation of that influence gives the
effective number of samples, and resamples of that size give a bias-corrected and accelerated bootstrap interval.
"""

import math
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import torch
from scipy import special
from torch import Tensor

from qusnet.stats.correlation import log_intensity
from qusnet.stats.frame_pairs import Influence
from qusnet.stats.intervals import Estimate
from qusnet.stats.sums import PatchSums, Sums

_DRAWS = 600  # which fix an interval's width to about 4%
_LARGEST_DRAW = 1024  # samples; errors are then small enough to shrink with the root of any greater number
_SMALLEST_DRAW = 8
_STEPS_PER_OCTAVE = 2
_TAIL = 0.05
_LEAST_DIVISOR = 0.5  # in the BCa rule, which turns back on itself at 0
_RIDGE = 1e-9  # the features of nearly constant samples are collinear


class Resampled(NamedTuple):
    estimate: Estimate
    effective_samples: float


def _features(amplitudes: Tensor) -> Tensor:
    """(...) -> (..., 6) functions of the amplitude, whose weighted sums come close to any smooth influence."""
    intensity, log = amplitudes.square(), log_intensity(amplitudes)
    return torch.stack([amplitudes, intensity, intensity * amplitudes, log, log.square(), intensity * log], -1)


def _size_for(count: float) -> int:
    """Of the resamples: a step of a short ladder just below the count, so that a law's parameters share their fits."""
    steps = math.floor(_STEPS_PER_OCTAVE * math.log2(count))
    return min(max(round(2 ** (steps / _STEPS_PER_OCTAVE)), _SMALLEST_DRAW), _LARGEST_DRAW)


class Bootstrap:
    """Of one region's (n,) samples. Every statistic sees the same seeded resamples."""

    def __init__(self, samples: Tensor) -> None:
        self.whole = PatchSums(samples[None])
        places = torch.randint(len(samples), (_DRAWS, _LARGEST_DRAW), generator=torch.Generator().manual_seed(0))
        self._draws = samples[places.to(samples.device)]
        self._sums: dict[int, PatchSums] = {}

    def _of_size(self, size: int) -> PatchSums:
        if size not in self._sums:
            self._sums[size] = PatchSums(self._draws[:, :size].contiguous(), in_map=True)
        return self._sums[size]

    @cached_property
    def _relative(self) -> Tensor:
        """The resamples over the region's rms."""
        return (self._draws / self.whole.rms[0]).float()

    @cached_property
    def _feature_means(self) -> Tensor:
        return _features(self._relative).mean(1).double()

    def _influence(self, values: Tensor) -> Influence:
        """By least squares, from a statistic's (draws,) values on the largest resamples."""
        is_known = values.isfinite()
        means = self._feature_means[is_known]
        means = means - means.mean(0)
        moves = (values[is_known] - values[is_known].mean()) / values[is_known].std()
        products = means.T @ means + _RIDGE * torch.eye(means.shape[1], device=means.device)
        weights = torch.linalg.solve(products, means.T @ moves.nan_to_num()).float()
        return lambda amplitudes: _features(amplitudes) @ weights

    def of(self, statistic: Callable[[Sums], Tensor], effective: Callable[[Influence], float]) -> Resampled:
        """`effective` says how many independent samples the region is worth, for a statistic with some influence."""
        value = float(statistic(self.whole)[0])
        values = statistic(self._of_size(_LARGEST_DRAW)).double()
        influence = self._influence(values)
        count = effective(influence)

        size = _size_for(count)
        values = statistic(self._of_size(size)).double()
        values = values[values.isfinite()]
        if not len(values) or not math.isfinite(value):
            return Resampled(Estimate(value, math.nan, math.nan), count)

        shrinking = min(math.sqrt(size / count), 1)
        below = float(((values < value).double() + (values <= value).double()).mean() / 2)
        levels = _levels(influence(self._relative[: _DRAWS // 8]), count, below)
        low, middle, high = values.quantile(values.new_tensor(levels)).tolist()
        # Towards the value, the resamples' spread shrinks with the root of their size and their bias with the size.
        centre = value + (middle - value) * shrinking**2
        low, high = centre + (low - middle) * shrinking, centre + (high - middle) * shrinking
        return Resampled(Estimate(value, min(low, value), max(high, value)), count)


def _levels(influences: Tensor, count: float, below: float) -> list[float]:
    """The resamples' quantiles that make an interval's bottom, middle and top, by Efron's BCa rule (1987).

    Student's t takes the normal law's place, since heavy tails leave the spread itself uncertain. `below` is the share
    of the resamples that fall short of the statistic's value.
    """
    scores = ((influences - influences.mean()) / influences.std()).nan_to_num()
    skewness, kurtosis = float((scores**3).mean()), float((scores**4).mean())
    freedom = max(2 * count / max(kurtosis - 1, 2), 2)  # of a chi-square that scatters as their variance does
    acceleration = skewness / (6 * math.sqrt(count))
    bias = special.ndtri(min(max(below, _TAIL), 1 - _TAIL))

    def level(tail: float) -> float:
        score = bias + special.stdtrit(freedom, tail)
        return float(special.ndtr(bias + score / max(1 - acceleration * score, _LEAST_DIVISOR)))

    return [level(_TAIL), level(0.5), level(1 - _TAIL)]
