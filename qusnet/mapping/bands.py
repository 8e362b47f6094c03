"""Bands of depth that a network reads apart, each resampled to its own resolution cell."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from qusnet.scan.cell import Cell

_ALIKE = 1.5  # the ratio of cells within a band. Networks have met that much, and gain more from seeing further
_FEWEST_CELLS = 48  # along a band, so that its margins add less than its own cost
_MARGIN_CELLS = 16
_FADE_CELLS = 8  # on either side of a join


@dataclass(frozen=True)
class Band:
    """Its `rows` overlap those of its neighbours, and its (rows, 1) `weights` add up with theirs to 1."""

    rows: slice
    cell: tuple[float, float]
    weights: Tensor

    def within(self, rows: slice) -> "Band":
        """What lies among those rows, counted from their first. It may be empty."""
        first = max(self.rows.start, rows.start)
        stop = max(min(self.rows.stop, rows.stop), first)
        weights = self.weights[first - self.rows.start : stop - self.rows.start]
        return Band(slice(first - rows.start, stop - rows.start), self.cell, weights)


def _joins(sizes: np.ndarray, first: int, stop: int) -> list[int]:
    """The rows at which to cut those from `first` to `stop`, from the (2, depth) ln of the cell's sides."""
    own = sizes[:, first:stop]
    cells = np.cumsum(np.exp(-own[0]))
    allowed = np.flatnonzero((cells >= _FEWEST_CELLS) & (cells[-1] - cells >= _FEWEST_CELLS))
    if np.ptp(own, axis=1).max() < np.log(_ALIKE) or not len(allowed):
        return []
    # The cut that leaves the least variance is the one with the most between its two sides.
    sums = np.cumsum(own - own.mean(1, keepdims=True), 1)[:, allowed]
    between = np.square(sums).sum(0) / ((allowed + 1) * (len(cells) - allowed - 1))
    join = first + int(allowed[between.argmax()])
    return [*_joins(sizes, first, join), join, *_joins(sizes, join, stop)]


def depth_bands(cell: Cell, depth: int) -> list[Band]:
    """One band, with the scan's own cell, unless that changes with depth."""
    sizes = np.log(cell.at(np.arange(depth)))
    joins = _joins(sizes, 0, depth)
    if not joins:
        return [Band(slice(0, depth), cell.size, torch.ones(depth, 1))]

    def beyond(join: int, rows: slice) -> Tensor:
        """From 0 above a join to 1 below it. The frame's ends are sharp."""
        place = torch.arange(rows.start, rows.stop)[:, None]
        if join in (0, depth):
            return (place >= join).float()
        return ((place - join) / (2 * _FADE_CELLS * cell.depth) + 0.5).clamp(0, 1)

    margin = round(_MARGIN_CELLS * cell.depth)
    bands = []
    for first, stop in pairwise([0, *joins, depth]):
        rows = slice(max(first - margin, 0), min(stop + margin, depth))
        own_depth, own_lines = np.exp(sizes[:, first:stop].mean(1)).tolist()
        bands.append(Band(rows, (own_depth, own_lines), beyond(first, rows) - beyond(stop, rows)))
    return bands
