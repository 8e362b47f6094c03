"""Circular harmonic wavelets, whose magnitudes turn with the image."""

from collections.abc import Iterator
from functools import lru_cache

import torch
from torch import Tensor

from qusnet.arrays import Array, like
from qusnet.errors import InputError
from qusnet.stats.windows import mirror
from qusnet.texture.images import image_tensor

MAX_ORDER = 16
MAX_SCALES = 12


def radial_profile(rho: Tensor) -> Tensor:
    """For rho in radians per pixel. Over J scales the squares sum to 1 between pi / 2^J and pi / 2."""
    in_band = (rho > torch.pi / 4) & (rho <= torch.pi)
    octaves_from_peak = (2 * rho / torch.pi).log2()
    return torch.where(in_band, (torch.pi / 2 * octaves_from_peak).cos(), 0)


@lru_cache(maxsize=2)
def _filters(shape: tuple[int, int], scales: int, device: torch.device, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """(scales, depth, lines) radial profiles, and (depth, lines) exp(i phi), for frequencies rho exp(i phi)."""
    down, across = (2 * torch.pi * torch.fft.fftfreq(size, device=device, dtype=dtype) for size in shape)
    frequency = torch.complex(*torch.broadcast_tensors(across, down[:, None]))
    rho = frequency.abs()
    return torch.stack([radial_profile(rho * 2**scale) for scale in range(scales)]), frequency.sgn()


def check_bands(order: int, scales: int) -> None:
    if not (0 <= order <= MAX_ORDER and 1 <= scales <= MAX_SCALES):
        raise InputError(
            f"circular harmonics have an order from 0 to {MAX_ORDER} and 1 to {MAX_SCALES} scales, "
            f"not {order} and {scales}"
        )


def _within_mirrored(span: slice, size: int) -> slice:
    """Where a span of an axis lies, once mirroring has doubled the axis."""
    start, stop, _ = span.indices(size)
    border = (size + 1) // 2
    return slice(start + border, stop + border)


def harmonic_bands(images: Tensor, order: int, scales: int, box: tuple[slice, slice]) -> Iterator[Tensor]:
    """Band magnitudes within `box`, for each order n and within it each scale j.

    A band is |ifft2(fft2(image) h(2^j rho) exp(i n phi))|, with h the `radial_profile`. The transform sees whole
    images, mirrored to twice their size so that they repeat without a jump.
    """
    depth, lines = images.shape[-2:]
    unit = images.abs().amax((-2, -1), keepdim=True).clamp(min=torch.finfo(images.dtype).tiny)
    scaled = images / unit
    centred = scaled - scaled.mean((-2, -1), keepdim=True)
    spectrum = torch.fft.fft2(mirror(centred, (depth + 1, lines + 1)))  # (..., 2 depth, 2 lines)
    profiles, turn = _filters((2 * depth, 2 * lines), scales, images.device, images.dtype)
    rows, columns = _within_mirrored(box[0], depth), _within_mirrored(box[1], lines)
    for _ in range(order + 1):
        for profile in profiles:
            # One axis at a time, so that the second transform skips the columns outside the box.
            band = torch.fft.ifft(spectrum * profile, dim=-1)[..., columns]
            band = torch.fft.ifft(band, dim=-2)[..., rows, :]
            yield torch.hypot(band.real.contiguous(), band.imag.contiguous()) * unit
        spectrum = spectrum * turn


def circular_harmonics(images: Array, order: int = 2, scales: int = 8) -> Array:
    """(..., order + 1, scales, depth, lines) magnitudes. A band coarser than the image is zero."""
    check_bands(order, scales)
    bands = list(harmonic_bands(image_tensor(images), order, scales, box=(slice(None), slice(None))))
    return like(images, torch.stack(bands, -3).unflatten(-3, (order + 1, scales)))
