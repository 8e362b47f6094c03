"""Sums over sliding windows."""

import math
from collections.abc import Callable
from functools import cached_property

import torch
from torch import Tensor

from qusnet.stats.kernels import backend
from qusnet.stats.kernels.layout import LOGS, POWERS, PRESENT, TINY, WEIGHTED_LOG
from qusnet.stats.kernels.reference import mirrored
from qusnet.stats.sums import Estimates, PatchSums, Sums, shared

Triple = tuple[int, int, int]

_GATHERED = 1 << 19  # samples copied out at a time for estimators that need them; 64 times more on a GPU


class WindowSums(Sums):
    """Sums over centred windows of (frames, depth, lines) amplitudes, in which NaN marks an absent sample.

    Depth and lines are mirrored at the borders. Frames are not: the caller supplies the neighbours that a window
    spanning several frames needs. `limits` holds each frame's `extremes`. Estimators that need the samples skip the
    windows where `wanted` is false.
    """

    def __init__(self, frames: Tensor, limits: Tensor, window: Triple, stride: Triple) -> None:
        super().__init__(frames.dtype)
        self.frames, self.window, self.stride = frames, window, stride
        self.wanted: Tensor | None = None
        self.complete = bool(limits[:, 3].sum() == frames.numel())
        least_positive, greatest = limits[:, 1], limits[:, 2]
        if window[0] > 1:  # frames that share windows must share a unit
            least_positive = least_positive.min().expand(len(frames))
            greatest = greatest.max().expand(len(frames))
        self._greatest = greatest
        self._gain = (1 / greatest).to(frames.dtype)
        self._floor = (least_positive / greatest / 2).clamp(min=TINY).to(frames.dtype)

    def _accumulate(self, kind: int, exponent: float = 1.0) -> Tensor:
        kernels = backend(self.frames.device)
        means = kernels.window_means(
            self.frames, self._gain, self._floor, kind, exponent, self.window[1:], self.stride[1:]
        )
        return (means if self.window[0] == 1 else sliding_sum(means, 1, self.window[0]) / self.window[0])[
            :, :: self.stride[0]
        ]

    def _means(self, kind: int, exponent: float = 1.0) -> Tensor:
        means = self._accumulate(kind, exponent)
        return means if self.complete else means.div_(self.fraction)

    @cached_property
    def fraction(self) -> Tensor:
        """The share of each window's samples that are present."""
        return self._accumulate(PRESENT)[0]

    @property
    def scale(self) -> Tensor:
        return self._greatest[: len(self.frames) - self.window[0] + 1 : self.stride[0], None, None]

    @property
    def count(self) -> Tensor:
        size = math.prod(self.window)
        return self.frames.new_full((), size) if self.complete else (self.fraction * size).round()

    @cached_property
    def logs(self) -> Tensor:
        return self._means(LOGS)

    @cached_property
    def weighted_log(self) -> Tensor:
        return self._means(WEIGHTED_LOG)[0]

    @shared
    def powers(self, exponent: float) -> Tensor:
        return self._means(POWERS, exponent)

    def each(self, estimator: Callable[[PatchSums], Estimates]) -> Estimates:
        device, size = self.frames.device, math.prod(self.window)
        windows = self.frames
        for axis in (1, 2):
            windows = windows.index_select(axis, mirrored(windows.shape[axis], self.window[axis], device))
        for axis in range(3):
            windows = windows.unfold(axis, self.window[axis], self.stride[axis])
        shape = windows.shape[:3]
        wanted = torch.ones(shape, dtype=torch.bool, device=device) if self.wanted is None else self.wanted.clone()
        wanted[0, 0, 0] = True  # so that the estimator always names its results
        out: Estimates = {}
        for places in wanted.nonzero().split(max(_GATHERED * (64 if device.type == "cuda" else 1) // size, 1)):
            place = places.unbind(1)
            for name, values in estimator(
                PatchSums(windows[place].reshape(-1, size).contiguous(), in_map=True)
            ).items():
                if name not in out:
                    out[name] = values.new_full(shape, torch.nan if values.is_floating_point() else 0)
                out[name][place] = values
        return out


def box_sum(values: Tensor, height: int, width: int) -> Tensor:
    """Sums over every whole window of the last two axes."""
    return sliding_sum(sliding_sum(values, -2, height), -1, width)


def sliding_sum(values: Tensor, axis: int, size: int) -> Tensor:
    """Sums of `size` consecutive values along an axis, from runs whose length doubles, without subtraction."""
    count, total, done = values.shape[axis] - size + 1, None, 0
    for bit in range(size.bit_length()):
        if bit:
            run = 1 << bit - 1
            values = values.narrow(axis, 0, values.shape[axis] - run) + values.narrow(
                axis, run, values.shape[axis] - run
            )
        if size >> bit & 1:
            total = values.narrow(axis, done, count) if total is None else total + values.narrow(axis, done, count)
            done += 1 << bit
    assert total is not None
    return total
