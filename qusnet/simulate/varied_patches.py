"""The classification paper's patches, mixed with those of other probes.

A CNN that has seen one probe reads that probe's defocus from the speckle's texture, and misreads any other's.
"""

import random
from dataclasses import dataclass

from qusnet.batch import Batch
from qusnet.errors import InputError
from qusnet.simulate.patches import FieldPatches, RandomProbePatches
from qusnet.simulate.random import Streams, joined_rows, key_of


@dataclass(frozen=True)
class VariedPatches(FieldPatches):
    """As `FieldPatches`, but each run of `group` has the chance `varied` of coming from a random probe."""

    varied: float = 0.75
    group: int = 8  # a probe's beam costs about as much as this many patches

    def __post_init__(self) -> None:
        if not 0 <= self.varied <= 1:
            raise InputError(f"varied is a share from 0 to 1, not {self.varied}")

    def __call__(self, streams: Streams) -> Batch:
        by_group = [random.Random(key_of(key, "varied")).random() < self.varied for key in streams.keys[:: self.group]]
        is_varied = [by_group[row // self.group] for row in range(len(streams))]
        return joined_rows(streams, is_varied, self._of_random_probes, super().__call__)

    def _of_random_probes(self, streams: Streams) -> Batch:
        sparse, dense = self.densities
        rows, lines = self.shape  # a config gives a list
        batch = RandomProbePatches(self.grid, (rows, lines), (sparse, sparse), (dense, dense), self.group)(streams)
        del batch["envelope"]
        return batch
