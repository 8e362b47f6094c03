"""What `SpeckleNet` reads: local moments of blocks of samples, as ratios within a neighbourhood and so free of gain.

I is intensity, <.> is the mean over a block's valid samples, and a level is the ln of an intensity. Changing a number
here changes what stored models are fed.
"""

from functools import reduce
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from qusnet.batch import Batch
from qusnet.nets.blocks import Refocus
from qusnet.scan.signal import intensity_of

BLOCK = 4
"""Samples along each side of a block."""
WHITENING_FLOORS = (0.04, 0.003)
"""Over the spectrum's peak power. The lower one sharpens more, and lifts more noise."""

_QUARTER = BLOCK // 2  # samples along each side of a quarter of a block
_INPUT_RANGE = (-8.0, 14.0)  # every input stays within this over the training scenes; beyond it the network runs wild
_DARKEST = -28.0  # level relative to the frame's mean: 120 dB down, more than any converter spans

_NEAR, _MIDDLE, _FAR = 3, 5, 9  # blocks along each side of a neighbourhood
_FAR_CONTRAST_LIMIT = 4  # 17 dB either way
_RATIO_SCALE, _RATIO_OFFSET = 4, 3.5  # which put developed speckle's <sqrt I> / sqrt <I>, of 0.886, near zero

_LAG_DEVIATION = 6  # samples, of the taper that smooths a spectrum by keeping only lags of a few cells
_LONGEST_LAG_SQUARED = 2000  # the taper is 1e-12 there; far smaller values are denormal numbers, which are slow

# Added before a logarithm is taken.
_INTENSITY_FLOOR = 1e-6  # over the local mean
_VIEW_FLOOR = 1e-4  # the same for sharpened views
_X_FLOOR = 0.05  # X is 0 in a constant block

# These only keep empty blocks and frames from giving 0 / 0 or ln 0.
_LEAST_SHARE = 1e-6
_LEAST_MEAN = 1e-20
_LEAST_POWER = 1e-30


class SpeckleInputs(NamedTuple):
    """The input channels in their order. Each field is (batch, 1, rows, columns) over blocks, unless it says otherwise.

    I is in units of the local level, which is the mean level of the 3 x 3 blocks around. Factors and offsets bring a
    channel near zero, with a spread of the order of 1.
    """

    level: Tensor
    """ln <I>."""
    u: Tensor
    """U = <ln I> - ln <I>. Many samples of developed speckle give -0.577, and sparse scatterers less."""
    x: Tensor
    """X = <I ln I> / <I> - <ln I>. Many samples give 1 + 1 / alpha, where there is no coherent part."""
    log_x: Tensor
    """ln (X + 0.05)."""
    amplitude_ratio: Tensor
    """4 <sqrt I> / sqrt <I> - 3.5, which falls as scatterers get sparse."""
    near_contrast: Tensor
    """The local level, less its mean over 3 x 3 blocks. This and the next two show edges in brightness."""
    far_contrast: Tensor
    """The same over 9 x 9 blocks."""
    log_contrast: Tensor
    """Half of <ln I> before the local level is divided out, less the mean of that over 5 x 5 blocks."""
    valid_share: Tensor
    """Of the block's samples."""
    quarter_logs: Tensor
    """4 channels: <ln I> / 4 in each quarter of the block."""
    quarter_amplitudes: Tensor
    """4 channels: <sqrt I> in each quarter."""
    view_levels: Tensor
    """A channel for each whitened view, then each refocused one: its `level` less the signal's. 0 without a phase."""
    view_u: Tensor
    """Likewise, each view's U."""
    view_x: Tensor
    """Likewise, each view's X."""
    log_sampling: Tensor
    """2 channels: ln of the samples per resolution cell along depth and across lines."""
    has_phase: Tensor
    """1 or 0."""

    @staticmethod
    def channels(filters: int) -> int:
        """How many there are, with that many refocusing filters."""
        of_envelope = 9 + 2 * 4  # up to `valid_share`, then the two fields of quarters
        of_views = 3 * (len(WHITENING_FLOORS) + filters)
        of_frame = 2 + 1
        return of_envelope + of_views + of_frame

    def stacked(self) -> Tensor:
        """(batch, channels, rows, columns), held to the range of training, and zero in blocks with no valid sample."""
        is_present = self.valid_share > _LEAST_SHARE
        return torch.cat(list(self), 1).clamp(*_INPUT_RANGE) * is_present


class _Blocks(NamedTuple):
    """Where the samples are: `valid` is (batch, 1, depth, lines) ones and zeros, and `share` its mean in each block."""

    valid: Tensor
    share: Tensor

    def mean(self, values: Tensor) -> Tensor:
        """(batch, channels, depth, lines) -> (batch, channels, rows, columns)."""
        return _pool(values * self.valid) / self.share


class _Scale(NamedTuple):
    """The (batch, 1, rows, columns) `local_level`, and its exponential at every sample as the `unit` of intensity."""

    local_level: Tensor
    unit: Tensor


class _Moments(NamedTuple):
    """(batch, channels, rows, columns) values of ln <I>, <ln I> and <I ln I> / <I>."""

    level: Tensor
    mean_log: Tensor
    weighted_log: Tensor

    @property
    def u(self) -> Tensor:
        return self.mean_log - self.level

    @property
    def x(self) -> Tensor:
        return self.weighted_log - self.mean_log


def _pool(values: Tensor, size: int = BLOCK) -> Tensor:
    """The same as `avg_pool2d`, which is several times slower on a CPU."""
    rows = values.unflatten(2, (-1, size)).sum(3)
    columns = [rows[..., offset::size] for offset in range(size)]
    return reduce(torch.add, columns) / size**2


def _around(values: Tensor, weight: Tensor, size: int) -> Tensor:
    """Weighted means over `size` x `size` blocks."""
    sums = torch.cat([values * weight, weight], 1)
    sums = functional.avg_pool2d(sums, (size, 1), stride=1, padding=(size // 2, 0))
    sums = functional.avg_pool2d(sums, (1, size), stride=1, padding=(0, size // 2))
    return sums[:, :-1] / sums[:, -1:].clamp(min=_LEAST_SHARE)


def _moments(intensity: Tensor, blocks: _Blocks) -> _Moments:
    log = intensity.log() * blocks.valid
    total = _pool(intensity * blocks.valid).clamp(min=_LEAST_MEAN)  # like each `_pool` here, <.> times the share
    return _Moments(
        level=(total / blocks.share).log(),
        mean_log=_pool(log) / blocks.share,
        weighted_log=_pool(intensity * log) / total,
    )


def _local_level(intensity: Tensor, blocks: _Blocks, present: Tensor) -> Tensor:
    """(batch, 1, rows, columns) mean level of the nearby blocks that are `present`."""
    levels = (blocks.mean(intensity) + _LEAST_POWER).log()
    darkest = (intensity.mean((2, 3), keepdim=True) + _LEAST_POWER).log() + _DARKEST
    return _around(levels.maximum(darkest), present, _NEAR)


def _smooth_spectrum(signal: Tensor) -> Tensor:
    """(batch, depth, lines) power spectra with a peak of 1, by the Blackman-Tukey method."""
    _, depth, lines = signal.shape
    lag_down = torch.fft.fftfreq(depth, 1 / depth, device=signal.device)
    lag_across = torch.fft.fftfreq(lines, 1 / lines, device=signal.device)
    lag_squared = (lag_down[:, None] ** 2 + lag_across**2).clamp(max=_LONGEST_LAG_SQUARED)
    taper = torch.exp(-lag_squared / (2 * _LAG_DEVIATION**2))
    autocorrelation = torch.fft.ifft2(intensity_of(torch.fft.fft2(signal)))
    power = torch.fft.fft2(autocorrelation * taper).real.clamp(min=0)
    return power / power.amax((1, 2), keepdim=True).clamp(min=_LEAST_POWER)


def _whitened(signal: Tensor, local_level: Tensor) -> Tensor:
    """(batch, floors, depth, lines) signals with their own mean spectrum divided out, down to each floor.

    That narrows the point-spread function, so sparse scatterers stand out and a region holds more independent samples.
    """
    # Without its brightness, every part of the frame counts alike in the spectrum.
    local_power = functional.interpolate(local_level, scale_factor=BLOCK, mode="bilinear")[:, 0].exp()
    power = _smooth_spectrum(signal * local_power.rsqrt())[:, None]  # (batch, 1, depth, lines)
    floors = power.new_tensor(WHITENING_FLOORS)[:, None, None]
    response = (power + floors).rsqrt()  # (batch, floors, depth, lines)

    power_before = power.mean((2, 3), keepdim=True)
    power_after = (power * response**2).mean((2, 3), keepdim=True).clamp(min=_LEAST_POWER)
    response = response * (power_before / power_after).sqrt()
    return torch.fft.ifft2(torch.fft.fft2(signal)[:, None] * response)


def _view_moments(signal: Tensor, blocks: _Blocks, scale: _Scale, refocus: Refocus) -> _Moments:
    """Of the whitened and the refocused views of a complex signal."""
    whitened = _whitened(signal, scale.local_level)
    with torch.autocast(signal.device.type, enabled=False):
        whitened_intensity = intensity_of(whitened)
        refocused_intensity = refocus(whitened[:, 0])  # of the gentler whitening
    first = _moments(whitened_intensity / scale.unit + _VIEW_FLOOR, blocks)
    second = _moments(refocused_intensity / scale.unit + _VIEW_FLOOR, blocks)
    return _Moments(
        level=torch.cat([first.level, second.level], 1),
        mean_log=torch.cat([first.mean_log, second.mean_log], 1),
        weighted_log=torch.cat([first.weighted_log, second.weighted_log], 1),
    )


def _view_channels(
    signal: Tensor, frames: Tensor | None, refocus: Refocus, *, blocks: _Blocks, scale: _Scale, level: Tensor
) -> tuple[Tensor, ...]:
    """`view_levels`, `view_u` and `view_x`, which are worked out only for the `frames` of these numbers, if any."""
    batch, _, rows, columns = level.shape
    views = len(WHITENING_FLOORS) + refocus.filters
    channels = level.new_zeros(batch, 3 * views, rows, columns)
    if frames is not None:
        own_blocks = _Blocks(valid=blocks.valid[frames], share=blocks.share[frames])
        own_scale = _Scale(local_level=scale.local_level[frames], unit=scale.unit[frames])
        seen = _view_moments(signal[frames], own_blocks, own_scale, refocus)
        channels = channels.index_copy(0, frames, torch.cat([seen.level - level[frames], seen.u, seen.x], 1))
    else:  # data-parallel training needs a gradient for every weight
        channels = channels + 0 * refocus.weight.sum()
    return channels.split(views, 1)


def speckle_inputs(batch: Batch, refocus: Refocus) -> SpeckleInputs:
    """Of frames whose depth and lines are multiples of `BLOCK`."""
    signal = batch["signal"]
    valid = batch["valid"].float() if "valid" in batch else torch.ones_like(signal.real)
    valid = valid[:, None]  # (batch, 1, depth, lines)
    share = _pool(valid)  # (batch, 1, rows, columns)
    present = (share > 0).float()
    blocks = _Blocks(valid=valid, share=share.clamp(min=_LEAST_SHARE))

    # Divide by the local level first: what follows is then free of gain, and safe in low precision.
    raw = intensity_of(signal)[:, None]
    local_level = _local_level(raw, blocks, present)
    scale = _Scale(local_level=local_level, unit=functional.interpolate(local_level.exp(), scale_factor=BLOCK))
    intensity = raw / scale.unit + _INTENSITY_FLOOR
    amplitude = intensity.sqrt()
    moments = _moments(intensity, blocks)
    x = moments.x
    amplitude_over_rms = blocks.mean(amplitude) * (-moments.level / 2).exp()
    raw_mean_log = moments.mean_log + local_level

    quarter_share = _pool(valid, _QUARTER).clamp(min=_LEAST_SHARE)

    def by_quarter(values: Tensor) -> Tensor:
        """(batch, 1, depth, lines) -> (batch, 4, rows, columns) means."""
        return functional.pixel_unshuffle(_pool(values * valid, _QUARTER) / quarter_share, 2)

    def contrast(levels: Tensor, size: int) -> Tensor:
        return levels - _around(levels, present, size)

    def in_every_block(values: Tensor) -> Tensor:
        """(batch, channels) -> (batch, channels, rows, columns)."""
        return values[..., None, None].expand(-1, -1, *share.shape[2:])

    has_phase = batch.get("has_phase", torch.full((len(signal),), signal.is_complex(), device=signal.device))
    with_phase = has_phase.nonzero()[:, 0] if signal.is_complex() and has_phase.any() else None
    view_levels, view_u, view_x = _view_channels(
        signal, with_phase, refocus, blocks=blocks, scale=scale, level=moments.level
    )
    return SpeckleInputs(
        level=moments.level,
        u=moments.u,
        x=x,
        log_x=(x + _X_FLOOR).log(),
        amplitude_ratio=_RATIO_SCALE * amplitude_over_rms - _RATIO_OFFSET,
        near_contrast=contrast(local_level, _NEAR),
        far_contrast=contrast(local_level, _FAR).clamp(-_FAR_CONTRAST_LIMIT, _FAR_CONTRAST_LIMIT),
        log_contrast=contrast(raw_mean_log, _MIDDLE) / 2,
        valid_share=blocks.share,
        quarter_logs=by_quarter(intensity.log() / 4),
        quarter_amplitudes=by_quarter(amplitude),
        view_levels=view_levels,
        view_u=view_u,
        view_x=view_x,
        log_sampling=in_every_block(batch["sampling"].log()),
        has_phase=in_every_block(has_phase[:, None].float()),
    )
