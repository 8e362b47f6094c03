"""Labelled patches from both simulators, so that a classifier learns the habits of neither."""

from dataclasses import dataclass

import torch

from qusnet.batch import Batch
from qusnet.errors import InputError
from qusnet.scan.grid import Grid
from qusnet.simulate.frames.labelled import FramePatches
from qusnet.simulate.patches import RandomProbePatches
from qusnet.simulate.random import Streams, joined_rows


@dataclass(frozen=True)
class MixedPatches:
    """The first half of each `group` is of `RandomProbePatches`, and the second of `FramePatches`."""

    grid: Grid
    size: tuple[int, int] = (36, 28)
    group: int = 32

    def __post_init__(self) -> None:
        multiple = 2 * FramePatches.group
        if self.group % multiple:
            raise InputError(f"group must be a multiple of {multiple}, not {self.group}")

    def __call__(self, streams: Streams) -> Batch:
        is_plain = [row % self.group < self.group // 2 for row in range(len(streams))]
        return joined_rows(streams, is_plain, self._plain, self._of_frames)

    def _plain(self, streams: Streams) -> Batch:
        rows, lines = self.size  # a config gives a list
        batch = RandomProbePatches(self.grid, (rows, lines), group=self.group // 2)(streams.child("plain"))
        batch["valid"] = torch.ones_like(batch["envelope"], dtype=torch.bool)
        return batch

    def _of_frames(self, streams: Streams) -> Batch:
        return FramePatches(self.grid, self.size)(streams.child("frames"))
