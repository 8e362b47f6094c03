"""Sliding-window maps of envelopes, a few frames at a time."""

import enum
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from qusnet.errors import InputError
from qusnet.stats.catalogue import blank, lookup
from qusnet.stats.kernels import backend
from qusnet.stats.kernels.reference import mirrored
from qusnet.stats.moments import u_statistic
from qusnet.stats.sums import Estimates, check_envelope
from qusnet.stats.windows import Triple, WindowSums

FLAGS = "flags"
_SAMPLES_AT_ONCE = 1 << 20  # 64 times more on a GPU


class Flag(enum.IntFlag):
    """Bits of the `flags` map."""

    OUTSIDE = 1  # the pixel is padding or masked out; its values are NaN
    TOO_FEW = 2  # too little of the window is valid; its values are NaN
    CONSTANT = 4  # the window's samples are all alike; its values are NaN
    CLIPPED = 8  # the window holds samples at the converter's limits; its values are kept


@dataclass(frozen=True)
class Frames:
    """(frames, depth, lines) amplitudes. `valid` is None if all are; `clipped` is None if none is."""

    envelope: Tensor
    valid: Tensor | None = None
    clipped: Tensor | None = None

    def __getitem__(self, frames: slice | Tensor) -> "Frames":
        valid, clipped = (None if values is None else values[frames] for values in (self.valid, self.clipped))
        return Frames(self.envelope[frames], valid, clipped)


Reader = Callable[[slice], Frames]


@dataclass(frozen=True)
class MapPlan:
    """Which maps to make. Sizes are (frames, depth, lines) in samples; the maps of several `windows` are averaged."""

    names: tuple[str, ...]
    windows: Sequence[Triple]
    stride: Triple = (1, 1, 1)
    min_valid: float = 0.5
    exponent: float = 1.0

    def check(self, shape: Sequence[int]) -> None:
        lookup((name for name in self.names if name != FLAGS), self.exponent)
        if not 0 <= self.min_valid <= 1:
            raise InputError(f"min_valid is a fraction between 0 and 1, not {self.min_valid}")
        for window in self.windows:
            first = 1 if window[0] == 1 else 0
            sizes, scan = (" x ".join(map(str, values[first:])) for values in (window, shape))
            if any(size > limit for size, limit in zip(window, shape, strict=True)):
                raise InputError(f"the window ({sizes} samples) is larger than the scan ({scan})")
            if math.prod(window) < 4:
                raise InputError(f"the window ({sizes} samples) is too small; statistics need at least 4 samples")


def frames_at_once(shape: Sequence[int], device: torch.device) -> int:
    return max(_SAMPLES_AT_ONCE * (64 if device.type == "cuda" else 1) // (shape[1] * shape[2]), 1)


def map_chunks(read: Reader, shape: Sequence[int], plan: MapPlan, device: torch.device) -> Iterator[Estimates]:
    """Maps for successive runs of frames, each (frames, rows, columns), in memory that does not grow with the scan."""
    span, step = max(window[0] for window in plan.windows), plan.stride[0]
    run = -(-max(frames_at_once(shape, device), 2 * span - 2) // step) * step
    sources = mirrored(shape[0], span, torch.device("cpu"))
    for start in range(0, shape[0], run):
        last = start + (min(run, shape[0] - start) - 1) // step * step
        wanted = sources[start : last + span]
        first = int(wanted.min())
        frames = read(slice(first, int(wanted.max()) + 1))
        yield _compounded(frames[(wanted - first).to(device)] if span > 1 else frames, plan, span)


def _compounded(frames: Frames, plan: MapPlan, span: int) -> Estimates:
    """The mean of each window's map where it has an estimate; a flag is set if any window sets it."""
    if len(plan.windows) == 1:
        return _maps(frames, plan.windows[0], plan)
    average = Average()
    for window in plan.windows:
        skip = span // 2 - window[0] // 2
        own = slice(skip, len(frames.envelope) - span + window[0] + skip)
        maps = _maps(frames[own], window, plan)
        average.add({name: values[None] for name, values in maps.items()})
    return average.result()


def _maps(frames: Frames, window: Triple, plan: MapPlan) -> Estimates:
    envelope, valid = frames.envelope, frames.valid
    if valid is not None:
        envelope = torch.where(valid, envelope, torch.nan)
    limits = backend(envelope.device).extremes(envelope.flatten(1))
    check_envelope(limits, envelope[0].numel() if valid is None else valid.flatten(1).sum(1))
    sums = WindowSums(envelope, limits, window, plan.stride)

    missing = {}
    if valid is not None and not sums.complete:
        centres = valid[window[0] // 2 : len(valid) - (window[0] - 1) // 2]
        missing[Flag.OUTSIDE] = ~centres[:: plan.stride[0], :: plan.stride[1], :: plan.stride[2]]
        missing[Flag.TOO_FEW] = sums.count < max(plan.min_valid * math.prod(window), 4)
        sums.wanted = ~(missing[Flag.OUTSIDE] | missing[Flag.TOO_FEW])
    statistics = lookup(name for name in plan.names if name != FLAGS)
    maps = {name: statistic(sums, plan.exponent) for name, statistic in statistics.items()}
    if sums.wanted is not None:
        maps = {name: blank(values, ~sums.wanted) for name, values in maps.items()}
    if FLAGS in plan.names:
        missing[Flag.CONSTANT] = u_statistic(sums).isnan() & (sums.count > 1)
        if frames.clipped is not None:
            hits = torch.where(frames.clipped, envelope, torch.nan)
            missing[Flag.CLIPPED] = (
                WindowSums(hits, backend(hits.device).extremes(hits.flatten(1)), window, plan.stride).fraction > 0
            )
        maps[FLAGS] = sum(where.to(torch.uint8) * int(flag) for flag, where in missing.items())  # type: ignore[assignment]
    return {name: maps[name] for name in plan.names}


class Average:
    """A running mean of maps over their first axis that passes over NaN. Flags are united."""

    def __init__(self) -> None:
        self.totals: Estimates = {}
        self.counts: Estimates = {}

    def add(self, maps: Estimates) -> None:
        for name, values in maps.items():
            if values.is_floating_point():
                self.totals[name] = self.totals.get(name, 0) + values.nansum(0)
                self.counts[name] = self.counts.get(name, 0) + (~values.isnan()).sum(0, dtype=torch.int32)
            else:
                for layer in values:
                    self.totals[name] = self.totals[name] | layer if name in self.totals else layer

    def result(self) -> Estimates:
        return {
            name: total / self.counts[name] if name in self.counts else total for name, total in self.totals.items()
        }
