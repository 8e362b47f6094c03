"""What scans a frame: a random rig, or a twin of the user's probe."""

import math
import random
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from qusnet.scan.cell import narrowing
from qusnet.scan.grid import Grid
from qusnet.simulate.beam import FALL_OFF_POWER, Beam
from qusnet.simulate.frames.delivery import Delivery, random_delivery
from qusnet.simulate.frames.rig import FAR, PHASED_END_APERTURE, SHALLOWEST_TOP, Rig, random_rig
from qusnet.simulate.probe import Probe
from qusnet.simulate.pulse import attenuation_nepers
from qusnet.simulate.random import log_uniform
from qusnet.simulate.sheet import Sheet

# How far twins differ from their sheet, which is never exact, and from one patient to the next.
_BANDWIDTH_SPREAD, _F_NUMBER_SPREAD, _FOCUS_SPREAD = 0.08, 0.1, 0.04  # deviations of their logarithms
_UNSTATED_F_NUMBER_SPREAD = 0.3
_UNSTATED_FOCI = (0.6, 1.7)  # over the lens's
_ATTENUATIONS = (0.5, 1.5)  # over the sheet's
_NOISE_SPREAD = 3  # dB
_NOISE_BAND = 2.5  # of RF's white noise, resampling keeps this share for each row that a sample becomes
_OTHER_NOISE_CHANCE = 0.15  # of any level, since tissue is not as bright as a phantom
_ABERRATED_CHANCE, _WORST_ABERRATION = 0.25, 0.7  # radians
_END_CHANCE = 0.4  # that a frame reaches the array's ends
_FEWEST_LINES = 0.5  # per cell; any further apart, they are just as independent


class Scanner(NamedTuple):
    """`noise` is its level in dB over the tissue, or None for a random one."""

    rig: Rig[float]
    delivery: Delivery[float]
    noise: float | None = None


def _varied(sheet: Sheet, draw: random.Random) -> Probe:
    def about(value: float, spread: float) -> float:
        return value * math.exp(draw.gauss(0, spread))

    stated = (sheet.transmit_f_number, sheet.receive_f_number)
    transmit, receive = (
        about(value, _F_NUMBER_SPREAD if own else _UNSTATED_F_NUMBER_SPREAD)
        for value, own in zip(sheet.f_numbers, stated, strict=True)
    )
    shift = about(1, _FOCUS_SPREAD)
    foci = tuple(shift * focus for focus in sheet.foci)
    if sheet.transmit == "focused" and not foci:
        foci = (sheet.lens_focus * log_uniform(draw, *_UNSTATED_FOCI),)
    return replace(
        sheet,
        bandwidth=about(sheet.bandwidth, _BANDWIDTH_SPREAD),
        transmit_f_number=transmit,
        receive_f_number=receive,
        foci=foci,
        attenuation=sheet.attenuation * draw.uniform(*_ATTENUATIONS),
    ).probe


def _with_directivity(probe: Probe, taper: float, f_number: float) -> float:
    """A rig's elements radiate evenly, so what they lose at an aperture's edge is added to its taper."""
    angle = math.atan(0.5 / f_number)
    kept = math.cos(angle) ** FALL_OFF_POWER * np.sinc((probe.element_width or 0) / probe.wavelength * math.sin(angle))
    return 1 - (1 - taper) * max(float(kept), 0)


def _rig_of(beam: Beam, draw: random.Random, rows: int, row_step: float, spacing: float) -> Rig[float]:
    """For a frame whose middle is at the beam's depth. Arguments are in metres."""
    probe, middle, wavelength = beam.probe, beam.depth, beam.probe.wavelength
    foci = sorted(probe.foci or (probe.focus,))
    first_focus, zones = foci[0] / wavelength, float(len(foci))
    zone_height = (foci[-1] - foci[0]) / (zones - 1) / wavelength if foci[-1] > foci[0] else FAR
    if probe.transmit == "plane":
        first_focus = FAR
    elif probe.transmit == "synthetic":
        first_focus, zone_height, zones = 1.0, 0.01, FAR

    focus = probe.transmit_focus(middle)
    transmit_f_number = max(probe.focus / probe.transmit_aperture, focus / probe.array_width)
    receive_f_number = 1 / FAR if probe.receive_focus else probe.focus / probe.receive_aperture
    widest_receive = min(probe.receive_aperture if probe.receive_focus else probe.widest_receive, probe.array_width)
    seen_f_number = max(receive_f_number, middle / widest_receive)
    curvature = 1 - middle / (probe.apex + middle)
    reaches_ends = probe.array != "phased" and draw.random() < _END_CHANCE
    return Rig(
        bandwidth=probe.bandwidth,
        flatness=probe.flatness,
        skew=probe.skew,
        chirp=probe.chirp,
        tail=probe.tail,
        loss=float(attenuation_nepers(probe, wavelength, probe.fc)),
        carrier=float(beam.frequencies @ beam.power / beam.power.sum()) / probe.fc,
        first_focus=first_focus,
        zone_height=zone_height,
        zones=zones,
        transmit_f_number=transmit_f_number,
        transmit_taper=_with_directivity(probe, probe.transmit_taper, transmit_f_number),
        receive_f_number=receive_f_number,
        widest_receive=widest_receive / wavelength,
        receive_taper=_with_directivity(probe, probe.receive_taper, seen_f_number),
        receive_focus=(probe.receive_focus or 0) / wavelength,
        overhang=0.0 if reaches_ends else FAR,
        end_aperture=PHASED_END_APERTURE if probe.array == "phased" else 1.0,
        aberration=draw.uniform(0, _WORST_ABERRATION) if draw.random() < _ABERRATED_CHANCE else 0.0,
        screen_period=focus / transmit_f_number / wavelength,
        screen_phase=draw.uniform(0, 2 * math.pi),
        height=probe.height / wavelength,
        elevation_focus=probe.elevation_focus / wavelength,
        sharpest=(middle if probe.transmit == "plane" else focus) / wavelength,
        top=(middle - rows * row_step / 2) / wavelength,
        row_step=row_step / wavelength,
        pitch=spacing * curvature / wavelength,
        angle_step=spacing * (1 - curvature) / middle,
    )


def _snr_at(sheet: Sheet, depth: float, draw: random.Random) -> float | None:
    if not sheet.snr or draw.random() < _OTHER_NOISE_CHANCE:
        return None
    measured = np.interp(depth, np.linspace(*sheet.depth_range, len(sheet.snr)), sheet.snr)
    return draw.gauss(float(measured), _NOISE_SPREAD)


def _twin(sheet: Sheet, draw: random.Random, grid: Grid, rows: int, coarsest_lines: float) -> Scanner:
    """Noise makes a scan's cell look smaller than it is, so its frames reach a network sampled more finely."""
    probe, (first, last) = _varied(sheet, draw), sheet.depth_range
    delivery, (samples, lines) = random_delivery(draw, grid, None if sheet.line_spacing else coarsest_lines)
    wanted = draw.uniform(first, last)
    snr = _snr_at(sheet, wanted, draw)
    shrunk = 1.0 if snr is None else narrowing(snr)

    row_step = Beam(probe, wanted).grain.depth * shrunk / samples
    half_height = rows * row_step / 2
    inset = min(half_height, (last - first) / 2) / 2  # a frame may overhang a little, so that the ends are seen enough
    middle = max(min(wanted, last - inset), first + inset, SHALLOWEST_TOP * probe.wavelength + half_height)
    beam = Beam(probe, middle)
    spacing = beam.grain.across * shrunk / lines
    if sheet.line_spacing:  # lines that are further apart than the grid's stay as they are
        spacing = min(max(spacing, sheet.probe.line_spacing(middle)), beam.grain.across / _FEWEST_LINES)
        told = min(beam.grain.across * shrunk / spacing, delivery.measured_lines)
        delivery = delivery._replace(measured_lines=max(told, 1.0))
    noise_kept = min(_NOISE_BAND * probe.depth_step / row_step, 1)
    noise = None if snr is None else 10 * math.log10(noise_kept) - snr
    if noise is not None:
        delivery = delivery._replace(least_snr=-1.0, noise_kept=noise_kept)
    return Scanner(_rig_of(beam, draw, rows, row_step, spacing), delivery, noise)


def scanner_for(sheet: Sheet | None, draw: random.Random, grid: Grid, rows: int, coarsest_lines: float) -> Scanner:
    """For a frame of that many rows on the `grid`: a twin of the sheet's probe, or without one any scanner."""
    if sheet:
        return _twin(sheet, draw, grid, rows, coarsest_lines)
    delivery, cell = random_delivery(draw, grid, coarsest_lines)
    return Scanner(random_rig(draw, rows, cell), delivery)
