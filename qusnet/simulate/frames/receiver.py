"""What lies between echoes and a recorded frame: reverberation, noise, uneven gain, the converter, and made-up lines.

Levels are in dB over tissue of unit brightness.
"""

import math
import random
from typing import NamedTuple

import torch
from torch import Tensor

from qusnet.scan.signal import amplitude_of, intensity_of
from qusnet.simulate.frames.beams import Beams
from qusnet.simulate.frames.rig import Rig
from qusnet.simulate.random import Streams, log_uniform

_ABSENT = 140.0  # dB, beyond what single precision holds
_NOISE_LEVELS = (-55, -10)  # in mid-frame
_DECIBELS_PER_NEPER = 20 / math.log(10)
_DEAD_LINE_GAIN = 0.01


class Receiver[Value: (float, Tensor)](NamedTuple):
    clutter: Value
    """The level of a delayed copy of the frame, as multiple reflections in the body wall give."""
    clutter_delay: Value
    """In rows."""
    noise: Value
    noise_rise: Value
    """Over the frame's depth, as gain control makes up for attenuation."""
    noise_centre: Value
    """In cycles per row."""
    noise_band: Value
    """The deviation of its amplitude spectrum in cycles per row, which the receive filter sets."""
    noise_across: Value
    """The same in cycles per line. It is low where lines are formed from the same samples, as after a plane wave."""

    slope_down: Value
    slope_across: Value
    step: Value
    """Gain control follows its slope in steps of this size."""
    step_rows: Value
    step_phase: Value
    seam: Value
    """The change in gain from one focal zone to the next."""
    stripes: Value
    """The rms of each line's own gain."""
    ends: Value
    """The power of the cut-off apertures' loss that is left: 1 as it is, and 0 once it has been corrected."""

    full_scale: Value
    rounding: Value
    """The converter's step."""
    is_interpolated: Value
    """1 if every other line is the mean of its neighbours."""
    dead_share: Value


class Recording(NamedTuple):
    """(batch, rows, lines): the complex `signal`, and the mean power of all in it that is not an echo of its own place.

    That `disturbance` is before the receiver's gain. So are the `received` signal and the (batch, rows, 1)
    `noise_rms` within it. `is_dead` is (batch, 1, lines).
    """

    signal: Tensor
    disturbance: Tensor
    is_dead: Tensor
    received: Tensor
    noise_rms: Tensor


def random_receiver(draw: random.Random, rig: Rig[float], rows: int) -> Receiver[float]:
    def sometimes(chance: float, low: float, high: float, otherwise: float = 0.0) -> float:
        return draw.uniform(low, high) if draw.random() < chance else otherwise

    attenuation = rig.loss * rig.carrier * rig.row_step * rows * _DECIBELS_PER_NEPER
    cycles_per_row = 2 * rig.row_step  # for each unit of frequency
    return Receiver(
        clutter=sometimes(0.15, -38, -20, -_ABSENT),
        clutter_delay=draw.uniform(0.1, 0.6) * rows,
        noise=draw.uniform(*_NOISE_LEVELS),
        noise_rise=attenuation + sometimes(0.3, -10, 20),
        noise_centre=(1 - rig.carrier) * cycles_per_row,
        noise_band=rig.bandwidth * cycles_per_row * log_uniform(draw, 0.5, 4),
        noise_across=sometimes(0.25, 0.15, 0.4, otherwise=100),
        slope_down=draw.gauss(0, 4),
        slope_across=draw.gauss(0, 2),
        step=sometimes(0.15, -5, 5),
        step_rows=log_uniform(draw, 20, 120),
        step_phase=draw.random(),
        seam=draw.gauss(0, 2),
        stripes=sometimes(0.3, 0, 0.8),
        ends=draw.uniform(-0.2, 0.3) if draw.random() < 0.6 else draw.uniform(0.3, 2),
        full_scale=sometimes(0.06, 14, 30, _ABSENT),
        rounding=sometimes(0.15, -35, -14, -_ABSENT),
        is_interpolated=draw.random() < 0.02,
        dead_share=sometimes(0.06, 0, 0.08),
    )


def _unit_noise(streams: Streams, receiver: Receiver[Tensor], rows: int, lines: int) -> Tensor:
    down = torch.fft.fftfreq(rows, device=streams.device)[:, None] - receiver.noise_centre
    across = torch.fft.fftfreq(lines, device=streams.device)
    response = (-0.5 * (down / receiver.noise_band).square()).exp()
    response = response * (-0.5 * (across / receiver.noise_across).square()).exp()
    response = response * (2 * response.square().sum((1, 2), keepdim=True)).rsqrt()
    return torch.fft.ifft2(streams.complex_normal((rows, lines)) * response, norm="forward")


def _gain(receiver: Receiver[Tensor], beams: Beams, stripes: Tensor) -> Tensor:
    """(batch, rows, lines) in dB."""
    _, rows, lines = beams.power.shape
    row = torch.arange(rows, device=stripes.device)[:, None]
    across = torch.linspace(-0.5, 0.5, lines, device=stripes.device)
    saw = 0.5 - (row / receiver.step_rows + receiver.step_phase).frac()
    by_row = receiver.slope_down * (row / rows - 0.5) + receiver.step * saw + receiver.seam * beams.zone
    by_line = receiver.slope_across * across + receiver.stripes * stripes
    return by_row + by_line + (receiver.ends - 1) * 10 * beams.power.log10()


def record(streams: Streams, echoes: Tensor, receiver: Receiver[Tensor], beams: Beams) -> Recording:
    """From (batch, rows, lines) echoes at baseband."""
    _, rows, lines = echoes.shape
    row = torch.arange(rows, device=streams.device)[:, None]
    earlier = ((row - receiver.clutter_delay.long()) % rows).expand_as(echoes)
    clutter = echoes.gather(1, earlier) * amplitude_of(receiver.clutter)
    noise_rms = amplitude_of(receiver.noise + receiver.noise_rise * (row / rows - 0.5))

    for_death, for_stripes = streams.uniform(shape=(2, 1, lines)).unbind(1)
    is_dead = for_death < receiver.dead_share
    received = (echoes + clutter) * torch.where(is_dead, _DEAD_LINE_GAIN, 1)
    received = received + _unit_noise(streams, receiver, rows, lines) * noise_rms
    gain = amplitude_of(_gain(receiver, beams, stripes=(for_stripes - 0.5) * math.sqrt(12)))

    step, full_scale = amplitude_of(receiver.rounding)[..., None], amplitude_of(receiver.full_scale)[..., None]
    parts = torch.view_as_real(received * gain).clamp(-full_scale, full_scale)
    signal = torch.view_as_complex((parts / step).round_() * step)
    is_made_up = (torch.arange(lines, device=streams.device) % 2 * receiver.is_interpolated).bool()
    signal = torch.where(is_made_up, (signal.roll(1, 2) + signal.roll(-1, 2)) / 2, signal)

    clutter_power = intensity_of(clutter).mean((1, 2), keepdim=True)
    rounding_power = (step[..., 0] / gain).square() / 6
    return Recording(signal, noise_rms.square() + clutter_power + rounding_power, is_dead, received, noise_rms)
