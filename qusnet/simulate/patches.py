"""Labelled RF patches: `label` is 1 for fully developed speckle and 0 for sparse scatterers.

Echoes have the same mean power in both classes, so that neither brightness nor noise gives the class away.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import torch

from qusnet.batch import Batch
from qusnet.scan.grid import Grid, resample
from qusnet.scan.signal import analytic
from qusnet.simulate import scanner
from qusnet.simulate.field import Field
from qusnet.simulate.hk import Range
from qusnet.simulate.probe import Probe, preset
from qusnet.simulate.random import Streams


def by_group(streams: Streams, group: int, make: Callable[[Streams], Batch]) -> Batch:
    """Call `make` on each run of `group` samples and join the results."""
    parts = [
        make(Streams(streams.keys[start : start + group], streams.device)) for start in range(0, len(streams), group)
    ]
    return {name: torch.cat([part[name] for part in parts]) for name in parts[0]}


@lru_cache(maxsize=16)
def _patch_field(
    probe: Probe, grid: Grid, shape: tuple[int, int], depths: Range, slab: float | None, device: torch.device
) -> Field:
    """The field whose frames become `shape` samples on `grid`."""
    zoom = grid.zoom(Field(probe, (1, 1), depths).cell)
    native = (round(shape[0] / zoom[0]), round(shape[1] / zoom[1]))
    return Field(
        probe, native, (depths[0], max(depths[1] - native[0] * probe.depth_step, depths[0])), slab, device=device
    )


@dataclass(frozen=True)
class FieldPatches:
    """Patches from one probe at random depths, each from a phantom of its own. The defaults are the paper's.

    Attributes:
        probe: A preset's name, or a `Probe`.
        densities: Scatterers per focal resolution cell in the sparse and the dense class.
        variation: Each patch's density is off by up to this fraction.
        snr: Echo power over noise power in dB, or None for no noise.
    """

    grid: Grid
    shape: tuple[int, int] = (256, 32)
    probe: str | Probe = "paper"
    depths: Range = (0.012, 0.042)
    slab: float | None = 1e-3
    densities: Range = (2.0, 16.0)
    variation: float = 0.0
    snr: float | None = None
    group: int = 1

    def __call__(self, streams: Streams) -> Batch:
        probe = preset(self.probe) if isinstance(self.probe, str) else self.probe
        field = _patch_field(probe, self.grid, tuple(self.shape), tuple(self.depths), self.slab, streams.device)
        label = streams.chance(0.5)
        density = torch.where(label, self.densities[1], self.densities[0]) * streams.uniform(
            1 - self.variation, 1 + self.variation
        )
        echoes = field.echoes(streams, streams.uniform(*field.tops), density[:, None, None])
        signal = echoes if self.snr is None else analytic(scanner.record(echoes, streams, self.snr))
        return {
            "signal": signal if field.shape == tuple(self.shape) else resample(signal, field.cell, self.shape),
            "sampling": torch.tensor(self.grid.sampling(field.cell)).to(streams.device).expand(len(streams), 2),
            "label": label.float(),
        }


@dataclass(frozen=True)
class RandomProbePatches:
    """Patches from random probes, depths, sampling, gain slopes, brightness steps and noise.

    Each run of `group` shares a probe. `sparse` and `dense` are ranges of scatterers per focal resolution cell.
    """

    grid: Grid
    shape: tuple[int, int]
    sparse: Range = (1.0, 3.5)
    dense: Range = (10.0, 24.0)
    group: int = 32

    def __call__(self, streams: Streams) -> Batch:
        return by_group(streams, self.group, self._acquire)

    def _acquire(self, streams: Streams) -> Batch:
        acquisition = scanner.Acquisition(
            streams.keys[0], self.grid, self.shape, streams.device, coarse=0.2, coarsest=1.15
        )
        label = streams.chance(0.5)
        sparse = torch.where(
            streams.chance(0.1), streams.log_uniform(0.05, self.sparse[0]), streams.log_uniform(*self.sparse)
        )
        density = torch.where(label, streams.log_uniform(*self.dense), sparse)
        top = acquisition.tops(len(streams))
        # Past an effective number of 80, more scatterers change nothing but the cost.
        echoes = acquisition.field.echoes(
            streams, top, torch.minimum(density[:, None, None], 80 / acquisition.field.alpha_per_density(top, 1))
        )
        echoes = scanner.add_coherent(echoes, streams, streams.uniform(0, 1, (1, 1)) * streams.chance(0.04, (1, 1)))
        echoes = echoes * scanner.ramps(streams, echoes.shape, acquisition.draw.choice([0.5, 1.5, 3.0]))
        echoes = echoes * scanner.edges(streams, echoes.shape, 0.12)
        clip = torch.where(streams.chance(0.03, (1, 1)), streams.uniform(2.5, 4, (1, 1)), math.inf)
        rf = scanner.record(echoes, streams, streams.uniform(15, 60, (1, 1)), clip)
        return {**acquisition.deliver(rf, streams), "label": label.float()}
