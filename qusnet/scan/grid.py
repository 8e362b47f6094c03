"""Resampling a signal to a set number of samples per resolution cell, so that every probe looks alike."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from qusnet.scan.phase import align_lines, demodulate
from qusnet.scan.signal import LANCZOS_LOBES, components, lanczos

Pair = tuple[float, float]

_INTERPOLABLE = 1.5  # samples per cell below which interpolation would change the statistics
_CLOSE_ENOUGH = 0.05  # a smaller change of sampling is within the error of the measured cell
_BAND_KEPT = 1.25  # times the new band, so that the filter's roll-off spares the signal
_OUTPUTS_AT_ONCE = 256  # keeps each matrix of weights near its diagonal, and so small


@dataclass(frozen=True)
class Grid:
    """How a network wants its input: `cell` samples per resolution cell, along depth and across lines.

    Without `upsample`, coarser data keep their own sampling, and the network is told what it is.
    """

    cell: Pair
    upsample: bool = False

    def zoom(self, native: Pair) -> Pair:
        """Output samples per input sample, for data with `native` samples per cell."""
        return self._along(self.cell[0] / native[0]), self._along(self.cell[1] / native[1])

    def _along(self, ratio: float) -> float:
        stays_coarse = ratio > 1 and not self.upsample
        return 1.0 if stays_coarse or abs(ratio - 1) < _CLOSE_ENOUGH else ratio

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
    signal = signal * torch.where(peak > 0, 1 / peak, 1)
    if not signal.is_complex():
        return pick_frames(signal.float(), shape)
    signal = demodulate(signal.to(torch.complex64), native[0])
    signal = _resized(signal, axis=1, size=shape[0], cell=native[0])
    return _resized(align_lines(signal), axis=2, size=shape[1], cell=native[1])


def _resized(signal: Tensor, axis: int, size: int, cell: float) -> Tensor:
    if size != signal.shape[axis] and cell >= _INTERPOLABLE:
        return _interpolate(signal, axis, size)
    return pick(signal, axis, size)


def _positions(length: int, size: int, device: torch.device) -> Tensor:
    """(size,) centres of equal parts of an axis, in its `length` samples."""
    return (torch.arange(size, device=device) + 0.5) * (length / size) - 0.5


def pick(values: Tensor, axis: int, size: int) -> Tensor:
    """The nearest samples to `size` even positions along `axis`."""
    length = values.shape[axis]
    if size == length:
        return values
    nearest = _positions(length, size, values.device).round().long().clamp(0, length - 1)
    return values.index_select(axis, nearest)


def pick_frames(values: Tensor, shape: tuple[int, int]) -> Tensor:
    """`pick` along the last two axes."""
    return pick(pick(values, -2, shape[0]), -1, shape[1])


def _interpolate(signal: Tensor, axis: int, size: int) -> Tensor:
    """Lanczos interpolation. When shrinking, it also drops the noise well outside the new band."""
    length = signal.shape[axis]
    band = min(_BAND_KEPT * size / length, 1.0)  # as a share of the input's
    reach = int(LANCZOS_LOBES / band) + 1
    values = torch.view_as_real(signal).movedim(axis, 0)
    flat = values.reshape(length, -1)
    positions = _positions(length, size, signal.device)
    pieces = []
    for first in range(0, size, _OUTPUTS_AT_ONCE):
        last = first + _OUTPUTS_AT_ONCE
        start = max(int(first * length / size) - reach, 0)
        stop = min(int(last * length / size) + reach + 1, length)
        distances = positions[first:last, None] - torch.arange(start, stop, device=signal.device)  # (outputs, inputs)
        weights = lanczos(distances * band)
        pieces.append(weights / weights.sum(1, keepdim=True) @ flat[start:stop])
    resized = torch.cat(pieces).view(size, *values.shape[1:]).movedim(0, axis)
    return torch.view_as_complex(resized.contiguous())


def stretch(maps: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Interpolate smooth (frames, depth, lines) maps back to the last two sizes of `shape`."""
    return functional.interpolate(maps[:, None], tuple(shape[-2:]), mode="bilinear")[:, 0]
