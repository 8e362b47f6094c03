"""Scan conversion: from samples along lines to square pixels. It is only for pictures, after all statistics."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from qusnet.scan.geometry import Geometry
from qusnet.scan.prepared import Prepared
from qusnet.scan.scan import Scan

_PIXELS = 600  # along the picture's longer side
_FEWEST_PIXELS = 8
_CELL_ASPECT = 2.0  # width over depth of a usual resolution cell
_OUTLINE_POINTS = 65  # along the first and last rows, whose arcs bound a fan

# Pixels around the frame, for its axes and a colour bar. Masks are traced on that picture, so these cannot change.
_LEFT, _RIGHT, _BOTTOM, _TOP = 85, 130, 70, 20
_SHORTEST_BAR = 240


class Sheet(NamedTuple):
    """A whole picture, in pixels from its top left: its `size`, the frame's `corner` and the colour bar's height."""

    size: tuple[int, int]
    corner: tuple[int, int]
    bar_height: int


class ScanConverter:
    """A grid of square pixels over a scan's frame.

    Attributes:
        is_physical: Whether the geometry is known. If not, a resolution cell is given its usual shape.
        size: (width, height) in pixels.
        extent: (left, right, bottom, top), in metres if `is_physical`, and otherwise in lines and samples.
        inside: (height, width) bool: the pixels that the frame covers.
        sheet: Where those pixels lie in the pictures that commands write.
    """

    def __init__(self, scan: Scan) -> None:
        _, depth, lines = scan.shape
        self._scan = scan
        self.is_physical = scan.geometry.known
        geometry = scan.geometry
        if not self.is_physical:
            geometry = Geometry(depth_step=1.0, pitch=_CELL_ASPECT * scan.cell.depth / scan.cell.lines)

        outer_rows = np.array([[-0.5], [depth - 0.5]])
        across, down = geometry.positions(outer_rows, np.linspace(-0.5, lines - 0.5, _OUTLINE_POINTS), lines)
        longer_side = max(np.ptp(across), np.ptp(down))
        pixel_across = _pixel_centres(across, longer_side)  # (width,)
        pixel_down = _pixel_centres(down, longer_side)  # (height,)
        self.size = len(pixel_across), len(pixel_down)
        self.extent = (across.min(), across.max(), down.max(), down.min()) if self.is_physical else (0, lines, depth, 0)

        self._geometry, self._across, self._down = geometry, pixel_across, pixel_down
        bar_height = max(self.size[1], _SHORTEST_BAR)
        self.sheet = Sheet((_LEFT + self.size[0] + _RIGHT, _TOP + bar_height + _BOTTOM), (_LEFT, _TOP), bar_height)

        self._rows, self._lines = geometry.samples(pixel_across, pixel_down[:, None], lines)  # (height, width)
        self.inside = _within(self._rows, depth) & _within(self._lines, lines)

    def on_sheet(self) -> tuple[NDArray, NDArray]:
        """The (depth, lines) x and y of every sample on the `sheet`, where a pixel spans from its index to the next."""
        _, depth, lines = self._scan.shape
        across, down = self._geometry.positions(np.arange(depth)[:, None], np.arange(lines), lines)
        x = _LEFT + 0.5 + (across - self._across[0]) / (self._across[1] - self._across[0])
        y = _TOP + 0.5 + (down - self._down[0]) / (self._down[1] - self._down[0])
        return x, y

    def nearest(self, values: NDArray, stride: tuple[int, int] = (1, 1)) -> NDArray:
        """A (rows, columns) map, with a value every `stride` samples -> (height, width)."""
        rows = np.rint(self._rows / stride[0]).astype(int).clip(0, values.shape[0] - 1)
        columns = np.rint(self._lines / stride[1]).astype(int).clip(0, values.shape[1] - 1)
        return values[rows, columns]

    def b_mode(self, frame: Prepared) -> NDArray:
        """(height, width) amplitudes of one frame. Half its depth gain is left in, so that shadows still show."""
        _, depth, lines = self._scan.shape
        envelope = frame.to(torch.device("cpu")).divided_by(self._scan.depth_gain.cpu().sqrt()[:, None]).envelope
        # Samples lie far closer together than pixels along depth, so they are averaged before they are interpolated.
        averaged = functional.adaptive_avg_pool2d(envelope[None], (min(depth, self.size[1]), min(lines, 2 * _PIXELS)))
        places = np.stack([(2 * self._lines + 1) / lines - 1, (2 * self._rows + 1) / depth - 1], 2)  # from -1 to 1
        grid = torch.tensor(places[None]).to(averaged.dtype)
        return functional.grid_sample(averaged, grid, padding_mode="border", align_corners=False)[0, 0].numpy()


def _pixel_centres(outline: NDArray, longer_side: float) -> NDArray:
    side = np.ptp(outline)
    count = max(round(_PIXELS * side / longer_side), _FEWEST_PIXELS)
    return outline.min() + (np.arange(count) + 0.5) * side / count


def _within(places: NDArray, count: int) -> NDArray:
    return abs(places - (count - 1) / 2) <= count / 2
