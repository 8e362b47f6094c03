"""Resampling a signal to a set number of samples per resolution cell, so that every probe looks alike."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from qusnet.scan.phase import align_lines, demodulate
from qusnet.scan.signal import LANCZOS_LOBES, components, lanczos

Pair = tuple[float, float]

_INTERPOLABLE = 1.5  # samples per cell below which interpolation would change the statistics


@dataclass(frozen=True)
class Grid:
    """How a network wants its input: `cell` samples per resolution cell, along depth and across lines.

    Without `upsample`, coarser data keep their own sampling, and the network is told what it is.
    """

    cell: Pair
    upsample: bool = False

    def zoom(self, native: Pair) -> Pair:
        """Output samples per input sample, for data with `native` samples per cell."""
        ratios = (wanted / have for wanted, have in zip(self.cell, native, strict=True))
        depth, lines = (
            1.0 if abs(ratio - 1) < 0.05 or (ratio > 1 and not self.upsample) else ratio for ratio in ratios
        )
        return depth, lines

    def sampling(self, native: Pair) -> Pair:
        """Samples per cell after resampling."""
        zoom = self.zoom(native)
        return native[0] * zoom[0], native[1] * zoom[1]

    def shape(self, shape: tuple[int, ...], native: Pair) -> tuple[int, int]:
        """The (depth, lines) that frames of `shape` take on this grid."""
        zoom = self.zoom(native)
        return max(round(shape[-2] * zoom[0]), 1), max(round(shape[-1] * zoom[1]), 1)


def resample(signal: Tensor, native: Pair, shape: tuple[int, int]) -> Tensor:
    """Bring (frames, depth, lines) data with `native` samples per cell to `shape`, keeping the envelope's statistics.

    A complex signal is shifted to baseband and interpolated. An envelope, and any axis with about one sample per cell,
    has its samples picked instead. The result is scaled to a largest amplitude near 1.
    """
    peak = components(signal).flatten(1).abs().amax(1)[:, None, None]
    signal = (signal * torch.where(peak > 0, 1 / peak, 1)).to(torch.complex64 if signal.is_complex() else torch.float32)
    if signal.is_complex():
        signal = demodulate(signal, native[0])
    for axis, size, cell in zip((1, 2), shape, native, strict=True):
        if signal.is_complex() and axis == 2:
            signal = align_lines(signal)
        if size != signal.shape[axis]:
            signal = (
                _interpolate(signal, axis, size)
                if signal.is_complex() and cell >= _INTERPOLABLE
                else pick(signal, axis, size)
            )
    return signal


def _positions(length: int, size: int, device: torch.device) -> Tensor:
    return (torch.arange(size, device=device) + 0.5) * (length / size) - 0.5


def pick(values: Tensor, axis: int, size: int) -> Tensor:
    """The nearest samples to `size` even positions along `axis`."""
    length = values.shape[axis]
    return values.index_select(axis, _positions(length, size, values.device).round().long().clamp(0, length - 1))


def pick_frames(values: Tensor, shape: tuple[int, int]) -> Tensor:
    """`pick` along the last two axes."""
    return pick(pick(values, -2, shape[0]), -1, shape[1])


def _interpolate(signal: Tensor, axis: int, size: int) -> Tensor:
    """Lanczos interpolation. When shrinking, it also drops the noise well outside the new band."""
    length = signal.shape[axis]
    band = min(1.25 * size / length, 1.0)
    reach = int(LANCZOS_LOBES / band) + 1
    values = torch.view_as_real(signal).movedim(axis, 0)
    flat = values.reshape(length, -1)
    pieces = []
    for first, positions in zip(range(0, size, 256), _positions(length, size, signal.device).split(256), strict=True):
        start = max(int(first * length / size) - reach, 0)
        stop = min(int((first + 256) * length / size) + reach + 1, length)
        distance = (positions[:, None] - torch.arange(start, stop, device=signal.device)) * band
        weights = lanczos(distance)
        pieces.append(weights / weights.sum(1, keepdim=True) @ flat[start:stop])
    return torch.view_as_complex(torch.cat(pieces).view(size, *values.shape[1:]).movedim(0, axis).contiguous())


def stretch(maps: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Interpolate smooth (frames, depth, lines) maps back to the last two sizes of `shape`."""
    return functional.interpolate(maps[:, None], tuple(shape[-2:]), mode="bilinear")[:, 0]
