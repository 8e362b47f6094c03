"""Local fractal dimension under the fractional Brownian model, and lacunarity."""

import math
from numbers import Integral

import torch
from torch import Tensor

from qusnet.arrays import Array, as_tensor, like
from qusnet.errors import InputError
from qusnet.stats.kernels.reference import mirrored
from qusnet.stats.patches import broadcast_mask
from qusnet.stats.windows import box_sum

MAX_WINDOW = 63
_PIXELS_AT_ONCE = 1 << 17  # stays in a CPU's cache; 512 times more on a GPU


def image_tensor(images: Array) -> Tensor:
    values = as_tensor(images)
    if values.is_complex() or values.ndim < 2 or values.numel() == 0 or not values.isfinite().all():
        raise InputError(
            "texture needs real, finite images of shape (..., depth, lines); "
            f"got {values.dtype} of shape {tuple(values.shape)}"
        )
    return values


def check_window(window: int) -> None:
    if not isinstance(window, Integral) or window % 2 == 0 or not 5 <= window <= MAX_WINDOW:
        raise InputError(f"a texture window is an odd number of pixels from 5 to {MAX_WINDOW}, not {window}")


def mirror(images: Tensor, window: tuple[int, int]) -> Tensor:
    """Extend the last two axes for centred windows."""
    for axis, size in zip((-2, -1), window, strict=True):
        images = images.index_select(axis, mirrored(images.shape[axis], size, images.device))
    return images


def _dimension(padded: Tensor, window: int, clip: bool) -> Tensor:
    lags = range(1, window // 2 + 1)
    centred = [math.log(lag) - math.lgamma(len(lags) + 1) / len(lags) for lag in lags]
    hurst: Tensor | float = 0.0
    for lag, weight in zip(lags, centred, strict=True):
        total = box_sum((padded[:, lag:] - padded[:, :-lag]).abs_(), window - lag, window)
        total += box_sum((padded[:, :, lag:] - padded[:, :, :-lag]).abs_(), window, window - lag)
        hurst = hurst + total.div_(window - lag).log_().mul_(weight / sum(value**2 for value in centred))
    dimension = torch.nan_to_num(3 - torch.as_tensor(hurst), 2, 2, 2)  # not finite where some lag sees no difference
    return dimension.clamp_(2, 3) if clip else dimension


def fractal_dimension(images: Array, window: int = 9, clip: bool = True) -> Array:
    """3 - H in an odd window around each pixel, where the mean absolute difference grows as distance^H.

    A flat window gives 2. With `clip`, results stay within 2 and 3.
    """
    check_window(window)
    values = image_tensor(images)
    budget = _PIXELS_AT_ONCE * (512 if values.is_cuda else 1)
    depth, lines = values.shape[-2:]
    rows = max(budget // lines, 4 * window)
    out = torch.empty_like(values).view(-1, depth, lines)
    step = max(budget // (depth * lines), 1)
    for part, target in zip(values.view_as(out).split(step), out.split(step), strict=True):
        padded = mirror(part, (window, window))
        for row in range(0, depth, rows):
            target[:, row : row + rows] = _dimension(padded[:, row : row + rows + window - 1], window, clip)
    return like(images, out.view_as(values))


def masked_moments(maps: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    """(...) float64 mean and variance over the pixels of a (depth, lines) mask."""
    variance, mean = torch.var_mean(maps[..., mask].double(), -1, correction=0)
    return mean, variance


def lacunarity(dimension: Array, mask: Array | None = None) -> Array:
    """Variance over squared mean of each map, within a (depth, lines) mask."""
    values = image_tensor(dimension)
    inside = broadcast_mask(True if mask is None else mask, values.shape[-2:], values.device)
    if not inside.any():
        raise InputError("the mask is empty")
    mean, variance = masked_moments(values / values.abs().max(), inside)
    if not (mean.abs() > 0).all():
        raise InputError("lacunarity is undefined for a map whose mean is zero")
    return like(dimension, variance / mean**2)


def lacunarity_map(dimension: Array, window: int = 9) -> Array:
    """`lacunarity` in an odd window around each pixel."""
    check_window(window)
    values = image_tensor(dimension)
    padded = mirror(values.double(), (window, window))
    return like(
        dimension,
        (box_sum(padded**2, window, window) * window**2 / box_sum(padded, window, window) ** 2 - 1)
        .clamp(min=0)
        .to(values.dtype),
    )
