"""Where a scan's samples lie."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Geometry:
    """Lengths in metres and angles in radians; None is unknown.

    Lines are parallel and `pitch` apart, or fan out `angle_step` apart from an apex `radius` behind the probe's face.
    """

    depth_step: float | None = None
    start_depth: float = 0.0
    pitch: float | None = None
    radius: float = 0.0
    angle_step: float | None = None
    slice_pitch: float | None = None

    @property
    def known(self) -> bool:
        """Whether both axes of a frame have a scale."""
        return bool(self.depth_step and (self.pitch or self.angle_step))

    def line_spacing(self, row: float) -> float | None:
        """Distance between lines at a depth, given in samples."""
        if not self.angle_step:
            return self.pitch
        return self.angle_step * (self.radius + self.start_depth + row * self.depth_step) if self.depth_step else None

    def spacing(self, row: float) -> tuple[float | None, float | None, float | None]:
        """Along (frames, depth, lines)."""
        return self.slice_pitch, self.depth_step, self.line_spacing(row)

    def positions(self, rows: NDArray, lines: NDArray, line_count: int) -> tuple[NDArray, NDArray]:
        """Lateral position from the central line, and depth below the face's centre, of fractional samples."""
        assert self.depth_step
        along, offset = self.start_depth + rows * self.depth_step, lines - (line_count - 1) / 2
        if not self.angle_step:
            across, down = np.broadcast_arrays(offset * self.pitch, along)
            return across, down
        reach, angle = self.radius + along, offset * self.angle_step
        return reach * np.sin(angle), reach * np.cos(angle) - self.radius

    def samples(self, across: NDArray, down: NDArray, line_count: int) -> tuple[NDArray, NDArray]:
        """The inverse of `positions`."""
        if self.angle_step:
            along = np.hypot(across, down + self.radius) - self.radius
            offset = np.arctan2(across, down + self.radius) / self.angle_step
        else:
            along, offset = down, across / self.pitch
        rows, lines = np.broadcast_arrays((along - self.start_depth) / self.depth_step, offset + (line_count - 1) / 2)
        return rows, lines
