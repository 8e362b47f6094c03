"""Laying a mask on a scan by where their headers put them in space."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from qusnet.errors import InputError
from qusnet.scan.layout import Layout, Space
from qusnet.scan.masks.drawing import Drawing

_AXES = 4  # headers of fewer dimensions are padded to this many
_ALIGNED = 0.5  # samples that a tilt between two grids may amount to, across the whole scan


def _padded(space: Space, scale: float) -> tuple[NDArray, NDArray]:
    """(4, 4) steps and a (4,) origin. The array's axes are the last columns, as if it had leading axes of one."""
    count = len(space.origin)
    steps = np.eye(_AXES)[:, ::-1].copy()
    steps[:count, _AXES - count :] = space.steps * scale
    return steps, np.pad(space.origin * scale, (0, _AXES - count))


@dataclass(frozen=True)
class Placement:
    """The mask's index of the scan's sample (frame, depth, line) is ``matrix @ sample + offset``.

    Attributes:
        values: The mask, with leading axes of one that make four.
        matrix: (4, 3).
        offset: (4,).
        shape: The scan's (frames, depth, lines).
    """

    values: NDArray
    matrix: NDArray
    offset: NDArray
    shape: tuple[int, int, int]

    @classmethod
    def of(cls, drawing: Drawing, layout: Layout) -> "Placement":
        assert drawing.space and layout.space
        # Viewers pass over units, so a mask may copy its scan's numbers and name another unit. The numbers are only
        # converted if they differ by about as much as the units do.
        scale = drawing.space.unit / layout.space.unit if drawing.space.unit and layout.space.unit else 1.0
        ratio = layout.space.spacing.min() / drawing.space.spacing.min()
        is_converted = abs(np.log(ratio / scale)) < abs(np.log(ratio))
        mask_steps, mask_origin = _padded(drawing.space, scale if is_converted else 1.0)
        scan_steps, scan_origin = _padded(layout.space, 1.0)
        to_stored, stored_offset = layout.stored_index()
        scan_steps = scan_steps[:, _AXES - len(stored_offset) :]
        matrix = np.linalg.solve(mask_steps, scan_steps @ to_stored)
        offset = np.linalg.solve(mask_steps, scan_origin + scan_steps @ stored_offset - mask_origin)

        values = np.expand_dims(drawing.values, tuple(range(_AXES - drawing.values.ndim)))
        absent = slice(0, _AXES - drawing.values.ndim)  # along an axis that it lacks, the mask holds everywhere
        matrix[absent], offset[absent] = 0, 0
        matrix[:, np.array(layout.shape) == 1] = 0
        across_frames = int(np.abs(matrix[:, 0]).argmax())
        if values.shape[across_frames] == 1 and abs(offset[across_frames]) < 0.5 and not drawing.cropped:
            matrix[:, 0] = 0  # one slice that has the scan's own origin is a 2D mask
        return cls(values, matrix, offset, layout.shape)

    @property
    def _moves(self) -> NDArray:
        """(4, 3): which of the mask's axes change along each of the scan's."""
        return np.abs(self.matrix) * self.shape > _ALIGNED

    @property
    def _reach(self) -> tuple[NDArray, NDArray]:
        """The least and greatest (4,) index of the mask that the scan's samples cover, out to their edges."""
        ends = self.matrix[:, :, None] * np.array([(-0.5, size - 0.5) for size in self.shape])  # (4, 3, 2)
        return self.offset + ends.min(2).sum(1), self.offset + ends.max(2).sum(1)

    @property
    def _tolerance(self) -> NDArray:
        """(4,) one sample of the coarser grid, in the mask's samples."""
        return np.maximum(np.abs(self.matrix).sum(1), 1)

    @property
    def is_aligned(self) -> bool:
        moves = self._moves
        return bool(moves.sum(0).max() <= 1 and moves.sum(1).max() <= 1 and moves[:, 1:].any(0).all())

    @property
    def same_field(self) -> bool:
        """Whether the two grids span the same part of space."""
        low, high = self._reach
        sizes = np.array(self.values.shape)
        gaps = np.maximum(abs(low + 0.5), abs(high + 0.5 - sizes))
        return self.is_aligned and bool((gaps < 0.99 * self._tolerance).all())

    def labels(self) -> NDArray:
        """(frames or 1, depth, lines): the mask's nearest sample to each of the scan's, and 0 beyond it."""
        if not self.is_aligned:
            raise InputError("by their headers the mask is tilted against the scan; resample it onto the scan's grid")
        self._check_within_scan()
        moves = self._moves
        shape = [size if moves[:, own].any() else 1 for own, size in enumerate(self.shape)]
        samples = np.ogrid[: shape[0], : shape[1], : shape[2]]
        indices, inside = [], np.ones(shape, bool)
        for axis, size in enumerate(self.values.shape):
            place = self.offset[axis] + sum(
                self.matrix[axis, own] * samples[own] for own in np.flatnonzero(moves[axis])
            )
            index = np.floor(place + 0.5).astype(int)
            indices.append(index.clip(0, size - 1))
            inside &= index == indices[-1]
        return np.where(inside, self.values[tuple(indices)], np.zeros((), self.values.dtype))

    def _check_within_scan(self) -> None:
        low, high = self._reach
        labelled = np.nan_to_num(self.values) != 0
        for axis in range(_AXES):
            (used,) = np.nonzero(labelled.any(tuple(other for other in range(_AXES) if other != axis)))
            slack = self._tolerance[axis] / 2
            if len(used) and not low[axis] - slack <= used[0] <= used[-1] <= high[axis] + slack:
                raise InputError(
                    "by their headers the mask reaches outside the scan; if it was drawn on this scan, "
                    "save it with the scan's header, or as .npy"
                )
