"""qusnet's own parametric-map network: a small U-Net on local, gain-free log-moments."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from qusnet.batch import Batch
from qusnet.nets.base import Mapper
from qusnet.nets.blocks import Refocus, Residual, conv_block, folded
from qusnet.scan.grid import Grid
from qusnet.scan.signal import intensity_of

_CELL = 2.0
_BLOCK = 4
_PLAIN_FEATURES = 17
_FLOORS = (0.04, 0.003)
_INPUT_RANGE = (-8.0, 14.0)  # every input stays within this over the training scenes; beyond it the network runs wild
_DARKEST = -28.0  # ln of an intensity over the frame's mean: 120 dB, more than any converter spans


def _pool(values: Tensor, size: int = _BLOCK) -> Tensor:
    """`avg_pool2d`, which is several times slower on a CPU."""
    rows = values.unflatten(2, (-1, size)).sum(3)
    return sum(rows[..., offset::size] for offset in range(size)) / size**2  # type: ignore[return-value]


def _whitened(signal: Tensor, level: Tensor) -> Tensor:
    """(batch, floors, depth, lines) signals with their own mean spectrum divided out, down to each of `_FLOORS`.

    That narrows the point-spread function, so sparse scatterers stand out and a region holds more independent samples.
    """
    down, across = (torch.fft.fftfreq(size, 1 / size, device=signal.device) for size in signal.shape[1:])
    taper = torch.exp(-(down[:, None] ** 2 + across**2).clamp(max=2000) / 72)  # keeps lags of a few cells
    power = torch.fft.fft2(torch.fft.ifft2(intensity_of(torch.fft.fft2(signal * level.rsqrt()))) * taper).real.clamp(
        min=0
    )
    power = (power / power.amax((1, 2), keepdim=True).clamp(min=1e-30))[:, None]
    response = (power + power.new_tensor(_FLOORS)[:, None, None]).rsqrt()
    response = (
        response
        * (power.mean((2, 3), keepdim=True) / (power * response**2).mean((2, 3), keepdim=True).clamp(min=1e-30)).sqrt()
    )
    return torch.fft.ifft2(torch.fft.fft2(signal)[:, None] * response)


def _around(values: Tensor, weight: Tensor, size: int) -> Tensor:
    """Weighted means over `size` x `size` blocks."""
    sums = torch.cat([values * weight, weight], 1)
    for window in ((size, 1), (1, size)):
        sums = functional.avg_pool2d(sums, window, 1, (window[0] // 2, window[1] // 2))
    return sums[:, :-1] / sums[:, -1:].clamp(min=1e-6)


def _block_moments(intensity: Tensor, valid: Tensor, share: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Per block of the valid samples: ln <I>, <ln I> and <I ln I> / <I>."""
    log = intensity.log() * valid
    mean = _pool(intensity * valid).clamp(min=1e-20)
    return (mean / share).log(), _pool(log) / share, _pool(intensity * log) / mean


class SpeckleNet(Mapper):
    """Predicts log10 alpha with a 90% interval, and the Nakagami m, from the moments of blocks of 4 x 4 samples.

    Its inputs are ratios within a neighbourhood, so gain never reaches it. Where the signal has a phase, whitened and
    refocused views of it add their own block moments.
    """

    grid = Grid((_CELL, _CELL))
    outputs = ("hk_log10_alpha", "hk_log10_alpha_low", "hk_log10_alpha_high", "nakagami_m")

    def __init__(self, widths: Sequence[int] = (32, 64, 80, 96), filters: int = 4, residuals: int = 1) -> None:
        super().__init__()
        self.multiple, self.views = _BLOCK << len(widths) - 1, len(_FLOORS) + filters
        self.reach = self.multiple * (6 + 4 * residuals)
        self.refocus = Refocus(filters, (3, 9), _CELL, sharpening=0)
        self.stem = nn.Sequential(
            conv_block(_PLAIN_FEATURES + 3 * self.views + 3, widths[0], size=1), Residual(widths[0], widths[0])
        )
        self.down = nn.ModuleList(
            nn.Sequential(conv_block(above, below, 2), *(Residual(below, below) for _ in range(residuals)))
            for above, below in pairwise(widths)
        )
        self.narrow = nn.ModuleList(nn.Conv2d(below, above, 1) for above, below in pairwise(widths))
        self.up = nn.ModuleList(Residual(width, width) for width in widths[:-1])
        self.output = nn.Sequential(nn.Conv2d(widths[0], 4 * len(self.outputs), 1), nn.PixelShuffle(2))

    def for_prediction(self) -> Self:
        return folded(self).to(memory_format=torch.channels_last)

    def _features(self, inputs: Batch) -> Tensor:
        signal = inputs["signal"]
        valid = inputs["valid"][:, None].float() if "valid" in inputs else torch.ones_like(signal.real)[:, None]
        share = _pool(valid)
        present, share = (share > 0).float(), share.clamp(min=1e-6)

        # Divide by the local level first: what follows is then free of gain, and safe in low precision.
        raw = intensity_of(signal)[:, None]
        block_levels = (_pool(raw * valid) / share + 1e-30).log()
        darkest = (raw.mean((2, 3), keepdim=True) + 1e-30).log() + _DARKEST
        rough = _around(block_levels.maximum(darkest), present, 3)
        unit = functional.interpolate(rough.exp(), scale_factor=_BLOCK)
        intensity = raw / unit + 1e-6
        level, mean_log, weighted_log = _block_moments(intensity, valid, share)
        halves = [
            _pool(values * valid, 2) / _pool(valid, 2).clamp(min=1e-6)
            for values in (intensity.log() / 4, intensity.sqrt())
        ]
        u, x = mean_log - level, weighted_log - mean_log
        plain = [level, u, x, (x + 0.05).log(), _pool(intensity.sqrt() * valid) / share * (-level / 2).exp() * 4 - 3.5]
        plain += [rough - _around(rough, present, 3), (rough - _around(rough, present, 9)).clamp(-4, 4)]
        plain += [(mean_log + rough - _around(mean_log + rough, present, 5)) / 2, share]
        plain += [functional.pixel_unshuffle(values, 2) for values in halves]

        phased = inputs.get("has_phase", torch.full((len(signal),), signal.is_complex(), device=signal.device))
        refocused = level.new_zeros(len(signal), 3 * self.views, *level.shape[2:])
        if signal.is_complex() and phased.any():
            rows = phased.nonzero()[:, 0]
            sharp = _whitened(
                signal[rows], functional.interpolate(rough[rows], scale_factor=_BLOCK, mode="bilinear")[:, 0].exp()
            )
            with torch.autocast(signal.device.type, enabled=False):
                views = (intensity_of(sharp), self.refocus(sharp[:, 0]))
            moments = [_block_moments(view / unit[rows] + 1e-4, valid[rows], share[rows]) for view in views]
            own, own_log, own_weighted = (torch.cat(pair, 1) for pair in zip(*moments, strict=True))
            refocused = refocused.index_copy(
                0, rows, torch.cat([own - level[rows], own_log - own, own_weighted - own_log], 1)
            )
        else:  # data-parallel training needs a gradient for every weight
            refocused = refocused + 0 * self.refocus.weight.sum()

        facts = torch.cat([inputs["sampling"].log(), phased[:, None].float()], 1)[..., None, None].expand(
            -1, -1, *level.shape[2:]
        )
        return torch.cat([*plain, refocused, facts], 1).clamp(*_INPUT_RANGE) * present

    def forward(self, inputs: Batch, stage: str | None = None) -> Tensor:
        values = self.stem(self._features(inputs).contiguous(memory_format=torch.channels_last))
        skips = []
        for down in self.down:
            skips.append(values)
            values = down(values)
        for level in reversed(range(len(skips))):
            values = self.up[level](
                skips[level] + functional.interpolate(self.narrow[level](values), scale_factor=2, mode="bilinear")
            )
        with torch.autocast(values.device.type, enabled=False):
            alpha, below, above, m = self.output(values.float()).unbind(1)
        alpha = alpha / 2 + 0.5
        return torch.stack(
            [
                alpha,
                alpha - functional.softplus(below) / 3,
                alpha + functional.softplus(above) / 3,
                (m / 3 - 0.3).exp(),
            ],
            1,
        )
