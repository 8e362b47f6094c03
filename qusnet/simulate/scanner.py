"""What lies between diffuse echoes and recorded RF: a coherent part, uneven gain, noise and clipping.

Echoes are (batch, depth, lines) analytic signals of about unit mean intensity.
"""

import math

import torch
from torch import Tensor

from qusnet.simulate.random import PER_FRAME, Streams

_SIGMA = math.sqrt(0.5)  # of the real or the imaginary part of echoes with unit mean intensity
_STEP_DECIBELS = (3, 30)
_STEP_SOFTNESS = (0.04, 0.3)  # the scale of its sigmoid, in half frames


def add_coherent(echoes: Tensor, streams: Streams, k: Tensor) -> Tensor:
    """Add the echo of regularly spaced scatterers: a tone at the spectral centroid, of k times the diffuse sigma.

    Where the echoes are brighter than unit intensity, multiply `k` by their brightness.
    """
    lag_one = (echoes[:, 1:] * echoes[:, :-1].conj()).sum((1, 2))
    radians_per_sample = lag_one.angle()[:, None, None]
    samples = torch.arange(echoes.shape[1], device=echoes.device)[:, None]
    phase = radians_per_sample * samples + streams.uniform(0, 2 * math.pi, PER_FRAME)  # (batch, depth, 1)
    return echoes + torch.polar(torch.ones_like(phase), phase) * (k * _SIGMA)


def record(echoes: Tensor, streams: Streams, snr: Tensor | float | None, clip: Tensor | float | None = None) -> Tensor:
    """RF from echoes of unit mean intensity: white noise `snr` dB down, then clipping at `clip` times their rms."""
    rf = echoes.real
    if snr is not None:
        noise_rms = _SIGMA * 10 ** (-snr / 20)
        rf = rf + streams.normal(tuple(rf.shape[1:])) * noise_rms
    limit = torch.as_tensor(math.inf if clip is None else clip, device=rf.device) * _SIGMA
    return rf.clamp(-limit, limit)


def ramps(streams: Streams, shape: tuple[int, ...], decibels: float) -> Tensor:
    """(batch, depth, lines) gain that slopes by `decibels` rms over the depth, and by a third of that across."""
    depth, lines = shape[-2:]
    down = torch.linspace(-0.5, 0.5, depth, device=streams.device)[:, None]
    across = torch.linspace(-0.5, 0.5, lines, device=streams.device)
    slope_down = streams.normal(PER_FRAME)
    slope_across = streams.normal(PER_FRAME)
    plane = slope_down * down + slope_across * across / 3
    return 10 ** (plane * (decibels / 20))


def edges(streams: Streams, shape: tuple[int, ...], chance: float) -> Tensor:
    """(batch, depth, lines) gain that, with the given chance, steps down at any place and angle, softly or sharply."""
    depth, lines = shape[-2:]
    down = torch.linspace(-1, 1, depth, device=streams.device)[:, None]
    across = torch.linspace(-1, 1, lines, device=streams.device)
    angle = streams.uniform(0, 2 * math.pi, PER_FRAME)
    shift = streams.uniform(-1, 1, PER_FRAME)
    beyond_edge = down * angle.cos() + across * angle.sin() + shift

    step = streams.log_uniform(*_STEP_DECIBELS, PER_FRAME)
    has_step = streams.chance(chance, PER_FRAME)
    decibels = step * has_step
    softness = streams.uniform(*_STEP_SOFTNESS, PER_FRAME)
    return 10 ** (-decibels / 20 * (beyond_edge / softness).sigmoid())
