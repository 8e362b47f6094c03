"""Wavelet packets with the 8-tap Daubechies filter, and the path through them by fractal signature."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
import pywt
import torch
from torch import Tensor

from qusnet.arrays import Array, like
from qusnet.errors import InputError
from qusnet.texture.fractal import image_tensor

SUBBANDS = "ahvd"
"""PyWavelets' names: approximation, and horizontal, vertical and diagonal detail."""


@lru_cache(maxsize=8)
def _filters(device: torch.device, dtype: torch.dtype) -> Tensor:
    wavelet = pywt.Wavelet("db4")
    return torch.tensor(np.array([wavelet.dec_lo[::-1], wavelet.dec_hi[::-1]])).T.to(device, dtype)


def _split(values: Tensor, axis: int) -> tuple[Tensor, ...]:
    """`pywt.dwt` in periodization mode, on any device; an odd length first repeats its last sample."""
    length = values.shape[axis]
    even = length + length % 2
    index = ((torch.arange(even + 6, device=values.device) - 3) % even).clamp(max=length - 1)
    return (values.index_select(axis, index).unfold(axis, 8, 2) @ _filters(values.device, values.dtype)).unbind(-1)


def packet_levels(images: Tensor, levels: int) -> list[tuple[list[str], Tensor]]:
    """For each level, the subbands' names and their (subbands, ..., rows, columns) coefficients."""
    names, bands, out = [""], images[None], []
    for _ in range(levels):
        (a, v), (h, d) = (_split(half, bands.ndim - 1) for half in _split(bands, bands.ndim - 2))
        names = [name + letter for name in names for letter in SUBBANDS]
        bands = torch.stack([a, h, v, d], 1).flatten(0, 1)
        out.append((names, bands))
    return out


def wavelet_packets(images: Array, levels: int = 3) -> dict[str, Array]:
    """Every subband down to `levels`, by its path, such as ``a``, ``ah`` or ``ahd``."""
    if not 1 <= levels <= 6:
        raise InputError(f"wavelet packets have 1 to 6 levels, not {levels}")
    return {
        name: like(images, band)
        for level in packet_levels(image_tensor(images), levels)
        for name, band in zip(*level, strict=True)
    }


def fractal_path(signature: Callable[[str], float], levels: int = 3) -> list[str]:
    """The four subbands of each level, descending into the one whose `signature` (mean dimension) is highest."""
    path, visited = "", []
    for _ in range(levels):
        visited += [path + letter for letter in SUBBANDS]
        path = max(visited[-4:], key=signature)
    return visited
