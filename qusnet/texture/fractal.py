"""Local fractal dimension under the fractional Brownian model, and lacunarity."""

import math
from numbers import Integral

import torch
from torch import Tensor

from qusnet.arrays import Array, like
from qusnet.errors import InputError
from qusnet.stats.batching import AtOnce
from qusnet.stats.patches import broadcast_mask
from qusnet.stats.windows import box_sum, mirror
from qusnet.texture.images import image_tensor

MIN_WINDOW = 5  # a slope needs two lags
MAX_WINDOW = 63
_SMOOTHEST, _ROUGHEST = 2, 3  # the dimensions of a surface
_PIXELS = AtOnce(1 << 17, times_on_gpu=512)
_WINDOWS_PER_STRIP = 4  # at least, so that the rows that strips share stay a small part of the work


def check_window(window: int) -> None:
    if not isinstance(window, Integral) or window % 2 == 0 or not MIN_WINDOW <= window <= MAX_WINDOW:
        raise InputError(f"a texture window is an odd number of pixels from {MIN_WINDOW} to {MAX_WINDOW}, not {window}")


def _slope_weights(lags: int) -> list[float]:
    """The weights that turn values at lags 1, 2, ... into their least-squares slope against ln lag."""
    mean_log = math.lgamma(lags + 1) / lags
    centred = [math.log(lag) - mean_log for lag in range(1, lags + 1)]
    spread = sum(value**2 for value in centred)
    return [value / spread for value in centred]


def _log_difference(padded: Tensor, window: int, lag: int) -> Tensor:
    """ln of the mean absolute difference of the pairs within each window, plus a constant that no slope sees."""
    down = (padded[:, lag:] - padded[:, :-lag]).abs_()
    total = box_sum(down, window - lag, window)
    across = (padded[:, :, lag:] - padded[:, :, :-lag]).abs_()
    total += box_sum(across, window, window - lag)
    return total.div_(window - lag).log_()


def _dimension(padded: Tensor, window: int, clip: bool) -> Tensor:
    """For every whole window of (images, rows, columns)."""
    first_weight, *other_weights = _slope_weights(window // 2)
    hurst = _log_difference(padded, window, lag=1).mul_(first_weight)
    for lag, weight in enumerate(other_weights, start=2):
        hurst += _log_difference(padded, window, lag).mul_(weight)
    # The slope is not finite where some lag sees no difference.
    dimension = (_ROUGHEST - hurst).nan_to_num_(nan=_SMOOTHEST, posinf=_SMOOTHEST, neginf=_SMOOTHEST)
    return dimension.clamp_(_SMOOTHEST, _ROUGHEST) if clip else dimension


def fractal_dimension(images: Array, window: int = 9, clip: bool = True) -> Array:
    """3 - H in an odd window around each pixel, where the mean absolute difference grows as distance^H.

    A flat window gives 2. With `clip`, results stay within 2 and 3.
    """
    check_window(window)
    values = image_tensor(images)
    depth, lines = values.shape[-2:]
    # Small images are taken several at a time, and large ones in strips.
    images_at_once = _PIXELS.items(values.device, each=depth * lines)
    rows_at_once = max(_PIXELS.items(values.device, each=lines), _WINDOWS_PER_STRIP * window)
    out = torch.empty_like(values).view(-1, depth, lines)
    for batch, target in zip(values.view_as(out).split(images_at_once), out.split(images_at_once), strict=True):
        padded = mirror(batch, (window, window))
        for start in range(0, depth, rows_at_once):
            stop = start + rows_at_once
            target[:, start:stop] = _dimension(padded[:, start : stop + window - 1], window, clip)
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
    squares = box_sum(padded**2, window, window)
    total = box_sum(padded, window, window)
    ratio = squares * window**2 / total**2 - 1
    return like(dimension, ratio.clamp(min=0).to(values.dtype))  # rounding can take a flat window below zero
