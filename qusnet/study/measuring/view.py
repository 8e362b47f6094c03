"""One label of a mask, cut out of each run of frames and corrected."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from qusnet.scan.prepared import Prepared
from qusnet.scan.reference import for_shape
from qusnet.scan.scan import Scan
from qusnet.study.measuring.speckle import in_units_of_rms

Window = tuple[slice, slice]
"""Along (depth, lines)."""

_LEAST_VIEW = 24  # cells each way, which flattening and a network need
_FEWEST_CELLS = 400  # a frame; a smaller region says too little of its own correlation, so its surroundings help
_PATCH_CELLS = 128  # each way, on which correlation within a frame is measured
_PICTURE_CELLS = 48  # each way, on which frames are compared
_PICTURE_SAMPLING = 2.5  # the fewest samples a cell; a shift between two of them then hides little correlation


@dataclass(frozen=True)
class RegionFrame:
    """One frame of a view. Tensors are (rows, lines) over its box.

    Attributes:
        used: True for the region's samples that have an echo.
        bright: Amplitudes without the scanner's gain; `flat` also lacks the region's own uneven brightness.
        around: `flat` within the region; and outside it NaN, or for a small region its surroundings in the same unit.
        clipped: How many of the used samples lay at the converter's limits.
    """

    used: Tensor
    bright: Tensor
    flat: Tensor
    around: Tensor
    clipped: int


def _grown(occupied: ArrayLike, least: float) -> slice:
    """Around the true values of one axis, and `least` long if the axis is."""
    first, last = np.flatnonzero(occupied)[[0, -1]].tolist()
    size = min(max(last + 1 - first, round(least)), np.size(occupied))
    start = min(max((first + last + 1 - size) // 2, 0), np.size(occupied) - size)
    return slice(start, start + size)


def window_around(scan: Scan, inside: NDArray) -> Window:
    """Of a region that is true within (frames or 1, depth, lines)."""
    cell_depth, cell_lines = scan.cell.size
    return _grown(inside.any((0, 2)), _LEAST_VIEW * cell_depth), _grown(inside.any((0, 1)), _LEAST_VIEW * cell_lines)


def _fullest(weights: NDArray, size: tuple[float, float]) -> Window:
    """A window of at most `size` that holds much of the (rows, lines) weights: the best rows, then the best lines."""

    def best_run(sums: NDArray, length: float) -> slice:
        length = min(round(length), len(sums))
        running = np.concatenate([[0], sums.cumsum()])
        within = running[length:] - running[:-length]
        ties = np.flatnonzero(within == within.max())
        start = int(ties[len(ties) // 2])
        return slice(start, start + length)

    rows = best_run(weights.sum(1), size[0])
    return rows, best_run(weights[rows].sum(0), size[1])


class RegionView:
    """`inside` is (frames or 1, depth, lines), and true within the region.

    Attributes:
        box: The part of each frame that is cut out.
        areas: (frames,) the region's samples in each.
        is_small: Whether it has under a few hundred cells in every frame.
        patch: Within the box, where correlation within a frame is measured.
        picture: Within the box, the samples by which frames are compared.
    """

    def __init__(self, scan: Scan, inside: NDArray, compensate: bool) -> None:
        self._scan, self.compensate = scan, compensate
        cell_depth, cell_lines = scan.cell.size
        self.box = window_around(scan, inside)
        rows, lines = self.box
        self._inside = inside[:, rows, lines].copy()
        self.areas: NDArray = np.broadcast_to(np.count_nonzero(self._inside, (1, 2)), scan.shape[0])
        self.is_small = self.areas.max() < _FEWEST_CELLS * cell_depth * cell_lines

        weights = self._inside.sum(0) * scan.survey.is_valid[:, rows, lines].sum(0).cpu().numpy()
        self.patch = _fullest(weights, (_PATCH_CELLS * cell_depth, _PATCH_CELLS * cell_lines))
        down, across = _fullest(weights, (_PICTURE_CELLS * cell_depth, _PICTURE_CELLS * cell_lines))
        self.picture: Window = (
            slice(down.start, down.stop, max(int(cell_depth / _PICTURE_SAMPLING), 1)),
            slice(across.start, across.stop, max(int(cell_lines / _PICTURE_SAMPLING), 1)),
        )

    def _flat(self, envelope: Tensor, valid: Tensor) -> Tensor:
        """NaN where it is not valid."""
        flat = for_shape(self._scan, envelope, valid, self.box[0]) if self.compensate else envelope
        return flat.masked_fill(~valid, torch.nan)

    def frames(self, frames: Prepared, numbers: range) -> Iterator[RegionFrame]:
        """Of those frames, which have lost the scanner's gain and have those numbers in the scan."""
        box = (slice(None), *self.box)
        own = self._inside if len(self._inside) == 1 else self._inside[numbers]
        inside = torch.from_numpy(own).to(frames.signal.device)
        bright, valid = frames.envelope[box], frames.is_valid[box]
        used = inside & valid
        flat = self._flat(bright, used)
        around = in_units_of_rms(flat)
        if self.is_small:
            around = torch.where(inside, around, in_units_of_rms(self._flat(bright, valid & ~inside)))
        clipped = [0] * len(used) if frames.clipped is None else (frames.clipped[box] & used).sum((1, 2)).tolist()
        for parts in zip(used, bright, flat, around, clipped, strict=True):
            yield RegionFrame(*parts)
