"""The page of `qusnet refine`: a phantom's speckle beside its twin's."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from qusnet.report.overlay import Canvas
from qusnet.report.page import Page
from qusnet.report.plots import decibels, panels
from qusnet.scan.depth_profile import DepthBand
from qusnet.scan.scan import Scan
from qusnet.simulate.sheet_files import stated
from qusnet.study.refinement import Refinement

_CLOSE_UP_CELLS = 40  # along each side
_WHITE_OVER_MEDIAN = 12  # in amplitude, so that a phantom's wires do not darken its speckle
_CLOSE_UP_RANGE = 45  # dB
_MILLIMETRES = 1e3


def _draw_speckle(scan: Scan, whole: Any, close: Any, around: DepthBand) -> None:
    """Without the scanner's gain, which the twin does not share. The close-up is of the samples themselves."""
    frame = scan.survey[:1].divided_by(scan.gains.of_scanner)
    envelope = frame.envelope_or_nan[0].cpu().numpy()
    white = _WHITE_OVER_MEDIAN * float(np.nanmedian(envelope))
    half_gain = scan.depth_gain.sqrt()[:, None]  # which a B-mode takes off
    Canvas(scan, frame.divided_by(1 / half_gain), white).draw(whole)

    geometry, (rows, lines) = scan.geometry, envelope.shape
    assert geometry.depth_step
    top, bottom = (geometry.start_depth + row * geometry.depth_step for row in (-0.5, rows - 0.5))
    side = lines * around.line_spacing / 2
    extent = np.array([-side, side, bottom, top]) * _MILLIMETRES
    close.imshow(decibels(envelope, white), cmap="gray", vmin=-_CLOSE_UP_RANGE, vmax=0, extent=extent)
    half, depth = _CLOSE_UP_CELLS / 2 * np.mean(around.cell) * _MILLIMETRES, around.depth * _MILLIMETRES
    close.set(xlim=(-half, half), ylim=(depth + half, depth - half), xlabel="across (mm)", ylabel="along lines (mm)")


def _speckle_figure(found: Refinement) -> Figure:
    figure, (real, simulated, real_close, simulated_close) = panels(4, columns=2, size=(4.6, 4.2))
    middle = found.bands[len(found.bands) // 2]
    _draw_speckle(found.scan, real, real_close, middle)
    _draw_speckle(found.twin, simulated, simulated_close, middle)
    real.set_title("Phantom")
    simulated.set(title="Twin", xlim=real.get_xlim(), ylim=real.get_ylim())
    return figure


def _depth_figure(found: Refinement) -> Figure:
    figure, axes = panels(3)
    depths = [band.depth * _MILLIMETRES for band in found.bands]
    for label, bands, marker in (("phantom", found.bands, "ko"), ("twin", found.twin_bands, "C3x")):
        own_depths = [band.depth * _MILLIMETRES for band in bands]
        values = [(*np.multiply(band.cell, _MILLIMETRES), band.snr) for band in bands]
        for axis, series in zip(axes, np.transpose(values), strict=True):
            axis.plot(own_depths, series, marker, label=label)
    for (label, cells), style in zip(found.cells.items(), ("C0:", "C0-"), strict=True):
        for axis, series in zip(axes, cells.T * _MILLIMETRES, strict=False):
            axis.plot(depths, series, style, label=f"{label} probe")
    for axis, label in zip(axes, ("cell along depth (mm)", "cell across (mm)", "echo over noise (dB)"), strict=True):
        axis.set(xlabel="depth (mm)", ylabel=label, ylim=(0, 1.1 * axis.get_ylim()[1]))
    axes[0].legend(frameon=False, fontsize=8)
    return figure


def _spectra_figure(found: Refinement) -> Figure:
    figure, axes = panels(len(found.bands), columns=3, size=(3.6, 2.2))
    is_rf = found.scan.signal == "rf"
    for axis, band, power in zip(axes, found.bands, found.spectra, strict=True):
        assert band.frequencies is not None
        megahertz = (band.frequencies - (0 if is_rf else band.frequencies.mean())) / 1e6
        axis.plot(megahertz, band.power, "k", label="phantom")
        axis.plot(megahertz, power, "C0", label="refined probe")
        axis.set(title=f"{band.depth * _MILLIMETRES:.3g} mm", xlabel="MHz" if is_rf else "MHz from the centre")
        if is_rf:
            axis.set_xlim(0, min(2 * found.refined.frequency / 1e6, megahertz[-1]))
    axes[0].legend(frameon=False, fontsize=8)
    return figure


def density_sentence(found: Refinement) -> str:
    value, low, high = found.density.estimate
    if np.isfinite(high) and low > 0:
        return f"The phantom has {value:.3g} effective scatterers per mm³ (90% interval {low:.3g} to {high:.3g})."
    return f"Effective scatterers per mm³ in the phantom: {value:.3g} ({found.density.method})."


def write_refinement(found: Refinement, folder: Path, title: str) -> None:
    page = Page(title, lead=density_sentence(found), formats=("png",))
    caption = "The whole frames and close-ups, without the scanner's gain. Their grain should look alike."
    page.add_figure("Speckle", _speckle_figure(found), caption, private=True, name="speckle")
    caption = "Points are measured, and lines are what the probe's beams predict."
    page.add_figure("By depth", _depth_figure(found), caption, name="by_depth")
    if found.spectra:
        page.add_figure("Power spectra", _spectra_figure(found), name="spectra")
    given = stated(found.given)
    rows = [{"key": key, "given": given.get(key), "refined": value} for key, value in stated(found.refined).items()]
    caption = (
        "F-numbers are effective ones, which stand for any apodisation too. Speckle does not show the foci or the lens."
    )
    page.add_table("Probe", rows, caption)
    page.write(folder / "report.html")
