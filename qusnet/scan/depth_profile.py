"""What a scan's speckle shows of the scanner at each depth: the echoes' spectrum, the cell and the noise."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from qusnet.errors import InputError
from qusnet.scan.grid import pick_frames
from qusnet.scan.scan import Scan
from qusnet.scan.screening import HIGHEST_SNR
from qusnet.scan.signal import intensity_of

_BANDS = 6
_SEGMENT_CELLS = 16  # long enough that its window widens a spectrum by only about 1%
_SHORTEST_SEGMENT = 32
_LINES_USED = 64  # enough for a smooth mean
_FEWEST_SEGMENTS = 8
_LEAST_ECHO = 0.5  # of a segment. The rest may be noise, whose floor is taken off
_FLOOR_QUANTILE = 0.1  # of the frequencies, where only noise lies
_WITHIN_BAND = 0.1  # of the peak. A higher floor is the echoes' own, which fill the band of sparingly sampled IQ
_CLEAR_SNR = 12.0  # dB; in more noise the cell looks over a tenth finer
_SNR_SPREAD = 3.0  # dB below the best band, for a scan that has none so clear


@dataclass(frozen=True)
class DepthBand:
    """Lengths are in metres.

    Attributes:
        cell: Along depth and across the lines.
        snr: The median echo over the noise in dB, where there is an echo.
        power: Of the echoes, without white noise and with a peak of 1. None for an envelope.
        frequencies: Of that power in hertz, rising. Those of IQ are about an unknown carrier.
    """

    depth: float
    cell: tuple[float, float]
    line_spacing: float
    snr: float
    power: NDArray | None = None
    frequencies: NDArray | None = None


def _spectrum(scan: Scan, rows: slice, size: int) -> tuple[NDArray, NDArray] | None:
    """The power and its frequencies, if those rows hold enough whole segments of `size` samples."""
    assert scan.fs
    own = (slice(None), rows, slice(None, None, scan.shape[2] // _LINES_USED + 1))
    is_whole = scan.survey.is_recorded[own].unfold(1, size, size // 2).all(3)
    is_whole &= scan.survey.is_valid[own].unfold(1, size, size // 2).float().mean(3) >= _LEAST_ECHO
    segments = scan.survey.signal[own].unfold(1, size, size // 2)[is_whole].cpu().to(torch.complex128)
    if len(segments) < _FEWEST_SEGMENTS:
        return None
    spectra = intensity_of(torch.fft.fft(segments * torch.hann_window(size), 2 * size))
    # Each segment counts by its own power only as far as speckle explains it, so that no reflector takes over.
    totals = spectra.sum(1, keepdim=True)
    power = (spectra / totals.clamp(min=float(totals.median()))).sum(0).numpy()
    if scan.signal == "rf":
        power = power[:size]
    else:  # centred on its mean around the circle
        centre = np.angle(power @ np.exp(1j * np.pi * np.arange(2 * size) / size)) / np.pi * size
        power = np.roll(power, size - round(centre))
    floor = np.quantile(power, _FLOOR_QUANTILE)
    if floor < _WITHIN_BAND * power.max() or scan.signal == "rf":
        power = (power - floor).clip(0)
    return power / power.max(), np.arange(len(power)) * scan.fs / (2 * size)


def depth_profile(scan: Scan) -> list[DepthBand]:
    """Even bands over the rows that have an echo, without those that have too little. The geometry must be known."""
    geometry, valid = scan.geometry, scan.survey.is_valid
    assert geometry.depth_step
    with_echo = valid.any(2).any(0).nonzero()[:, 0].tolist()
    if not with_echo:
        raise InputError("the scan holds no echo above its noise")
    first, stop = with_echo[0], with_echo[-1] + 1
    size = min(max(round(_SEGMENT_CELLS * scan.cell.depth), _SHORTEST_SEGMENT), stop - first)
    edges = np.linspace(first, stop, min((stop - first) // size, _BANDS) + 1).round().astype(int).tolist()
    snr = None if scan.survey.snr is None else pick_frames(scan.survey.snr, scan.shape[1:])

    bands = []
    for rows in map(slice, edges, edges[1:]):
        spectrum = (None, None) if scan.signal == "envelope" else _spectrum(scan, rows, size)
        weights = valid[:, rows].sum((0, 2)).cpu().numpy()
        if spectrum is None or not weights.any():
            continue
        row = float(np.average(np.arange(rows.start, rows.stop), weights=weights))
        samples, lines = scan.cell.at(np.array(row))
        spacing = geometry.line_spacing(row) or 0.0
        ratio = HIGHEST_SNR if snr is None else float(snr[:, rows][valid[:, rows]].nanmedian())
        cell = float(samples * geometry.depth_step), float(lines * spacing)
        depth = geometry.start_depth + row * geometry.depth_step
        bands.append(DepthBand(depth, cell, spacing, float(10 * np.log10(np.nan_to_num(ratio, nan=1))), *spectrum))
    bands = [band for band in bands if band.depth > 0]
    if not bands:
        raise InputError("the scan holds too little speckle to compare with a probe")
    return bands


def clearest(bands: list[DepthBand]) -> list[DepthBand]:
    """Those whose speckle is not much changed by noise."""
    least = min(_CLEAR_SNR, max(band.snr for band in bands) - _SNR_SPREAD)
    return [band for band in bands if band.snr >= least]
