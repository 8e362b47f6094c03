"""Refining a probe's file on a scan of a uniform phantom, and simulating that scan to compare them."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray

from qusnet.mapping.scatterers import ScanBeam
from qusnet.quantities import DENSITY
from qusnet.scan.depth_profile import DepthBand, depth_profile
from qusnet.scan.masks.mask import Mask
from qusnet.scan.scan import Scan
from qusnet.simulate.phantom import Phantom
from qusnet.simulate.random import Streams, key_of
from qusnet.simulate.sheet import Sheet
from qusnet.simulate.sheet_fit import Spectra, cell_ratios
from qusnet.simulate.sheet_match import as_scanned, matched
from qusnet.study.measuring.estimates import Measured
from qusnet.study.measuring.plan import MeasurePlan

_MOST_FRAMES = 4  # of a scan within a mask, which are held in memory
_NO_NOISE = 60.0  # dB
_DEVELOPED_ALPHA = 40  # at the beam's narrowest, for the twin of a phantom that is too developed to count
_MOST_SCATTERERS = 8e6  # in the twin, which keeps it to seconds; only a developed phantom has more
_SHALLOWEST = 0.11  # in focal depths: just below where the simulator starts
_FEWEST_FOR_A_WAVE = 3.5  # samples in a period of the twin's RF


@dataclass(frozen=True)
class Refinement:
    """A probe before and after, with the evidence.

    Attributes:
        scan: The phantom, without what lies outside the mask.
        twin: A simulated scan of the same phantom with the `refined` probe.
        density: The phantom's.
        bands: Of the `scan`, and `twin_bands` of the `twin`.
        cells: (bands, 2) that the `given` and the `refined` probe would have there, in metres, by those names.
        spectra: The `refined` probe's power in each band; none for an envelope.
    """

    given: Sheet
    refined: Sheet
    scan: Scan
    twin: Scan
    density: Measured
    bands: list[DepthBand]
    twin_bands: list[DepthBand]
    cells: dict[str, NDArray]
    spectra: list[NDArray]


def _within(scan: Scan, mask: Mask | None) -> Scan:
    """A few frames, in which all outside the mask is padding."""
    if mask is None:
        return scan
    inside = np.broadcast_to(mask.labels > 0, scan.shape)
    masked = np.flatnonzero(inside.any((1, 2)))
    chosen = masked[:: -(-len(masked) // _MOST_FRAMES)].tolist()
    frames = torch.cat([scan.raw(slice(frame, frame + 1)).cpu() for frame in chosen]).numpy()
    facts: dict = scan.facts
    return Scan(np.where(inside[chosen], frames, np.nan), scan.signal, noise_scan=scan.noise_scan, **facts)


def _with_recording(sheet: Sheet, scan: Scan, bands: list[DepthBand]) -> Sheet:
    """With the scan's noise, its sampling, and the depths at which it has an echo."""
    assert scan.geometry.depth_step
    rows = scan.survey.is_valid.any(2).any(0).nonzero()[[0, -1], 0].tolist()
    first, last = (scan.geometry.start_depth + row * scan.geometry.depth_step for row in rows)
    depths = max(first, _SHALLOWEST * sheet.focus), last
    measured = np.clip([band.snr for band in bands], 0, _NO_NOISE)
    snr = np.interp(np.linspace(*depths, len(bands) + 1), [band.depth for band in bands], measured)
    if scan.signal == "rf" and scan.fs and scan.fs > _FEWEST_FOR_A_WAVE * sheet.frequency:
        sheet = replace(sheet, sampling_rate=scan.fs)
    return replace(sheet, depths=depths, snr=tuple(snr.round(1).tolist()))


def _twin(sheet: Sheet, scan: Scan, density: Measured) -> Scan:
    """On the scan's own lines, and over the sheet's depths."""
    probe, (top, bottom), lines = sheet.probe, sheet.depth_range, scan.shape[2]
    scatterers = density.estimate.value
    if not np.isfinite(density.estimate.high):
        scatterers = _DEVELOPED_ALPHA / float(ScanBeam(scan, sheet).volumes.min())
    volume = (bottom - top) * lines * probe.line_spacing(bottom) * sheet.height * 1e9  # cubic millimetres
    phantom = Phantom(
        replace(probe, array_width=max(probe.array_width, lines * probe.line_spacing(0))),
        top=top,
        height=bottom - top,
        width=lines * probe.pitch,
        slab=None,
        scatterers=min(scatterers, _MOST_SCATTERERS / volume),
        snr=sheet.snr,
        gain_control=True,
    )
    rf, _ = phantom.scan(Streams([key_of(0, "twin")], torch.device("cpu")))
    facts: dict = {"fs": probe.fs, "sound_speed": probe.sound_speed, "start_depth": top, **probe.line_facts}
    return Scan(rf, "rf", min_snr=-np.inf, **facts)  # a faint twin is still to be compared


def refine(sheet: Sheet, scan: Scan, mask: Mask | None, device: torch.device) -> Refinement:
    """Fit the pulse, the f-numbers and the noise."""
    whole, scan = scan, _within(scan, mask)
    match = matched(sheet, scan, is_phantom=True)
    refined = _with_recording(match.sheet, whole, match.bands)
    (reading,) = MeasurePlan.checked([DENSITY], {}, probe=refined).readings(scan, None, device)
    twin = _twin(refined, scan, reading.measured)

    measured = np.array([band.cell for band in match.bands])
    sheets = {"given": as_scanned(sheet, scan), "refined": refined}
    has_spectra = scan.signal != "envelope"
    return Refinement(
        given=sheet,
        refined=refined,
        scan=scan,
        twin=twin,
        density=reading.measured,
        bands=match.bands,
        twin_bands=depth_profile(twin),
        cells={name: measured / cell_ratios(own, match.bands) for name, own in sheets.items()},
        spectra=Spectra(refined, match.bands, scan.signal == "rf").of(refined) if has_spectra else [],
    )
