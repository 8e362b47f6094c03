"""Fitting a probe's pulse and apertures to the speckle that it recorded.

A data sheet describes the transducer. The echoes also carry the excitation, the receive filter, and the tissue's
attenuation and backscatter, all of which shape the beam. Speckle shows their sum, though not where the focus lies.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import least_squares

from qusnet.scan.cell import narrowing
from qusnet.scan.depth_profile import DepthBand
from qusnet.scan.signal import intensity_of
from qusnet.simulate.beam import Beam
from qusnet.simulate.pulse import pulse_spectrum
from qusnet.simulate.sheet import Sheet

F_NUMBERS = ("transmit_f_number", "receive_f_number")
_RESOLVED_LINES = 1.2  # a cell of fewer lines cannot be told from one of this many
_F_NUMBER_LIMITS = (0.5, 20.0)
_CELL_SCATTER = 0.06  # of ln cell in a band
_F_NUMBER_SPREAD = 0.4  # of ln f-number about its starting value, which settles what the cell leaves open
_F_NUMBER_STEP = 0.03  # in ln, for derivatives: a beam's offsets come in whole steps
_MOST_STEPS = 6

_AMPLITUDE_SCATTER = 0.05  # of a spectrum's amplitude over its peak
_LEAST_AMPLITUDE = 0.15  # below it, what is left of the noise counts for more than the echoes
_MOST_WIDENING = 1.25  # of a band by one fit. Echoes are no wider than their transducer, or any probe would fit them
_NARROW_START = 0.5  # of the bandwidth
_PULSE = {
    # The lowest and highest value, and the spread about the starting one. Frequency's are over the sheet's own.
    "frequency": (0.4, 1.8, 0.3),
    "bandwidth": (0.08, 1.3, 0.3),
    "flatness": (1.5, 6.0, 1.5),
    "skew": (-0.5, 0.5, 0.2),
    "attenuation": (0.0, 4.0, 0.5),
}


def cell_ratios(sheet: Sheet, bands: Sequence[DepthBand]) -> NDArray:
    """(bands, 2): the measured cell over the probe's in the same noise, along depth and across the lines."""
    probe, ratios = sheet.probe, []
    for band in bands:
        grain, least = Beam(probe, band.depth).grain, _RESOLVED_LINES * band.line_spacing
        depth, across = (width * narrowing(band.snr) for width in grain)
        ratios.append((band.cell[0] / depth, max(band.cell[1], least) / max(across, least)))
    return np.array(ratios)


def _centroid(frequencies: NDArray, power: NDArray) -> float:
    return float(np.average(frequencies, weights=power**2))  # squared, so that the skirts count for little


class Spectra:
    """Compares the spectra of some bands with those of pulses that pass through the beams of a `sheet`."""

    def __init__(self, sheet: Sheet, bands: Sequence[DepthBand], is_rf: bool) -> None:
        self._bands, self._is_rf = bands, is_rf
        self._colours = []
        for band in bands:
            beam = Beam(sheet.probe, band.depth)
            of_pulse = intensity_of(pulse_spectrum(beam.probe, beam.frequencies, band.depth))
            self._colours.append((beam.frequencies.numpy(), (beam.speckle_power / of_pulse).log().numpy()))

    def of(self, sheet: Sheet) -> list[NDArray]:
        """The power at each band's frequencies, with a peak of 1. IQ has no carrier, so its centroid is matched."""
        probe, spectra = sheet.probe, []
        for band, colour in zip(self._bands, self._colours, strict=True):
            assert band.frequencies is not None and band.power is not None
            own = band.frequencies
            if not self._is_rf:
                own = np.linspace(0, 2 * probe.fc, 8 * len(own))
            pulse = intensity_of(pulse_spectrum(probe, torch.from_numpy(own), band.depth)).numpy()
            power = pulse * np.exp(np.interp(own, *colour))
            if not self._is_rf:
                carrier = _centroid(own, power) - _centroid(band.frequencies, band.power)
                power = np.interp(band.frequencies + carrier, own, power)
            spectra.append(power / power.max())
        return spectra

    def errors(self, sheet: Sheet) -> NDArray:
        """In amplitude, scaled so that each band counts as about ten independent values."""
        errors = []
        for band, power in zip(self._bands, self.of(sheet), strict=True):
            assert band.power is not None
            gain = power @ band.power / (power @ power)
            own, measured = np.sqrt(np.maximum([gain * power, band.power], _LEAST_AMPLITUDE**2))
            errors.append((own - measured) / _AMPLITUDE_SCATTER * np.sqrt(10 / np.count_nonzero(band.power > 0.1)))
        return np.concatenate(errors)


def with_pulse_fitted(sheet: Sheet, bands: Sequence[DepthBand], is_rf: bool) -> Sheet:
    """RF shows the whole spectrum and how it sinks with depth. IQ shows only its width and shape."""
    names = list(_PULSE) if is_rf else ["bandwidth", "flatness"]
    units = np.array([sheet.frequency if name == "frequency" else 1.0 for name in names])
    lowest, highest, spread = np.array([_PULSE[name] for name in names]).T
    highest[names.index("bandwidth")] = min(_PULSE["bandwidth"][1], _MOST_WIDENING * sheet.bandwidth)
    start = (np.array([getattr(sheet, name) for name in names]) / units).clip(lowest, highest)
    spectra = Spectra(sheet, bands, is_rf)

    def with_values(values: NDArray) -> Sheet:
        return replace(sheet, **dict(zip(names, (values * units).tolist(), strict=True)))

    def errors(values: NDArray) -> NDArray:
        return np.concatenate([spectra.errors(with_values(values)), (values - start) / spread])

    # Attenuation leaves only the lower edge of a wide band, which looks much like a narrow one. So both are tried.
    narrow = np.where(np.array(names) == "bandwidth", _NARROW_START * start, start).clip(lowest, highest)
    fits = [
        least_squares(errors, each, bounds=(lowest, highest), x_scale=spread, ftol=1e-3) for each in (start, narrow)
    ]
    return with_values(min(fits, key=lambda fit: fit.cost).x)


def with_bandwidth_of_cell(sheet: Sheet, bands: Sequence[DepthBand]) -> Sheet:
    """For an envelope, which has no spectrum."""
    lowest, highest, _ = _PULSE["bandwidth"]
    return replace(
        sheet, bandwidth=float(np.clip(sheet.bandwidth / np.median(cell_ratios(sheet, bands)[:, 0]), lowest, highest))
    )


def with_apertures_fitted(sheet: Sheet, bands: Sequence[DepthBand], names: Sequence[str]) -> Sheet:
    """Those of `F_NUMBERS`, from the cell's width by depth. They then stand for any apodisation too."""
    if sheet.transmit == "plane":
        names = [name for name in names if name != "transmit_f_number"]
    if not names:
        return sheet
    stated = dict(zip(F_NUMBERS, sheet.f_numbers, strict=True))
    start = np.array([stated[name] for name in names]).clip(*_F_NUMBER_LIMITS)

    def with_values(changes: NDArray) -> Sheet:
        values = (start * np.exp(changes - 1)).clip(*_F_NUMBER_LIMITS)
        return replace(sheet, **dict(zip(names, values.tolist(), strict=True)))

    def errors(changes: NDArray) -> NDArray:
        across = np.log(cell_ratios(with_values(changes), bands)[:, 1])
        return np.concatenate([across / _CELL_SCATTER, (changes - 1) / _F_NUMBER_SPREAD])

    # Changes count from 1, since the solver's steps for derivatives are relative.
    options = {"diff_step": _F_NUMBER_STEP, "max_nfev": _MOST_STEPS, "xtol": 0.01, "loss": "soft_l1"}
    return with_values(least_squares(errors, np.ones(len(names)), **options).x)
