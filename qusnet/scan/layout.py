"""How a scan's samples lie in its file and in space. Masks come in, and maps go out, through this one record."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from qusnet.scan.geometry import Geometry
from qusnet.scan.stored import Stored

Container = Literal["array", "matlab", "hdf5", "itk"]
"""The family of a file. MATLAB reads and writes the last two with their axes reversed."""


@dataclass(frozen=True, eq=False)
class Space:
    """Where a MetaImage, NRRD or NIfTI header puts its samples, as ITK reads it, so with the array's axes reversed.

    Attributes:
        origin: (n,) position of the first sample, in the header's own unit.
        spacing: (n,) distance between samples along each axis.
        direction: (n, n) with one unit column for each axis.
        unit: Metres in that unit, if the header names it.
    """

    origin: NDArray
    spacing: NDArray
    direction: NDArray
    unit: float | None = None

    @property
    def steps(self) -> NDArray:
        """(n, n) whose column `a` is the move from one sample to the next along the array's axis `a`."""
        return (self.direction * self.spacing)[:, ::-1]

    @property
    def has_origin(self) -> bool:
        """Writers that are told nothing leave it at zero."""
        return bool(self.origin.any())

    @property
    def has_spacing(self) -> bool:
        """Writers that are told nothing leave it at one."""
        return bool((self.spacing != 1).any())


@dataclass(frozen=True, eq=False)
class Layout:
    """The relation between a stored array and a scan's (frames, depth, lines).

    Attributes:
        stored_shape: Of the array in the file.
        axes: Its (frames, depth, lines) axes. Frames are None if it has no such axis.
        iq_axis: The axis along which I and Q alternate, if any.
        far_first: Whether its lines start at their deep end.
        space: Its header, if it has one.
        positions: Lateral position and depth in metres of each (depth, lines) sample, if the file stores them.
        first_frame: Which stored frame is the scan's first.
    """

    stored_shape: tuple[int, ...]
    axes: tuple[int | None, int, int]
    iq_axis: int | None = None
    far_first: bool = False
    container: Container = "array"
    space: Space | None = None
    positions: tuple[NDArray, NDArray] | None = field(default=None, repr=False)
    first_frame: int = 0

    @property
    def shape(self) -> tuple[int, int, int]:
        """The (frames, depth, lines) of the whole file."""
        frames, depth, lines = (
            1 if axis is None else self.stored_shape[axis] // self._step(axis) for axis in self.axes
        )
        return frames, depth, lines

    def _step(self, axis: int) -> int:
        return 2 if axis == self.iq_axis else 1

    def to_scan(self, stored: Stored) -> Stored:
        """The stored array as (frames, depth, lines), near field first."""
        if self.iq_axis is not None:
            stored = stored.paired(self.iq_axis)
        frames = stored.arranged(self.axes)
        return frames.flipped(1) if self.far_first else frames

    def stored_index(self) -> tuple[NDArray, NDArray]:
        """`matrix` (stored axes, 3) and `offset` (stored axes,) that take the file's (frame, depth, line) to the array.

        The stored index is ``matrix @ (frame, depth, line) + offset``. Of I and Q, it is that of I.
        """
        matrix = np.zeros((len(self.stored_shape), 3), int)
        offset = np.zeros(len(self.stored_shape), int)
        for own, axis in enumerate(self.axes):
            if axis is not None:
                matrix[axis, own] = self._step(axis)
        if self.far_first:
            offset = matrix[:, 1] * (self.shape[1] - 1)
            matrix[:, 1] *= -1
        return matrix, offset

    def in_stored_order(self, frames: NDArray) -> NDArray:
        """A (frames, depth, lines) array with the stored array's axes and direction."""
        if self.far_first:
            frames = frames[:, ::-1]
        if self.axes[0] is None:
            frames = frames[0]
        own = [axis for axis in self.axes if axis is not None]
        others = [axis for axis in range(len(self.stored_shape)) if axis not in own]
        return np.expand_dims(frames.transpose(np.argsort(own)), tuple(others))

    def as_image(self, geometry: Geometry, positions: tuple[NDArray, NDArray] | None) -> "Layout":
        """For a file without a header: the layout of a NIfTI image of it, given each sample's position if known.

        Its axes are depth, lateral position and slices, in mm, with a fan's lines as they are at mid-depth.
        """
        frames, depth, lines = self.shape
        slice_pitch, depth_step, pitch = geometry.spacing(depth / 2)
        first_line, line_direction = 0.0, 1.0
        if positions is not None:
            across = positions[0][depth // 2]
            first_line, line_direction = across[0], np.sign(across[-1] - across[0]) or 1.0
        space = Space(
            origin=1e3 * np.array([geometry.start_depth if depth_step else 0, first_line, 0]),
            spacing=np.array([1e3 * step if step else 1.0 for step in (depth_step, pitch, slice_pitch)]),
            direction=np.diag([1, line_direction, 1]),
            unit=1e-3,
        )
        return Layout((frames, lines, depth), (0, 2, 1), space=space, first_frame=self.first_frame)
