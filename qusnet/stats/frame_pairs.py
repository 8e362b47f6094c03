"""How much the frames of a cine or a volume repeat each other, even where the tissue has moved between them."""

import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

Influence = Callable[[Tensor], Tensor]
"""How much each amplitude moves a statistic, to first order. Amplitudes have a mean square near 1; NaN stays NaN."""

_PAIRS_PER_OCTAVE = 32  # of lags; their mean correlation then stands for all the pairs that far apart
_MOVED = 5.5  # standard errors; the greatest of some thousand chance correlations, one for each shift, is about 3.5
_IN_PLACE = 4.0  # standard errors of an octave's mean, which has no such search behind it
_BRIGHTEST = 2.0  # rms; without a cap, two unrelated frames of sparse echoes would match at their brightest ones


class Octave(NamedTuple):
    """Some `pairs` of frames that lie about equally far apart, each of which stands for `weight` such pairs."""

    pairs: list[tuple[int, int]]
    weight: float


def octaves_of(frames: Sequence[int]) -> list[Octave]:
    """A seeded sample of the pairs among some frames, for lags of 1, 2-3, 4-7 and so on."""
    draw = random.Random(0)
    octaves = []
    shortest = 1
    while shortest < len(frames):
        lags = range(shortest, min(2 * shortest, len(frames)))
        counts = [len(frames) - lag for lag in lags]
        if sum(counts) <= _PAIRS_PER_OCTAVE:
            places = [(first, lag) for lag in lags for first in range(len(frames) - lag)]
        else:
            chosen = draw.choices(lags, counts, k=_PAIRS_PER_OCTAVE)
            places = [(draw.randrange(len(frames) - lag), lag) for lag in chosen]
        pairs = [(frames[first], frames[first + lag]) for first, lag in places]
        octaves.append(Octave(pairs, sum(counts) / len(pairs)))
        shortest *= 2
    return octaves


def standardised(values: Tensor) -> Tensor:
    """Each of (frames, rows, columns) with a mean of 0 and a sum of squares of 1. Absent values become 0."""
    centred = (values - values.nanmean((1, 2), keepdim=True)).nan_to_num()
    return (centred / centred.square().sum((1, 2), keepdim=True).sqrt()).nan_to_num()


def _aligned(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """Of (pairs, rows, columns) amplitudes: each `second` shifted onto its `first`, and whether they are related."""
    pairs, rows, columns = first.shape
    own, other = (torch.fft.rfft2(standardised(each.clamp(max=_BRIGHTEST))) for each in (first, second))
    by_shift = torch.fft.irfft2(own * other.conj(), (rows, columns)).flatten(1)
    chance = by_shift.square().mean(1).sqrt()  # nearly every shift is a wrong one
    best, shift = by_shift.max(1)
    has_moved = best > _MOVED * chance
    is_in_place = by_shift[:, 0].mean() > _IN_PLACE * chance.mean() / pairs**0.5

    shifts = [divmod(place, columns) for place in (shift * has_moved).tolist()]
    shifted = torch.stack([frame.roll(by, (0, 1)) for frame, by in zip(second, shifts, strict=True)])
    return shifted, has_moved | is_in_place


@dataclass(frozen=True)
class RelatedFrames:
    """The sampled pairs of frames that share speckle, as (pairs, rows, columns) amplitudes that lie on each other.

    `weights` is (pairs,): what each pair's correlation adds to the `redundancy`.
    """

    first: Tensor
    second: Tensor
    weights: Tensor

    @classmethod
    def of(cls, pictures: Mapping[int, Tensor], octaves: Sequence[Octave], frames: int) -> "RelatedFrames | None":
        """`pictures` are by frame: (rows, columns) amplitudes with a mean square near 1, and NaN where absent."""
        parts = []
        for octave in octaves:
            first, second = (torch.stack([pictures[pair[side]] for pair in octave.pairs]) for side in (0, 1))
            second, is_related = _aligned(first, second)
            if is_related.any():
                weights = first.new_full((int(is_related.sum()),), 2 * octave.weight / frames)
                parts.append((first[is_related], second[is_related], weights))
        return cls(*map(torch.cat, zip(*parts, strict=True))) if parts else None

    def redundancy(self, influence: Influence) -> float:
        """How many frames are worth one independent frame."""
        products = standardised(influence(self.first)) * standardised(influence(self.second))
        return max(1 + float(products.sum((1, 2)) @ self.weights), 1)
