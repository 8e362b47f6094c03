"""Circular harmonic wavelets, whose magnitudes turn with the image."""

from collections.abc import Iterator
from functools import lru_cache

import torch
from torch import Tensor

from qusnet.arrays import Array, like
from qusnet.errors import InputError
from qusnet.texture.fractal import image_tensor, mirror


def radial_profile(rho: Tensor) -> Tensor:
    """For rho in radians per pixel. Over J scales the squares sum to 1 between pi / 2^J and pi / 2."""
    return torch.where((rho > torch.pi / 4) & (rho <= torch.pi), (torch.pi / 2 * (2 * rho / torch.pi).log2()).cos(), 0)


@lru_cache(maxsize=2)
def _filters(shape: tuple[int, int], scales: int, device: torch.device, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """(scales, depth, lines) radial profiles, and exp(i phi)."""
    down, across = (2 * torch.pi * torch.fft.fftfreq(size, device=device, dtype=dtype) for size in shape)
    frequency = torch.complex(*torch.broadcast_tensors(across, down[:, None]))
    return torch.stack([radial_profile(frequency.abs() * 2**scale) for scale in range(scales)]), frequency.sgn()


def check_bands(order: int, scales: int) -> None:
    if not (0 <= order <= 16 and 1 <= scales <= 12):
        raise InputError(f"circular harmonics have an order from 0 to 16 and 1 to 12 scales, not {order} and {scales}")


def harmonic_bands(images: Tensor, order: int, scales: int, box: tuple[slice, slice]) -> Iterator[Tensor]:
    """Band magnitudes within `box`, for each order and within it each scale.

    The transform sees whole, mirrored images.
    """
    depth, lines = images.shape[-2:]
    unit = images.abs().amax((-2, -1), keepdim=True).clamp(min=torch.finfo(images.dtype).tiny)
    centred = images / unit - (images / unit).mean((-2, -1), keepdim=True)
    spectrum = torch.fft.fft2(mirror(centred, (depth + 1, lines + 1)))
    radial, turn = _filters((2 * depth, 2 * lines), scales, images.device, images.dtype)
    rows, columns = (
        slice(span.indices(size)[0] + (size + 1) // 2, span.indices(size)[1] + (size + 1) // 2)
        for span, size in zip(box, (depth, lines), strict=True)
    )
    for _ in range(order + 1):
        for profile in radial:
            band = torch.fft.ifft(torch.fft.ifft(spectrum * profile)[..., columns], dim=-2)[..., rows, :]
            yield torch.hypot(band.real.contiguous(), band.imag.contiguous()) * unit
        spectrum = spectrum * turn


def circular_harmonics(images: Array, order: int = 2, scales: int = 8) -> Array:
    """(..., order + 1, scales, depth, lines) magnitudes. A band coarser than the image is zero."""
    check_bands(order, scales)
    bands = list(harmonic_bands(image_tensor(images), order, scales, (slice(None), slice(None))))
    return like(images, torch.stack(bands, -3).unflatten(-3, (order + 1, scales)))
