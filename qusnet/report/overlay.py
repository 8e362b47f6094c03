"""Maps drawn over B-mode, at true aspect. Scan conversion happens only here, after all statistics."""

from typing import Any

import numpy as np
import torch
from matplotlib import colormaps, colors
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from numpy.typing import NDArray
from torch.nn import functional

from qusnet.report.plots import DPI, decibels
from qusnet.scan.geometry import Geometry
from qusnet.scan.scan import Scan
from qusnet.scan.signal import magnitude
from qusnet.stats.catalogue import catalogue

_PIXELS = 600  # along the picture's longer side
_DYNAMIC_RANGE = 55
_LIMITS = {"p_fds": (0, 1), "nakagami_m": (0.2, 1.4), "log10_alpha": (-0.7, 1.7)}
_LABELS = {
    "p_fds": "probability of fully developed speckle",
    "hk_log10_alpha_low": "HK log10 alpha, 5% bound",
    "hk_log10_alpha_high": "HK log10 alpha, 95% bound",
}


def label_of(name: str) -> str:
    known, name = catalogue(), name.removeprefix("window_")
    return _LABELS.get(name) or (known[name].label if name in known else name)


def _norm(name: str, values: NDArray) -> colors.Normalize:
    """Fixed for the main parameters, so that pictures compare; otherwise nearly the map's own range."""
    finite = values[np.isfinite(values)].astype(float)
    for key, limits in _LIMITS.items():
        if key in name:
            return colors.Normalize(*limits)
    low, high = np.percentile(finite[:: len(finite) // 50_000 + 1], [1, 99]) if len(finite) else (0, 1)
    return colors.LogNorm(low, high) if 0 < 30 * low < high else colors.Normalize(low, high if high > low else low + 1)


class Canvas:
    """One frame of a scan on a grid of square pixels.

    Without a known geometry the axes count samples, and a resolution cell is drawn twice as wide as deep.
    """

    def __init__(self, scan: Scan, frame: int) -> None:
        _, depth, lines = scan.shape
        self.physical = scan.geometry.known
        geometry = scan.geometry if self.physical else Geometry(1.0, pitch=2 * scan.cell.depth / scan.cell.lines)
        across, down = geometry.positions(np.array([[-0.5], [depth - 0.5]]), np.linspace(-0.5, lines - 0.5, 65), lines)
        width, height = np.ptp(across), np.ptp(down)
        self.size = [max(round(_PIXELS * side / max(width, height)), 8) for side in (width, height)]
        centres = [
            low + (np.arange(count) + 0.5) * side / count
            for low, side, count in zip((across.min(), down.min()), (width, height), self.size, strict=True)
        ]
        self.rows, self.lines = geometry.samples(centres[0], centres[1][:, None], lines)
        self.inside = (abs(self.rows - (depth - 1) / 2) <= depth / 2) & (abs(self.lines - (lines - 1) / 2) <= lines / 2)
        self.extent = (
            tuple(1e3 * edge for edge in (across.min(), across.max(), down.max(), down.min()))
            if self.physical
            else (0, lines, depth, 0)
        )

        envelope = magnitude(
            scan.corrected(slice(frame, frame + 1), torch.device("cpu"), scan.depth_gain.cpu().sqrt()).signal
        )
        shrunk = functional.adaptive_avg_pool2d(envelope[None], (min(depth, self.size[1]), min(lines, 2 * _PIXELS)))
        places = torch.tensor(
            np.stack([(2 * self.lines + 1) / lines - 1, (2 * self.rows + 1) / depth - 1], 2)[None]
        ).to(shrunk.dtype)
        picture = functional.grid_sample(shrunk, places, padding_mode="border", align_corners=False)[0, 0].numpy()
        self.grey = np.clip(1 + decibels(picture) / _DYNAMIC_RANGE, 0, 1).astype(np.float32)[..., None]

    def convert(self, values: NDArray, stride: tuple[int, int] = (1, 1)) -> NDArray:
        """A (rows, columns) map on the picture's pixels."""
        rows, columns = (
            np.rint(place / step).astype(int).clip(0, size - 1)
            for place, step, size in zip((self.rows, self.lines), stride, values.shape, strict=True)
        )
        return values[rows, columns]

    def _figure(self, rgb: NDArray, bar: ScalarMappable, label: str) -> tuple[Figure, Any]:
        """Margins are fixed, since matplotlib's own layout would double the time."""
        width, height = self.size[0], max(self.size[1], 240)
        total = (width + 215, height + 90)
        figure = Figure((total[0] / DPI, total[1] / DPI), DPI)
        axis = figure.add_axes(
            (85 / total[0], (70 + height - self.size[1]) / total[1], width / total[0], self.size[1] / total[1])
        )
        pixels = (np.where(self.inside[..., None], rgb, 1) * 255).astype(np.uint8)
        axis.imshow(
            np.broadcast_to(pixels, (*pixels.shape[:2], 3)), extent=self.extent, aspect="auto", interpolation="none"
        )
        axis.set(
            xlabel="lateral position (mm)" if self.physical else "line",
            ylabel="depth (mm)" if self.physical else "sample",
        )
        figure.colorbar(
            bar,
            figure.add_axes(((width + 100) / total[0], 70 / total[1], 18 / total[0], height / total[1])),
            label=label,
        )
        return figure, axis

    def outline(self, axis: Any, region: NDArray, colour: Any, **options: Any) -> None:
        """Draw the border of a boolean map that `convert` gave."""
        if (region & self.inside).any():
            axis.contour(
                region & self.inside,
                [0.5],
                colors=[colour],
                linewidths=1,
                extent=np.array(self.extent)[[0, 1, 3, 2]],
                origin="lower",
                **options,
            )
            axis.set_ylim(self.extent[2:])

    def b_mode(self) -> tuple[Figure, Any]:
        return self._figure(self.grey, ScalarMappable(colors.Normalize(-_DYNAMIC_RANGE, 0), "gray"), "amplitude (dB)")

    def overlay(self, name: str, values: NDArray, clipped: NDArray | None = None) -> Figure:
        """A converted map in colour, shaded by the B-mode; `clipped` pixels are hatched."""
        norm, palette = _norm(name, values[self.inside]), colormaps["viridis"]
        colour = palette(norm(values.astype(float)))[..., :3]
        rgb = np.where(np.isfinite(values)[..., None], 0.8 * colour + 0.2 * self.grey, self.grey).clip(0, 1)
        if clipped is not None:
            rgb[clipped & (np.add.outer(*map(np.arange, clipped.shape)) % 8 == 0)] = (1, 0.25, 0.2)
        return self._figure(rgb, ScalarMappable(norm, palette), label_of(name))[0]
