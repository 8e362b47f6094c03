"""Whole frames with true maps, as a map network gets them from a scan."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from qusnet.batch import Batch
from qusnet.errors import InputError
from qusnet.scan.grid import Grid
from qusnet.scan.signal import magnitude
from qusnet.simulate.frames.delivery import deliver
from qusnet.simulate.frames.scanning import scan_tissue
from qusnet.simulate.frames.tissue import Tissue, random_tissue
from qusnet.simulate.frames.twin import scanner_for
from qusnet.simulate.hk import hk_samples
from qusnet.simulate.random import Streams, key_of
from qusnet.simulate.sheet import Sheet
from qusnet.simulate.sheet_files import ProbeSource, load_probe
from qusnet.stats.hk_theory import limit_m

_COARSEST = 0.9  # lines per cell, since a map network takes any sampling
_ANATOMY_CHANCE = 0.3
_LEAST_SNR = 2.0  # below it the tissue has no truth to learn


class _View(NamedTuple):
    """The fields of a `Batch`, and the log10 alpha that it truly has, which is NaN where that cannot be seen."""

    signal: Tensor
    valid: Tensor
    has_phase: Tensor
    sampling: Tensor
    log10_alpha: Tensor


@dataclass(frozen=True)
class WholeFrames:
    """Frames of random scanners and tissue. Within each run of `group`, the first few are independent HK samples.

    A batch holds `signal` (complex, and real-valued where `has_phase` is false), `sampling`, `valid`, and the true maps
    `hk_log10_alpha` and `nakagami_m`, which are NaN where there is no tissue, or noise hides it.

    Attributes:
        independent: Share of frames made of independent samples.
        envelope: Share of the others whose phase is withheld.
        wide: Share of those others whose alpha spans 0.15-60; the rest span 0.5-20, before the beam changes it.
        wide_independent: The same for independent samples.
        coherent: Share of frames with a coherent part, of k up to 1.5.
        probe: Anything that `load_probe` takes, to scan with its twins in place of random scanners.
    """

    grid: Grid
    shape: tuple[int, int] = (192, 128)
    independent: float = 0.25
    envelope: float = 0.18
    wide: float = 0.5
    wide_independent: float = 0.2
    coherent: float = 0.08
    group: int = 4
    probe: ProbeSource | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.independent <= 1 or (self.independent * self.group) % 1:
            raise InputError(f"independent must be a whole number of frames in each group of {self.group}")

    @cached_property
    def _sheet(self) -> Sheet | None:
        return None if self.probe is None else load_probe(self.probe)

    def __call__(self, streams: Streams) -> Batch:
        draws = [random.Random(key_of(key, "settings")) for key in streams.keys]
        is_independent = [row % self.group < self.independent * self.group for row in range(len(streams))]
        wide = [self.wide_independent if each else self.wide for each in is_independent]
        rows, lines = self.shape  # a config gives a list
        tissue = random_tissue(streams, draws, (rows, lines), wide, self.coherent)

        views, order = [], []
        for kind, make in ((True, self._independent_samples), (False, self._echoes)):
            own = [row for row, each in enumerate(is_independent) if each == kind]
            if own:
                chosen = torch.tensor(own).to(streams.device)
                own_tissue = Tissue(*(values[chosen] for values in tissue))
                views.append(make(streams.child("view", own), [draws[row] for row in own], own_tissue))
                order += own
        back = torch.tensor(order).argsort().to(streams.device)
        view = _View(*(torch.cat(parts)[back] for parts in zip(*views, strict=True)))

        m = limit_m(view.log10_alpha.nan_to_num(), tissue.k)
        return Batch(
            signal=view.signal,
            has_phase=view.has_phase,
            sampling=view.sampling,
            valid=view.valid,
            hk_log10_alpha=view.log10_alpha,
            nakagami_m=m.masked_fill(view.log10_alpha.isnan(), torch.nan),
        )

    def _independent_samples(self, streams: Streams, draws: Sequence[random.Random], tissue: Tissue) -> _View:
        envelope = magnitude(hk_samples(streams, tissue.log10_alpha, tissue.k)) * tissue.brightness
        return _View(
            signal=envelope.to(torch.complex64),
            valid=torch.ones_like(envelope, dtype=torch.bool),
            has_phase=torch.zeros(len(streams), dtype=torch.bool, device=streams.device),
            sampling=torch.ones(len(streams), 2, device=streams.device),
            log10_alpha=tissue.log10_alpha,
        )

    def _echoes(self, streams: Streams, draws: Sequence[random.Random], tissue: Tissue) -> _View:
        scanners = [scanner_for(self._sheet, draw, self.grid, self.shape[0], _COARSEST) for draw in draws]
        has_phase = torch.tensor([draw.random() >= self.envelope for draw in draws]).to(streams.device)
        rigs, deliveries, noises = zip(*scanners, strict=True)
        frames = scan_tissue(streams, draws, rigs, noises, tissue, anatomy_chance=_ANATOMY_CHANCE)
        seen = deliver(frames, deliveries, self.grid)
        return _View(
            signal=torch.where(has_phase[:, None, None], seen.signal, magnitude(seen.signal)),
            valid=seen.valid,
            has_phase=has_phase,
            sampling=seen.sampling,
            log10_alpha=frames.log10_alpha.masked_fill(~seen.valid | (frames.snr < _LEAST_SNR), torch.nan),
        )
