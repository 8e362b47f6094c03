"""Labelled patches from both simulators, so that a classifier learns the habits of neither."""

from dataclasses import dataclass

import torch

from qusnet.batch import Batch, batch_of, tensors_of
from qusnet.errors import InputError
from qusnet.scan.grid import Grid
from qusnet.simulate.frames.labelled import FramePatches
from qusnet.simulate.patches import RandomProbePatches
from qusnet.simulate.random import Streams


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
        rows, lines = self.size  # a config gives a list
        half = self.group // 2
        first = [row for row in range(len(streams)) if row % self.group < half]
        second = [row for row in range(len(streams)) if row % self.group >= half]
        plain = RandomProbePatches(self.grid, (rows, lines), group=half)(streams.child("plain", first))
        plain["valid"] = torch.ones_like(plain["envelope"], dtype=torch.bool)
        of_frames = tensors_of(FramePatches(self.grid, (rows, lines))(streams.child("frames", second)))
        back = torch.tensor(first + second).argsort().to(streams.device)
        return batch_of({name: torch.cat([own, of_frames[name]])[back] for name, own in tensors_of(plain).items()})
