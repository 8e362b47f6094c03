"""The figure of the spectra that regions' attenuation and backscatter were fitted to."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from qusnet.report.overlay import outline_colour
from qusnet.report.page import Page
from qusnet.report.plots import literal, panels

if TYPE_CHECKING:
    from qusnet.study.region_spectra import RegionSpectrum

_CAPTION = (
    "Points are measured, over a reference that loses nothing. Left: each region's spectrum once the loss along its "
    "path is made good, with the line through it. Right: its level at each depth, with the loss that the map of "
    "attenuation gives. Points leave that curve where backscatter changes, or where the two scans' gains differ."
)


def add_spectra(page: Page, spectra: Sequence["RegionSpectrum"], title: str = "Spectra", name: str = "spectra") -> None:
    if not spectra:
        return
    figure, (of_frequency, of_depth) = panels(2, size=(4.4, 3.2))
    for number, spectrum in enumerate(spectra):
        colour = outline_colour(number)
        for axis, curve, factor in ((of_frequency, spectrum.by_frequency, 1e-6), (of_depth, spectrum.by_depth, 1e3)):
            axis.plot(curve.x * factor, curve.measured, "o", color=colour, markersize=3)
            axis.plot(curve.x * factor, curve.fitted, color=colour, label=literal(spectrum.region))
    of_frequency.set(xlabel="frequency (MHz)", ylabel="backscatter over the reference's (dB)")
    of_depth.set(xlabel="depth (mm)", ylabel=f"level at {spectra[0].frequency / 1e6:.3g} MHz (dB)")
    of_depth.legend(frameon=False, fontsize=8)
    page.add_figure(title, figure, _CAPTION, private=True, name=name)
