"""From a scan's stored samples to `Prepared` frames, by rules that are measured once, on a few of its frames."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from qusnet.scan import faults
from qusnet.scan.baseline import without_drift
from qusnet.scan.interpolation import RecordedLines, recorded_lines
from qusnet.scan.prepared import Prepared, joined
from qusnet.scan.screening import Screen
from qusnet.scan.signal import all_finite, analytic

_SURVEYED = 1 << 21  # samples, spread over the frames, that a scan's physics is measured on


class _Survey(NamedTuple):
    frames: Prepared
    limits: faults.ConverterLimits
    lines: RecordedLines
    screen: Screen


@dataclass(frozen=True, eq=False)
class Preparation:
    """Of one scan, whose attributes of the same names these are.

    Attributes:
        noise: Frames of noise alone, if the user has any.
    """

    raw: Callable[[slice], Tensor]
    shape: tuple[int, int, int]
    signal: str
    dtype: Any
    recorded_gain: NDArray | None
    min_snr: float
    recorded_every: int | None
    noise: Prepared | None

    def frames(self, frames: range, device: torch.device) -> Prepared:
        """Consecutive frames. Those of the `survey` are not read or corrected again."""
        rows = {frame: row for row, frame in enumerate(self._surveyed_frames)}
        parts = []
        for is_surveyed, group in groupby(frames, rows.__contains__):
            first, *others = group
            count = 1 + len(others)
            if is_surveyed:
                parts.append(self.survey.frames.afresh()[rows[first] : rows[first] + count].to(device))
            else:
                raw = self.raw(slice(first, first + count)).to(device)
                numbers = list(range(first, first + count))
                _, limits, lines, screen = self.survey
                recorded = _recorded(raw, *self._corrected(raw, numbers), limits, lines)
                parts.append(recorded.screened(screen(recorded.signal, recorded.valid, self._undoing(numbers))))
        return joined(parts)

    def unscreened(self, frames: range) -> Prepared:
        """Consecutive frames with every line as it is stored, in which only padding is not valid."""
        raw = self.raw(slice(frames.start, frames.stop))
        return _recorded(raw, *self._corrected(raw, list(frames)), faults.ConverterLimits(), RecordedLines())

    @cached_property
    def unscreened_survey(self) -> Prepared:
        return joined([self.unscreened(range(frame, frame + 1)) for frame in self._surveyed_frames])

    @cached_property
    def survey(self) -> _Survey:
        numbers = self._surveyed_frames
        if len(numbers) == self.shape[0]:
            raw = self.raw(slice(None))
        else:
            raw = torch.cat([self.raw(slice(frame, frame + 1)) for frame in numbers])
        signal, valid = self._corrected(raw, numbers)
        samples = raw.flatten() if valid.all() else raw[valid]
        limits = faults.converter_limits(samples, len(numbers), self.dtype)
        if self.signal == "envelope":  # whose zeros are nulls of the speckle
            limits = replace(limits, low=-np.inf)
        lines = recorded_lines(signal, self.recorded_every)
        recorded = _recorded(raw, signal, valid, limits, lines)

        step = faults.converter_step(samples)
        screen = Screen.of(recorded.signal, self.signal, step, self.min_snr, self.noise)
        frames = recorded.screened(screen(recorded.signal, recorded.valid, self._undoing(numbers)))
        return _Survey(frames, limits, lines, screen)

    @cached_property
    def _surveyed_frames(self) -> list[int]:
        frames, depth, lines = self.shape
        count = min(max(_SURVEYED // (depth * lines), 1), frames)
        return [int((index + 0.5) * frames / count) for index in range(count)]

    def _undoing(self, frames: list[int]) -> Tensor | None:
        """(frames, depth, 1) factors that undo the gain that the file records."""
        if self.recorded_gain is None:
            return None
        return torch.from_numpy(10 ** (-self.recorded_gain[frames] / 20))[..., None]

    def _corrected(self, raw: Tensor, frames: list[int]) -> tuple[Tensor, Tensor]:
        """The signal of some `raw` frames without its baseline and recorded gain, and where it is not padding."""
        if all_finite(raw):
            valid = ~faults.padding(raw)
        else:
            absent = raw.isnan()
            raw = raw.masked_fill(absent, 0)
            valid = ~(absent | faults.padding(raw))
        signal = raw  # IQ keeps its mean, which is the coherent part of the echo
        if self.signal == "rf":
            signal = analytic(without_drift((raw - faults.line_offsets(raw, valid)) * valid, valid))
        if (undoing := self._undoing(frames)) is not None:
            signal = signal * undoing.to(signal.device, signal.real.dtype)
        return signal if valid.all() else signal * valid, valid


def _recorded(
    raw: Tensor, signal: Tensor, valid: Tensor, limits: faults.ConverterLimits, lines: RecordedLines
) -> Prepared:
    """With each made-up line replaced by the nearest recorded one, whose statistics are the tissue's."""
    if lines.step > 1:
        nearest = lines.nearest(raw.shape[2], raw.device)
        raw, signal, valid = (values.index_select(2, nearest) for values in (raw, signal, valid))
    return Prepared(signal, None if valid.all() else valid, limits.clipped(raw, valid))
