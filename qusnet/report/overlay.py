"""Maps drawn over B-mode, at true aspect."""

from typing import Any

import numpy as np
from matplotlib import colormaps, colors
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from numpy.typing import NDArray

from qusnet.quantities import Quantity
from qusnet.report.plots import DPI, decibels, literal
from qusnet.scan.conversion import ScanConverter
from qusnet.scan.prepared import Prepared
from qusnet.scan.scan import Scan

_DYNAMIC_RANGE = 55  # dB, as scanners usually show
_COLOUR_SHARE = 0.8  # of an overlay's pixel; the rest is B-mode, which keeps the anatomy visible
_HATCH_COLOUR, _HATCH_SPACING = (1, 0.25, 0.2), 8
_OWN_RANGE = (1, 99)  # percentiles of a map without fixed limits, so that outliers do not take the whole scale
_VALUES_SAMPLED = 50_000
_LOGARITHMIC_FROM = 30  # ratio of a map's extremes

# In pixels. They are fixed, since matplotlib's own layout would double the time.
_LEFT, _RIGHT, _BOTTOM, _TOP = 85, 130, 70, 20
_BAR_GAP, _BAR_WIDTH, _SHORTEST_BAR = 15, 18, 240


def _colour_scale(quantity: Quantity, values: NDArray) -> colors.Normalize:
    if quantity.limits:
        return colors.Normalize(*quantity.limits)
    finite = values[np.isfinite(values)].astype(float)
    if not len(finite):
        return colors.Normalize(0, 1)
    low, high = np.percentile(finite[:: len(finite) // _VALUES_SAMPLED + 1], _OWN_RANGE)
    if 0 < _LOGARITHMIC_FROM * low < high:
        return colors.LogNorm(low, high)
    return colors.Normalize(low, high if high > low else low + 1)


class Canvas:
    """One prepared frame of a scan as a B-mode, to draw on. Everything drawn goes through `converter.nearest` first."""

    def __init__(self, scan: Scan, frame: Prepared) -> None:
        self.converter = ScanConverter(scan)
        levels = decibels(self.converter.b_mode(frame))
        self._grey = np.clip(1 + levels / _DYNAMIC_RANGE, 0, 1).astype(np.float32)[..., None]  # (height, width, 1)
        millimetres = 1e3 if self.converter.is_physical else 1
        self._extent = tuple(millimetres * edge for edge in self.converter.extent)

    def _figure(self, rgb: NDArray, bar: ScalarMappable, label: str) -> tuple[Figure, Any]:
        width, height = self.converter.size
        bar_height = max(height, _SHORTEST_BAR)
        whole = np.array([_LEFT + width + _RIGHT, _BOTTOM + bar_height + _TOP])
        figure = Figure(tuple(whole / DPI), DPI)

        def add_axes(*box: int) -> Any:
            """At (left, bottom, width, height) in pixels."""
            return figure.add_axes(tuple(np.array(box) / np.tile(whole, 2)))

        axis = add_axes(_LEFT, _BOTTOM + bar_height - height, width, height)
        pixels = (np.where(self.converter.inside[..., None], rgb, 1) * 255).astype(np.uint8)
        axis.imshow(
            np.broadcast_to(pixels, (height, width, 3)), extent=self._extent, aspect="auto", interpolation="none"
        )
        if self.converter.is_physical:
            axis.set(xlabel="lateral position (mm)", ylabel="depth (mm)")
        else:
            axis.set(xlabel="line", ylabel="sample")
        figure.colorbar(bar, add_axes(_LEFT + width + _BAR_GAP, _BOTTOM, _BAR_WIDTH, bar_height), label=literal(label))
        return figure, axis

    def outline(self, axis: Any, region: NDArray, colour: Any) -> None:
        """Draw the border of (height, width) boolean pixels."""
        shown = region & self.converter.inside
        if shown.any():
            left, right, bottom, top = self._extent
            axis.contour(shown, [0.5], colors=[colour], linewidths=1, extent=(left, right, top, bottom), origin="lower")
            axis.set_ylim(bottom, top)

    def b_mode(self) -> tuple[Figure, Any]:
        return self._figure(self._grey, ScalarMappable(colors.Normalize(-_DYNAMIC_RANGE, 0), "gray"), "amplitude (dB)")

    def overlay(self, quantity: Quantity, values: NDArray, hatched: NDArray | None = None) -> Figure:
        """(height, width) values in colour, shaded by the B-mode, which alone shows where they are NaN."""
        scale, palette = _colour_scale(quantity, values[self.converter.inside]), colormaps["viridis"]
        colour = palette(scale(values.astype(float)))[..., :3]
        shaded = _COLOUR_SHARE * colour + (1 - _COLOUR_SHARE) * self._grey
        rgb = np.where(np.isfinite(values)[..., None], shaded, self._grey).clip(0, 1)
        if hatched is not None:
            rows, columns = np.indices(hatched.shape)
            rgb[hatched & ((rows + columns) % _HATCH_SPACING == 0)] = _HATCH_COLOUR
        return self._figure(rgb, ScalarMappable(scale, palette), quantity.heading)[0]
