"""Wavelet packets with the 8-tap Daubechies filter, and the path through them by fractal signature."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pywt
import torch
from torch import Tensor

from qusnet.arrays import Array, like
from qusnet.errors import InputError
from qusnet.texture.images import image_tensor

SUBBANDS = "ahvd"
"""PyWavelets' names: approximation, and horizontal, vertical and diagonal detail."""
MAX_LEVELS = 6
_TAPS = 8  # of db4


class Level(NamedTuple):
    paths: list[str]
    bands: Tensor
    """(paths, ..., rows, columns) coefficients."""


@lru_cache(maxsize=8)
def _filters(device: torch.device, dtype: torch.dtype) -> Tensor:
    """(taps, 2) low-pass and high-pass filters, reversed so that a product with samples convolves."""
    wavelet = pywt.Wavelet("db4")
    return torch.tensor(np.array([wavelet.dec_lo[::-1], wavelet.dec_hi[::-1]])).T.to(device, dtype)


def _split(values: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    """Low and high bands, as from `pywt.dwt` in periodization mode; an odd length first repeats its last sample."""
    length = values.shape[axis]
    period = length + length % 2
    border = _TAPS // 2 - 1
    wrapped = (torch.arange(period + 2 * border, device=values.device) - border) % period
    extended = values.index_select(axis, wrapped.clamp(max=length - 1))
    low, high = (extended.unfold(axis, _TAPS, 2) @ _filters(values.device, values.dtype)).unbind(-1)
    return low, high


def _next_level(level: Level) -> Level:
    down, across = level.bands.ndim - 2, level.bands.ndim - 1
    low, high = _split(level.bands, down)
    approximation, vertical = _split(low, across)
    horizontal, diagonal = _split(high, across)
    bands = torch.stack([approximation, horizontal, vertical, diagonal], 1).flatten(0, 1)
    return Level([path + letter for path in level.paths for letter in SUBBANDS], bands)


def packet_levels(images: Tensor, levels: int) -> list[Level]:
    """Every subband of each level, from the first."""
    tree = [Level([""], images[None])]
    for _ in range(levels):
        tree.append(_next_level(tree[-1]))
    return tree[1:]


def wavelet_packets(images: Array, levels: int = 3) -> dict[str, Array]:
    """Every subband down to `levels`, by its path, such as ``a``, ``ah`` or ``ahd``."""
    if not 1 <= levels <= MAX_LEVELS:
        raise InputError(f"wavelet packets have 1 to {MAX_LEVELS} levels, not {levels}")
    packets = {}
    for level in packet_levels(image_tensor(images), levels):
        for path, band in zip(level.paths, level.bands, strict=True):
            packets[path] = like(images, band)
    return packets


def fractal_path(signature: Callable[[str], float], levels: int = 3) -> list[str]:
    """The four subbands of each level, descending into the one whose `signature` (mean dimension) is highest."""
    path, visited = "", []
    for _ in range(levels):
        children = [path + letter for letter in SUBBANDS]
        visited += children
        path = max(children, key=signature)
    return visited
