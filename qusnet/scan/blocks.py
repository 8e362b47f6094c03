"""Blocks of a few resolution cells, on which noise and gain are worked out at a fraction of the samples' cost."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

Size = tuple[int, int]
"""Along depth and across lines."""
_SMALLEST_CELL = (2.5, 1.4)  # samples; blocks of coarser data would be nearly as many as the samples


def run_sums(values: Tensor, length: int, axis: int) -> Tensor:
    """Sums over successive runs of `length` along an axis. The last run may be shorter."""
    if length == 1:
        return values
    size = values.shape[axis]
    whole = size // length * length
    sums = values.narrow(axis, 0, whole).unflatten(axis, (whole // length, length)).sum(axis + 1)
    if whole == size:
        return sums
    return torch.cat([sums, values.narrow(axis, whole, size - whole).sum(axis, keepdim=True)], axis)


def _neighbours(values: Tensor, length: int, axis: int, beyond: float) -> Tensor:
    """Along axis 1 or 2, the odd number of values around each one, on a new last axis."""
    half = length // 2
    sides = (half, half) if axis == 2 else (0, 0, half, half)
    return functional.pad(values, sides, value=beyond).unfold(axis, length, 1)


def sums_around(values: Tensor, size: Size) -> Tensor:
    """Of (frames, rows, columns) values, over odd numbers of rows and columns."""
    return _neighbours(_neighbours(values, size[0], 1, 0).sum(3), size[1], 2, 0).sum(3)


def greatest_around(values: Tensor, size: Size) -> Tensor:
    """Likewise the greatest value."""
    return _neighbours(_neighbours(values, size[0], 1, -torch.inf).amax(3), size[1], 2, -torch.inf).amax(3)


def closed(values: Tensor, size: Size) -> Tensor:
    """With every dip filled in that is narrower than `size`."""
    return -greatest_around(-greatest_around(values, size), size)


def any_around(chosen: Tensor, size: Size) -> Tensor:
    return sums_around(chosen.float(), size) > 0


def running_median(values: Tensor, length: int, axis: int) -> Tensor:
    """Along axis 1 or 2, passing over NaN. Of an even number it is the mean of the middle two."""
    near = _neighbours(values, length, axis, torch.nan)
    return (near.nanmedian(3).values - (-near).nanmedian(3).values) / 2


@dataclass(frozen=True)
class Blocks:
    """Blocks of `size` samples over frames of `shape` samples."""

    size: Size
    shape: Size

    @classmethod
    def of_cells(cls, cells: tuple[float, float], cell: tuple[float, float], shape: Size) -> "Blocks":
        """About that many resolution cells each, where a `cell` is given in samples."""
        height = min(round(cells[0] * max(cell[0], _SMALLEST_CELL[0])), shape[0])
        width = min(round(cells[1] * max(cell[1], _SMALLEST_CELL[1])), shape[1])
        return cls((height, width), shape)

    def sums(self, values: Tensor) -> Tensor:
        """(frames, depth, lines) -> (frames, rows, columns)."""
        return run_sums(run_sums(values, self.size[0], 1), self.size[1], 2)

    def means(self, values: Tensor) -> Tensor:
        return self.sums(values) / self.sums(torch.ones_like(values[:1]))

    def repeated(self, values: Tensor) -> Tensor:
        """(frames, rows, columns) -> (frames, depth, lines), each sample taking its block's value."""
        across = values.repeat_interleave(self.size[1], 2)[..., : self.shape[1]]
        return across.repeat_interleave(self.size[0], 1)[:, : self.shape[0]]

    def interpolated(self, values: Tensor) -> Tensor:
        """Likewise, but linear between the blocks' centres."""
        _, rows, columns = values.shape
        covered = (rows * self.size[0], columns * self.size[1])
        return functional.interpolate(values[:, None], covered, mode="bilinear")[:, 0, : self.shape[0], : self.shape[1]]
