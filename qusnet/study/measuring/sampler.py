"""Gathering a region's speckle as its frames stream past, in memory that does not grow with their number."""

from collections.abc import Sequence

import torch
from torch import Tensor

from qusnet.stats.correlation import Correlation
from qusnet.stats.frame_pairs import RelatedFrames, octaves_of
from qusnet.study.measuring.speckle import Speckle
from qusnet.study.measuring.view import RegionFrame, RegionView

_KEPT_SAMPLES = 1 << 21  # which fix m to 0.001
_PATCH_SAMPLES = 1 << 18  # over all patches, which fix the correlation within frames to a few percent
_MOST_PATCHES = 16
_DOUBT = 2.0  # times the variance that speckle gives the frames' brightness, which is taken off theirs


class Turns:
    """Picks about `count` evenly spaced frames. If one is passed over, the next that is offered takes its turn."""

    def __init__(self, frames: Sequence[int], count: int) -> None:
        self._due = sorted({frames[turn * len(frames) // count] for turn in range(count)})

    def takes(self, frame: int) -> bool:
        waiting = len(self._due)
        self._due = [due for due in self._due if due > frame]
        return len(self._due) < waiting


class Sampler:
    """Of some `frames` of a view, which arrive in order.

    Attributes:
        count: The region's samples with an echo so far, and `clipped` those of them at the converter's limits.
    """

    def __init__(self, view: RegionView, frames: Sequence[int]) -> None:
        self._view, self.frames = view, frames
        self.area = int(view.areas[list(frames)].sum())
        self.count = self.clipped = 0
        self._random = torch.Generator().manual_seed(0)
        self._flat: list[Tensor] = []
        self._bright: list[Tensor] = []
        self._counts: list[int] = []
        self._levels: list[Tensor] = []

        rows, lines = (side.stop - side.start for side in view.patch)
        self._patch_turns = Turns(frames, min(max(_PATCH_SAMPLES // (rows * lines), 1), _MOST_PATCHES))
        self._patches: list[Tensor] = []
        self._octaves = octaves_of(frames)
        self._compared = {frame for octave in self._octaves for pair in octave.pairs for frame in pair}
        self._pictures: dict[int, Tensor] = {}

    def add(self, number: int, frame: RegionFrame) -> None:
        if number in self._compared:
            self._pictures[number] = frame.around[self._view.picture].clone()
        places = frame.used.flatten().nonzero()[:, 0]
        count = len(places)
        if not count:
            return
        self.count += count
        self.clipped += frame.clipped
        if self._patch_turns.takes(number):
            self._patches.append(frame.around[self._view.patch].clone())
        if self.area > _KEPT_SAMPLES:
            kept = round(count * _KEPT_SAMPLES / self.area)
            places = places[torch.randint(count, (kept,), generator=self._random).to(places.device)]
        self._flat.append(frame.flat.take(places))
        self._bright.append(frame.bright.take(places))
        self._counts.append(count)
        self._levels.append(frame.flat.nanmean())

    def _levelled(self, correlation: Correlation) -> list[Tensor]:
        """The flat samples without the change of brightness between frames, as far as speckle does not explain it."""
        logs = torch.stack(self._levels).double().log().nan_to_num(neginf=0)
        counts = logs.new_tensor(self._counts)
        logs = logs - logs @ counts / self.count
        amplitudes = correlation.patches[~correlation.patches.isnan()]
        of_a_sample = amplitudes.var() / amplitudes.mean() ** 2 * correlation.within_frames(lambda values: values)
        of_speckle = (len(logs) - 1) * of_a_sample
        trust = (1 - _DOUBT * of_speckle / (logs.square() @ counts)).clamp(min=0).nan_to_num()
        return [flat * factor for flat, factor in zip(self._flat, (-trust * logs).exp().tolist(), strict=True)]

    def speckle(self) -> Speckle:
        """Once every frame has passed, and at least one had an echo."""
        related = RelatedFrames.of(self._pictures, self._octaves, len(self.frames))
        correlation = Correlation(torch.stack(self._patches), related)
        flat = self._levelled(correlation) if self._view.compensate else self._flat
        return Speckle(torch.cat(flat).double(), torch.cat(self._bright).double(), self.count, correlation)
