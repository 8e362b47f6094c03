"""How many samples of correlated speckle are worth one independent sample. That differs between statistics."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from qusnet.stats.frame_pairs import Influence, RelatedFrames, octaves_of

_LEAST_INTENSITY = 1e-12  # keeps the logarithm of a zero finite
_LEAST_CORRELATION = 0.1  # of amplitudes, below which a lag no longer counts as correlated
_STANDARD_ERRORS = 4  # nor does one that chance could explain: independent samples scatter by 1 / sqrt(count)
_REACHES_PER_AXIS = 6  # lags stay short beside the region, since a centred autocorrelation sums to zero over all


def log_intensity(amplitudes: Tensor) -> Tensor:
    return amplitudes.square().clamp(min=_LEAST_INTENSITY).log()


def influence_on_x(amplitudes: Tensor) -> Tensor:
    """X = <I ln I> / <I> - <ln I>, linearised about <I> = 1. It stands for every estimator of alpha."""
    intensity, log = amplitudes.square(), log_intensity(amplitudes)
    return (intensity - 1) * log - intensity * (1 + (intensity * log).nanmean())


@dataclass(frozen=True)
class Correlation:
    """Of a region's speckle, within frames and between them.

    Attributes:
        patches: (some frames, depth, lines) amplitudes with a mean square near 1, and NaN where absent.
        related: None if no two frames share speckle.
    """

    patches: Tensor
    related: RelatedFrames | None = None

    @classmethod
    def of(cls, amplitudes: Tensor) -> "Correlation":
        """From all of a region's samples in their layout. With three axes or more, the last two are a frame's."""
        frames = torch.atleast_2d(amplitudes.float())
        frames = frames.reshape(-1, *frames.shape[-2:])
        numbers = (~frames.isnan()).flatten(1).any(1).nonzero()[:, 0].tolist()
        pictures = {number: frames[number] for number in numbers}
        return cls(frames, RelatedFrames.of(pictures, octaves_of(numbers), len(numbers)))

    @cached_property
    def _reaches(self) -> dict[int, int]:
        """By axis, the lags at which speckle is still correlated. Independent samples have none."""
        speckle = _centred(self.patches)
        count = int((~self.patches.isnan()).sum())
        least_correlation = max(_LEAST_CORRELATION, _STANDARD_ERRORS / max(count, 1) ** 0.5)
        least_product = speckle.square().sum() * least_correlation
        return {axis: _reach(speckle, axis, least_product) for axis in (1, 2)}

    def of_frames(self, influence: Influence) -> float:
        """How many frames are worth one independent frame."""
        return 1.0 if self.related is None else self.related.redundancy(influence)

    def within_frames(self, influence: Influence) -> float:
        """How many samples of a frame are worth an independent one: the summed autocorrelation of their influence."""
        own = _centred(influence(self.patches))
        nearby = own
        for axis, reach in self._reaches.items():
            nearby = _sum_within(nearby, axis, reach)
        return float(((own * nearby).sum() / own.double().square().sum()).nan_to_num(1).clamp(min=1))

    def redundancy(self, influence: Influence) -> float:
        """The same over all frames."""
        return self.within_frames(influence) * self.of_frames(influence)


def effective_samples(amplitudes: Tensor) -> Tensor:
    """For estimating alpha from one region of any dimension, with a mean square near 1 and NaN outside it."""
    count = (~amplitudes.isnan()).sum().double()
    return count / Correlation.of(amplitudes).redundancy(influence_on_x)


def _centred(values: Tensor) -> Tensor:
    """Less their mean, and zero where absent."""
    return (values - values.nanmean()).nan_to_num()


def _reach(centred: Tensor, axis: int, least_product: Tensor) -> int:
    """The last lag before the summed product of samples that far apart falls to `least_product`."""
    length = centred.shape[axis]
    longest = length // _REACHES_PER_AXIS
    for lag in range(1, longest + 1):
        product = (centred.narrow(axis, 0, length - lag) * centred.narrow(axis, lag, length - lag)).sum()
        if not product > least_product:
            return lag - 1
    return longest


def _sum_within(values: Tensor, axis: int, reach: int) -> Tensor:
    """float64 sums over `reach` samples on either side of each; zeros lie beyond the ends."""
    length = values.shape[axis]
    running = values.double().cumsum(axis)
    running = torch.cat([torch.zeros_like(running.narrow(axis, 0, 1)), running], axis)
    place = torch.arange(length, device=values.device)
    start = (place - reach).clamp(min=0)
    stop = (place + reach + 1).clamp(max=length)
    return running.index_select(axis, stop) - running.index_select(axis, start)
