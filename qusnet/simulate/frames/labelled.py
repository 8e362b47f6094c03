"""Patches of whole frames, labelled 1 for fully developed speckle and 0 for sparse scatterers."""

import math
import random
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from qusnet.batch import Batch
from qusnet.errors import InputError
from qusnet.scan.grid import Grid
from qusnet.scan.signal import lanczos, magnitude
from qusnet.simulate.frames.delivery import deliver
from qusnet.simulate.frames.records import batched
from qusnet.simulate.frames.rig import FAR
from qusnet.simulate.frames.scanning import scan_tissue
from qusnet.simulate.frames.tissue import random_tissue
from qusnet.simulate.frames.twin import scanner_for
from qusnet.simulate.random import Range, Streams, key_of, log_uniform
from qusnet.simulate.sheet import Sheet
from qusnet.simulate.sheet_files import ProbeSource, load_probe

_ACROSS = 2  # patches side by side, which share their density
_GUARD = 3  # rows above and below each patch, which keep the echoes of another density out of it
_COARSEST = 1.15  # lines per cell: a little below what the shipped model accepts
_VERY_SPARSE_CHANCE, _SPARSEST = 0.1, 0.1
# Of one scatterer of normal amplitude in each -6 dB cell of a Gaussian beam: an ellipsoid, or an ellipse in a plane.
_ALPHA_IN_VOLUME, _ALPHA_IN_PLANE = 1.53, 0.96
_END_CHANCE = 0.4  # of a rig's cut-off apertures being kept; every patch here lies at one of the frame's sides
_UNEVEN_CHANCE, _STRONGEST_CONTRAST = 0.4, 2.2  # times that of the tissue's own layout
_SHADED_CHANCE = 0.4
_ANATOMY_CHANCE = 0.1  # these frames are small
_COHERENT_CHANCE = 0.04
_FINEST_SCAN = (4.5, 1.8)  # its samples and lines for each of the grid's


class _Extras[Value: (float, Tensor)](NamedTuple):
    contrast: Value
    shading: Value
    rows_per_sample: Value
    """With the next, how much finer than the grid the scan was that an envelope is picked from."""
    lines_per_sample: Value
    offset: Value


def _picking(size: int, fineness: Tensor, offset: Tensor) -> Tensor:
    """(batch, size, size) weights that move each sample to the nearest one of a finer scan, as picking does."""
    place = torch.arange(size, device=offset.device)
    nearest = ((place[:, None] * fineness + offset).round() - offset) / fineness
    return lanczos(nearest - place).to(torch.complex64)


@dataclass(frozen=True)
class FramePatches:
    """Each run of `group` patches is cut from one frame. Brightness, borders and reflectors say nothing of the class.

    `sparse` and `dense` are ranges of scatterers per resolution cell at the focus. The default `size` is that of
    the window which the shipped model reads a frame through. With a `probe`, its twins do the scanning.
    """

    grid: Grid
    size: tuple[int, int] = (36, 28)
    sparse: Range = (1.0, 3.5)
    dense: Range = (10.0, 24.0)
    group: int = 8
    probe: ProbeSource | None = None

    def __post_init__(self) -> None:
        if self.group % _ACROSS:
            raise InputError(f"group must be a multiple of {_ACROSS}, not {self.group}")

    @cached_property
    def _sheet(self) -> Sheet | None:
        return None if self.probe is None else load_probe(self.probe)

    def _density(self, draw: random.Random, is_dense: bool) -> float:
        if is_dense:
            return log_uniform(draw, *self.dense)
        if draw.random() < _VERY_SPARSE_CHANCE:
            return log_uniform(draw, _SPARSEST, self.sparse[0])
        return log_uniform(draw, *self.sparse)

    def _patches(self, frames: Tensor) -> Tensor:
        """(frames, rows, lines) -> (frames * group, *size)."""
        bands = frames.unflatten(1, (self.group // _ACROSS, -1))[:, :, _GUARD:-_GUARD]
        return bands.unflatten(3, (_ACROSS, -1)).transpose(2, 3).flatten(0, 2)

    def __call__(self, streams: Streams) -> Batch:
        streams = streams.child("frame", list(range(0, len(streams), self.group)))
        draws = [random.Random(key_of(key, "settings")) for key in streams.keys]
        bands, band_rows = self.group // _ACROSS, self.size[0] + 2 * _GUARD
        rows, lines = bands * band_rows, _ACROSS * self.size[1]

        scanners, extras, labels, log10_alphas = [], [], [], []
        for draw in draws:
            scanner = scanner_for(self._sheet, draw, self.grid, rows, _COARSEST)
            rig, delivery, _ = scanner
            scanners.append(
                scanner if draw.random() < _END_CHANCE else scanner._replace(rig=rig._replace(overhang=FAR))
            )
            extras.append(self._random_extras(draw, delivery.measured_depth, delivery.measured_lines))
            own_labels = [draw.random() < 0.5 for _ in range(bands)]
            per_density = _ALPHA_IN_VOLUME if rig.height else _ALPHA_IN_PLANE
            log10_alphas.append([math.log10(per_density * self._density(draw, label)) for label in own_labels])
            labels += own_labels
        extra: _Extras[Tensor] = batched(extras, streams.device)

        tissue = random_tissue(streams, draws, (rows, lines), [0.0] * len(draws), _COHERENT_CHANCE)
        by_row = torch.tensor(log10_alphas).to(streams.device).repeat_interleave(band_rows, 1)
        tissue = tissue._replace(
            log10_alpha=by_row[..., None].expand(-1, -1, lines),
            brightness=tissue.brightness**extra.contrast,
            shading=tissue.shading**extra.shading,
        )
        rigs, deliveries, noises = zip(*scanners, strict=True)
        frames = scan_tissue(streams, draws, rigs, noises, tissue, anatomy_chance=_ANATOMY_CHANCE, at_focus=True)
        seen = deliver(frames, deliveries, self.grid)
        down = _picking(rows, extra.rows_per_sample, extra.offset)
        across = _picking(lines, extra.lines_per_sample, extra.offset)
        return Batch(
            signal=self._patches(seen.signal),
            envelope=self._patches(magnitude(down @ seen.signal @ across.mT) * seen.valid),
            valid=self._patches(seen.valid),
            sampling=seen.sampling.repeat_interleave(self.group, 0),
            label=torch.tensor(labels).float().to(streams.device).repeat_interleave(_ACROSS),
        )

    def _random_extras(self, draw: random.Random, *sampling: float) -> _Extras[float]:
        """A scan that is coarser than the grid keeps its own samples."""
        rows, lines = (
            draw.uniform(1, finest) if own == wanted else 1.0
            for own, wanted, finest in zip(sampling, self.grid.cell, _FINEST_SCAN, strict=True)
        )
        return _Extras(
            contrast=draw.uniform(0, _STRONGEST_CONTRAST) if draw.random() < _UNEVEN_CHANCE else 0.0,
            shading=draw.random() < _SHADED_CHANCE,
            rows_per_sample=rows,
            lines_per_sample=lines,
            offset=draw.random() if min(rows, lines) > 1 else 0.0,
        )
