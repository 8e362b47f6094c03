"""What a region's estimates are made from."""

from dataclasses import dataclass

import torch
from torch import Tensor

from qusnet.stats.correlation import Correlation
from qusnet.stats.frame_pairs import Influence

_MOST_EFFECTIVE = 400_000  # the corrections of gain leave an error of their own, of about 0.002 in m


@dataclass(frozen=True)
class Speckle:
    """A region's corrected samples, or a random choice of them if they are very many.

    Attributes:
        flat: (n,) amplitudes without their local brightness, for shape parameters.
        bright: The same samples with it, for scale parameters.
        count: How many the region has.
    """

    flat: Tensor
    bright: Tensor
    count: int
    correlation: Correlation

    @classmethod
    def of(cls, envelope: Tensor) -> "Speckle":
        """From a region that is already flat: (frames, depth, lines) amplitudes, with NaN outside it."""
        samples = envelope[~envelope.isnan()].double()
        return cls(samples, samples, len(samples), Correlation.of(in_units_of_rms(envelope)))

    def effective_samples(self, influence: Influence) -> float:
        """How many independent samples these are worth, for a statistic with that influence."""
        variance = self.correlation.redundancy(influence) / self.count + 1 / _MOST_EFFECTIVE
        if len(self.flat) < self.count:
            variance += 1 / len(self.flat)
        return 1 / variance


def in_units_of_rms(envelope: Tensor) -> Tensor:
    """Each of (frames, depth, lines) amplitudes over its own rms, in single precision. NaN is passed over."""
    relative = (envelope / envelope.nanmean((1, 2), keepdim=True)).float()  # any gain would overflow a square
    return relative * torch.rsqrt(relative.square().nanmean((1, 2), keepdim=True))
