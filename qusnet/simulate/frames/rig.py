"""A rig: an array, its pulse and beamformer, and the part of its image that a frame shows."""

import math
import random
from typing import NamedTuple

from torch import Tensor

from qusnet.simulate.random import log_uniform

FAR = 1e5
"""A length that stands for infinity."""
_WIDTH_OVER_DEVIATION = math.sqrt(math.log(2)) / math.pi  # a cell's width, times the deviation of its power spectrum

# What `random_rig` varies, and so what the shipped models have seen.
_TRANSMITS = {"one focus": 0.4, "fixed both ways": 0.22, "zones": 0.16, "plane wave": 0.16, "synthetic": 0.06}
_ARRAYS = {"linear": 0.68, "curved": 0.24, "phased": 0.08}
_BANDWIDTHS = (0.3, 0.9)
_FOCI = (60, 300)
_MIDDLE_OVER_FOCUS = (0.4, 2.0)
SHALLOWEST_TOP = 15
_FIXED_FOCUS_REACH = 9  # times the f-number squared; beyond it such a beam is wider than the kernels
_TRANSMIT_F_NUMBERS, _RECEIVE_F_NUMBERS = (1.5, 4.5), (1.0, 3.5)
_ELEVATION_F_NUMBERS = (3, 7)
_ZONE_HEIGHTS = (0.2, 0.6)  # over the middle focus
_RADII = (60, 250)
PHASED_END_APERTURE = 0.7  # the cosine of the widest steering
_LOSS_PER_UNIT = 2 * 0.154 * math.log(10) / 20  # nepers per wavelength of depth at 1 dB/cm/MHz, there and back
_LOWEST_CARRIER = 0.65  # attenuation is held to what leaves this much of the centre frequency in mid-frame
_REAL_OVER_GAUSSIAN = 0.88  # the median of a lateral cell over that of Gaussian beams
_HANN_NARROWING = 0.37  # of an aperture's deviation


class Rig[Value: (float, Tensor)](NamedTuple):
    """The pulse's fields and the tapers mean what they do in a `Probe`."""

    bandwidth: Value
    flatness: Value
    skew: Value
    chirp: Value
    tail: Value
    loss: Value
    """Nepers per wavelength of depth, there and back, at the centre frequency."""
    carrier: Value
    """The frequency that the frame is demodulated at."""

    first_focus: Value
    """`FAR` for a plane wave."""
    zone_height: Value
    """Between transmit foci. If it is tiny, transmission is in focus everywhere, as by a synthetic aperture."""
    zones: Value
    transmit_f_number: Value
    transmit_taper: Value
    receive_f_number: Value
    widest_receive: Value
    """The aperture stops growing at this width."""
    receive_taper: Value
    receive_focus: Value
    """0 for dynamic focusing."""
    overhang: Value
    """How far the array reaches beyond the outermost lines. Any more of their apertures is cut off."""
    end_aperture: Value
    """The share of its width that steering leaves to the aperture of an outermost line."""
    aberration: Value
    """The rms phase error at the centre frequency, in radians, of a screen of two waves across the aperture."""
    screen_period: Value
    screen_phase: Value
    height: Value
    """Of the elements. 0 confines the scatterers to the image plane."""
    elevation_focus: Value

    sharpest: Value
    """The depth of the transmit focus nearest the frame, or its middle if there is none."""
    top: Value
    """The depth of the first row."""
    row_step: Value
    pitch: Value
    """Between lines at the probe's face; 0 for a phased array."""
    angle_step: Value
    """Between lines, in radians; 0 for a linear array."""


def _choice(draw: random.Random, shares: dict[str, float]) -> str:
    return draw.choices(list(shares), list(shares.values()))[0]


def _taper(draw: random.Random) -> float:
    return draw.choice([0.0, draw.random(), 1.0])


def _band_variance(bandwidth: float, flatness: float) -> float:
    """Of the pulse's power spectrum, 4^-(|d|^flatness), where d is -1 and 1 at the band's edges."""
    in_half_bands = math.log(4) ** (-2 / flatness) * math.gamma(3 / flatness) / math.gamma(1 / flatness)
    return in_half_bands * (bandwidth / 2) ** 2


def _lateral_cell(rig: Rig[float], depth: float, focus: float, curvature: float) -> float:
    """About, from Gaussian beams of the apertures' deviations, whose two-way field is exp(-spread x^2).

    `curvature` is the share of a linear array's wavefront curvature that the lines see.
    """
    receive_width = min(depth / rig.receive_f_number, rig.widest_receive)
    apertures = (
        (focus / rig.transmit_f_number, rig.transmit_taper, focus),
        (receive_width, rig.receive_taper, rig.receive_focus or depth),
    )
    phase_per_area = math.pi * rig.carrier / depth
    spread = 2j * phase_per_area * curvature
    for width, taper, own_focus in apertures:
        variance = (width * (1 - _HANN_NARROWING * taper)) ** 2 / 12
        pupil = 1 / (2 * variance) + 1j * phase_per_area * (1 - depth / own_focus)
        spread += phase_per_area**2 / pupil
    spectrum_deviation = 1 / (2 * math.pi * math.sqrt((1 / spread).real))
    return _REAL_OVER_GAUSSIAN * _WIDTH_OVER_DEVIATION / spectrum_deviation


def random_rig(draw: random.Random, rows: int, cell: tuple[float, float]) -> Rig[float]:
    """A plausible one, whose frames of that many rows have about `cell` samples per resolution cell in their middle."""
    bandwidth = draw.uniform(*_BANDWIDTHS)
    flatness = draw.choice([2.0, draw.uniform(1.7, 3.5)])
    band_variance = _band_variance(bandwidth, flatness)
    axial_cell = _WIDTH_OVER_DEVIATION / math.sqrt(band_variance) / 2  # a period is half a wavelength deep
    row_step = axial_cell / cell[0]

    focus = log_uniform(draw, *_FOCI)
    half_height = rows * row_step / 2
    transmit = _choice(draw, _TRANSMITS)
    transmit_f_number = log_uniform(draw, *_TRANSMIT_F_NUMBERS)
    middle = focus * log_uniform(draw, *_MIDDLE_OVER_FOCUS)
    if transmit == "fixed both ways":
        reach = _FIXED_FOCUS_REACH * transmit_f_number**2
        middle = min(max(middle, focus - reach), focus + reach)
    middle = max(middle, SHALLOWEST_TOP + half_height)
    attenuation = draw.uniform(0.2, 1) if draw.random() < 0.8 else 0.0  # dB/cm/MHz
    loss = min(attenuation * _LOSS_PER_UNIT, (1 - _LOWEST_CARRIER) / (2 * middle * band_variance))

    first_focus, zone_height, zones, middle_focus = focus, FAR, 1.0, focus
    if transmit == "zones":
        zone_height, zones = focus * draw.uniform(*_ZONE_HEIGHTS), 3.0
        first_focus = focus - zone_height
        middle_focus = focus + zone_height * min(max(round((middle - focus) / zone_height), -1), 1)
    elif transmit == "plane wave":
        first_focus = middle_focus = FAR
    elif transmit == "synthetic":
        first_focus, zone_height, zones, middle_focus = 1.0, 0.01, FAR, middle

    transmit_taper = _taper(draw)
    receive_f_number = log_uniform(draw, *_RECEIVE_F_NUMBERS)
    widest_receive = focus / receive_f_number * log_uniform(draw, 0.6, 2.5)
    is_fixed = transmit == "fixed both ways"
    if is_fixed:
        receive_f_number = 1 / FAR
        widest_receive = focus / transmit_f_number * draw.choice([1.0, log_uniform(draw, 0.6, 1.7)])

    array = "linear" if transmit == "plane wave" else _choice(draw, _ARRAYS)
    radius = {"linear": math.inf, "curved": log_uniform(draw, *_RADII), "phased": 0.0}[array]
    curvature = 1 - middle / (radius + middle)
    is_cut_off = array != "phased" and draw.random() < 0.75
    is_shaped = draw.random() < 0.6
    rig = Rig(
        bandwidth=bandwidth,
        flatness=flatness,
        skew=is_shaped * draw.uniform(-0.3, 0.3),
        chirp=is_shaped * draw.gauss(0, 0.4),
        tail=is_shaped * draw.gauss(0, 0.2),
        loss=loss,
        carrier=1 - 2 * loss * middle * band_variance,
        first_focus=first_focus,
        zone_height=zone_height,
        zones=zones,
        transmit_f_number=transmit_f_number,
        transmit_taper=transmit_taper,
        receive_f_number=receive_f_number,
        widest_receive=widest_receive,
        receive_taper=draw.choice([transmit_taper, _taper(draw)]),
        receive_focus=focus if is_fixed else 0.0,
        overhang=draw.choice([0.0, draw.uniform(0, 5)]) if is_cut_off else FAR,
        end_aperture=PHASED_END_APERTURE if array == "phased" else 1.0,
        aberration=draw.uniform(0, 0.7) if draw.random() < 0.25 else 0.0,
        screen_period=focus / transmit_f_number / draw.uniform(0.7, 1.6),
        screen_phase=draw.uniform(0, 2 * math.pi),
        height=focus / log_uniform(draw, *_ELEVATION_F_NUMBERS) if draw.random() < 0.7 else 0.0,
        elevation_focus=focus * log_uniform(draw, 0.7, 1.3),
        sharpest=middle if middle_focus == FAR else middle_focus,
        top=middle - half_height,
        row_step=row_step,
        pitch=0.0,
        angle_step=0.0,
    )
    spacing = _lateral_cell(rig, middle, middle_focus, curvature) / cell[1]
    return rig._replace(pitch=spacing * curvature, angle_step=spacing * (1 - curvature) / middle)
