"""Labelled RF patches: `label` is 1 for fully developed speckle and 0 for sparse scatterers.

Echoes have the same mean power in both classes, so that neither brightness nor noise gives the class away.
"""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import torch
from torch import Tensor

from qusnet.batch import Batch
from qusnet.scan.grid import Grid, resample
from qusnet.scan.signal import analytic
from qusnet.simulate import scanner
from qusnet.simulate.acquisition import Acquisition, native_shape, sampling_on
from qusnet.simulate.field import Field
from qusnet.simulate.probe import PRESETS, Probe
from qusnet.simulate.random import PER_FRAME, Range, Streams, by_group
from qusnet.simulate.sheet_files import ProbeSource, load_probe

_PAPER_DEPTHS = (0.012, 0.042)

# What `RandomProbePatches` varies, and so what the shipped density model has seen.
_COARSEST = 1.15  # samples per cell: a little below what that model accepts
_VERY_SPARSE_CHANCE = 0.1  # that a sparse patch lies below its stated range
_SPARSEST = 0.05  # scatterers per focal cell in such a patch
_HIGHEST_ALPHA = 80  # past this effective number, more scatterers change nothing but the cost
_COHERENT_CHANCE, _COHERENT_K = 0.04, (0, 1)
_RAMP_DECIBELS = (0.5, 1.5, 3.0)  # one is picked for each group
_STEP_CHANCE = 0.12
_CLIPPED_CHANCE, _CLIP_OVER_RMS = 0.03, (2.5, 4)
_SNR_DECIBELS = (15, 60)


@lru_cache(maxsize=16)
def _patch_field(
    probe: Probe, *, grid: Grid, shape: tuple[int, int], depths: Range, slab: float | None, device: torch.device
) -> Field:
    """The field whose frames lie between the two `depths`, and become `shape` samples on `grid`."""
    cell = Field(probe, shape=(1, 1), tops=depths).cell
    depth, lines = native_shape(shape, grid, cell)
    shallowest, deepest = depths
    lowest_top = max(deepest - depth * probe.depth_step, shallowest)
    return Field(probe, shape=(depth, lines), tops=(shallowest, lowest_top), slab=slab, device=device)


@dataclass(frozen=True)
class FieldPatches:
    """Patches from one probe at random depths, each from a phantom of its own. The defaults are the paper's.

    Attributes:
        probe: A `Probe`, or anything that `load_probe` takes.
        depths: In metres; every patch lies between them. By default a probe file's own, or else the paper's.
        slab: Thickness of the phantom in elevation, in metres, or None for as much as the beam reaches.
        densities: Scatterers per focal resolution cell in the sparse and the dense class.
        variation: Each patch's density is off by up to this fraction.
        snr: Echo power over noise power in dB, or None for no noise.
    """

    grid: Grid
    shape: tuple[int, int] = (256, 32)
    probe: ProbeSource | Probe = "paper"
    depths: Range | None = None
    slab: float | None = 1e-3
    densities: Range = (2.0, 16.0)
    variation: float = 0.0
    snr: float | None = None
    group: int = 1

    @cached_property
    def _probe_and_depths(self) -> tuple[Probe, Range]:
        probe = PRESETS.get(self.probe, self.probe) if isinstance(self.probe, str) else self.probe
        if isinstance(probe, Probe):
            return probe, self.depths or _PAPER_DEPTHS
        sheet = load_probe(probe)
        return sheet.probe, self.depths or sheet.depth_range

    def __call__(self, streams: Streams) -> Batch:
        probe, (first, last) = self._probe_and_depths
        shape, depths = tuple(self.shape), (first, last)  # a config gives lists, which no cache can hash
        field = _patch_field(probe, grid=self.grid, shape=shape, depths=depths, slab=self.slab, device=streams.device)

        sparse, dense = self.densities
        is_dense = streams.chance(0.5)
        density = torch.where(is_dense, dense, sparse) * streams.uniform(1 - self.variation, 1 + self.variation)
        top = streams.uniform(*field.tops)
        signal = field.echoes(streams, top, density[:, None, None])
        if self.snr is not None:
            signal = analytic(scanner.record(signal, streams, self.snr))
        if field.shape != shape:
            signal = resample(signal, field.cell, self.shape)
        return Batch(signal=signal, sampling=sampling_on(self.grid, field.cell, streams), label=is_dense.float())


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
        acquisition = Acquisition(streams.keys[0], self.grid, self.shape, device=streams.device, coarsest=_COARSEST)
        is_dense = streams.chance(0.5)
        density = self._density(streams, is_dense)[:, None, None]
        top = acquisition.tops(len(streams))
        highest_density = _HIGHEST_ALPHA / acquisition.field.alpha_per_density(top, rows=1)
        echoes = acquisition.field.echoes(streams, top, torch.minimum(density, highest_density))

        rf = _imperfect_rf(echoes, streams, ramp_decibels=acquisition.draw.choice(_RAMP_DECIBELS))
        batch = acquisition.deliver(rf, streams)
        batch["label"] = is_dense.float()
        return batch

    def _density(self, streams: Streams, is_dense: Tensor) -> Tensor:
        """(batch,) scatterers per focal cell."""
        lowest_usual, _ = self.sparse
        is_very_sparse = streams.chance(_VERY_SPARSE_CHANCE)
        very_sparse = streams.log_uniform(_SPARSEST, lowest_usual)
        sparse = streams.log_uniform(*self.sparse)
        dense = streams.log_uniform(*self.dense)
        return torch.where(is_dense, dense, torch.where(is_very_sparse, very_sparse, sparse))


def _imperfect_rf(echoes: Tensor, streams: Streams, ramp_decibels: float) -> Tensor:
    """(batch, depth, lines) RF with a gain slope and noise, and sometimes a coherent part, a step or clipping."""
    k = streams.uniform(*_COHERENT_K, PER_FRAME)
    is_coherent = streams.chance(_COHERENT_CHANCE, PER_FRAME)
    echoes = scanner.add_coherent(echoes, streams, k * is_coherent)
    echoes = echoes * scanner.ramps(streams, echoes.shape, ramp_decibels)
    echoes = echoes * scanner.edges(streams, echoes.shape, _STEP_CHANCE)

    is_clipped = streams.chance(_CLIPPED_CHANCE, PER_FRAME)
    clip = torch.where(is_clipped, streams.uniform(*_CLIP_OVER_RMS, PER_FRAME), math.inf)
    snr = streams.uniform(*_SNR_DECIBELS, PER_FRAME)
    return scanner.record(echoes, streams, snr=snr, clip=clip)
