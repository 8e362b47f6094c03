"""Tissue whose density, brightness and coherent part follow separate shapes."""

import random
from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor

from qusnet.scan.signal import amplitude_of
from qusnet.simulate.frames.layouts import GRADIENT_SLOPE, paint, random_layout, shading_layout
from qusnet.simulate.frames.records import batched
from qusnet.simulate.random import Streams, log_uniform

# What the shipped models have seen. Layouts are shares of `shapes.KINDS`.
_ALPHA_LAYOUTS = {"blobs": 0.58, "fine_blobs": 0.07, "lesions": 0.12, "layers": 0.07, "gradient": 0.06, "uniform": 0.1}
_USUAL_LOG10_ALPHA = (-0.3, 1.3)  # the mapping paper's
_WIDE_LOG10_ALPHA = (-0.8, 1.8)
_BRIGHTNESS_LAYOUTS = {
    "blobs": 0.52,
    "fine_blobs": 0.08,
    "lesions": 0.1,
    "layers": 0.1,
    "gradient": 0.08,
    "uniform": 0.12,
}
_TIED_CHANCE = 0.12  # mostly, brightness says nothing about density; but in tissue the two often share their borders
_USUAL_CONTRAST_CHANCE, _USUAL_CONTRAST = 0.8, 12.0  # dB: the mapping paper's fourfold range of sigma
_OTHER_CONTRASTS = (0, 30)  # dB
_HIGHEST_K = 1.5
_SHADED_CHANCE, _STRONGEST_SHADING = 0.5, 3.0  # dB rms
_SHADING_SIZES = (8, 40)  # samples: deviations of the Gaussian that smooths it


class Tissue(NamedTuple):
    """(batch, rows, lines) maps. `brightness` is an amplitude, with a geometric mean of 1 in each frame.

    `shading` is the smooth gain that uneven attenuation and coupling lay over it.
    """

    log10_alpha: Tensor
    brightness: Tensor
    shading: Tensor
    k: Tensor


class _Levels[Value: (float, Tensor)](NamedTuple):
    """What a frame's layouts, which span 0 to 1, stand for."""

    lowest_log10_alpha: Value
    highest_log10_alpha: Value
    contrast: Value
    """Of brightness, in dB."""
    tie: Value
    """How much of alpha's layout is in that of brightness."""
    shading: Value
    """In dB rms."""
    k_outside: Value
    k_inside: Value
    """The coherent part changes only where brightness does."""


def _random_levels(draw: random.Random, wide: float, coherent: float) -> _Levels[float]:
    lowest, highest = _WIDE_LOG10_ALPHA if draw.random() < wide else _USUAL_LOG10_ALPHA
    k = draw.uniform(0, _HIGHEST_K) if draw.random() < coherent else 0.0
    return _Levels(
        lowest_log10_alpha=lowest,
        highest_log10_alpha=highest,
        contrast=_USUAL_CONTRAST if draw.random() < _USUAL_CONTRAST_CHANCE else draw.uniform(*_OTHER_CONTRASTS),
        tie=draw.gauss(0, 1) if draw.random() < _TIED_CHANCE else 0.0,
        shading=draw.uniform(0, _STRONGEST_SHADING) if draw.random() < _SHADED_CHANCE else 0.0,
        k_outside=k,
        k_inside=draw.choice([k, k, k * draw.random()]),
    )


def random_tissue(
    streams: Streams, draws: Sequence[random.Random], shape: tuple[int, int], wide: Sequence[float], coherent: float
) -> Tissue:
    """`wide` is each frame's chance that its alpha spans 0.15-60 and not 0.5-20, and `coherent` that it has any k."""
    layouts = [
        (
            random_layout(draw, shape, _ALPHA_LAYOUTS),
            random_layout(draw, shape, _BRIGHTNESS_LAYOUTS),
            shading_layout(log_uniform(draw, *_SHADING_SIZES)),
        )
        for draw in draws
    ]
    of_alpha, of_brightness, of_shading = paint(streams, layouts, shape).unbind(1)
    records = [_random_levels(draw, chance, coherent) for draw, chance in zip(draws, wide, strict=True)]
    levels: _Levels[Tensor] = batched(records, streams.device)

    decibels = (of_brightness + levels.tie * of_alpha) * levels.contrast
    return Tissue(
        log10_alpha=levels.lowest_log10_alpha.lerp(levels.highest_log10_alpha, of_alpha),
        brightness=amplitude_of(decibels - decibels.mean((1, 2), keepdim=True)),
        shading=amplitude_of((of_shading - 0.5) * (levels.shading / GRADIENT_SLOPE)),
        k=levels.k_outside.lerp(levels.k_inside, of_brightness),
    )
