"""Random acquisitions that reach a network as real scans do."""

import math
import random
from dataclasses import replace

import torch
from torch import Tensor

from qusnet.batch import Batch
from qusnet.scan.grid import Grid, Pair, resample
from qusnet.scan.signal import analytic, magnitude
from qusnet.simulate.field import Field, beam_at
from qusnet.simulate.probe import Probe, random_probe
from qusnet.simulate.pulse import SAMPLES_PER_TOP_CYCLE, pulse_band
from qusnet.simulate.random import Streams, log_uniform

_DEFOCUS_SPREADS = (0.5, 1.5, 3)  # standard deviations, in depths of field, of which one is picked
_DEPTH_OF_FIELD = 3  # wavelengths times the f-number squared
_SHALLOWEST_MIDDLE, _DEEPEST_MIDDLE = 0.4, 2.0  # of a frame, in focal depths
_SHALLOWEST_TOP = 0.3  # in focal depths

_COARSE_LINES_CHANCE = 0.2  # of fewer lines per cell than the grid asks for
_COARSE_DEPTH_CHANCE = 0.1  # the same along depth
_MOST_LINES_PER_CELL = 4.5

# The cell that a scan measures is an average over depths and media, so it is off for any one patch.
# These are the mean and the standard deviation of ln(measured / true).
_DEPTH_CELL_ERROR = (0.03, 0.08)
_LINES_CELL_ERROR = (0.03, 0.13)

_ONE_BEAM_CELLS = 30  # a frame no deeper than this is seen through a single beam
_BEAM_SPACING = 0.15  # in focal depths; wider than a `Field`'s own, since each beam here serves only a few frames

_SCRAMBLED_CHANCE = 0.1  # some scanners scramble the lines' phases
_CONJUGATE_CHANCE = 0.5  # the sign of Q is a convention


def native_shape(shape: tuple[int, int], grid: Grid, cell: Pair) -> tuple[int, int]:
    """The (depth, lines) of a frame with `cell` samples per resolution cell that becomes `shape` on `grid`."""
    depth, lines = shape
    depth_zoom, lines_zoom = grid.zoom(cell)
    return round(depth / depth_zoom), round(lines / lines_zoom)


def sampling_on(grid: Grid, cell: Pair, streams: Streams) -> Tensor:
    """The (batch, 2) `sampling` of frames with `cell` samples per resolution cell, once they are on `grid`."""
    return torch.tensor(grid.sampling(cell)).to(streams.device).expand(len(streams), 2)


def _random_middle(draw: random.Random, probe: Probe) -> float:
    """The depth of a frame's middle. Depth of field scales with the f-number squared, so defocus is drawn in it."""
    depths_of_field = draw.choice(_DEFOCUS_SPREADS) * draw.gauss(0, 1)
    focal_depths = depths_of_field * _DEPTH_OF_FIELD * probe.wavelength * probe.focus / probe.transmit_aperture**2
    return probe.focus * min(max(math.exp(focal_depths), _SHALLOWEST_MIDDLE), _DEEPEST_MIDDLE)


def _as_measured(draw: random.Random, cell: Pair) -> Pair:
    """A true cell in samples and lines, with the errors of measuring it. No scan measures less than one line."""
    samples, lines = cell
    samples *= math.exp(draw.gauss(*_DEPTH_CELL_ERROR))
    lines *= math.exp(draw.gauss(*_LINES_CELL_ERROR))
    return samples, max(lines, 1.0)


class Acquisition:
    """A random probe, depth and sampling whose frames become `shape` samples on a network's `grid`.

    An axis sometimes has fewer samples per cell than the grid asks for, down to `coarsest`.

    Attributes:
        draw: For further choices that all its frames share.
        cell: Samples and lines per resolution cell, as a scan would measure them.
        grid: The network's, or one that is coarser along depth.
    """

    def __init__(self, key: int, grid: Grid, shape: tuple[int, int], *, device: torch.device, coarsest: float) -> None:
        self.draw = draw = random.Random(key)
        self.shape = shape
        probe = random_probe(draw)
        middle = _random_middle(draw, probe)
        grain = beam_at(probe, middle).grain

        grid_samples, grid_lines = grid.cell
        if draw.random() < _COARSE_LINES_CHANCE:
            lines_per_cell = draw.uniform(coarsest, grid_lines)
        else:
            lines_per_cell = log_uniform(draw, grid_lines, _MOST_LINES_PER_CELL)
        fs = max(probe.fs, SAMPLES_PER_TOP_CYCLE * pulse_band(probe).high)
        probe = replace(probe, pitch=grain.across / lines_per_cell, fs=fs)
        samples_per_cell = grain.depth / probe.depth_step
        self.cell = _as_measured(draw, (samples_per_cell, lines_per_cell))

        # RF is never coarse along depth, so there it is the resampling that makes it so.
        if draw.random() < _COARSE_DEPTH_CHANCE and not grid.upsample:
            grid_samples = draw.uniform(coarsest, grid_samples)
        self.grid = Grid((grid_samples, grid_lines), grid.upsample)

        depth, lines = native_shape(shape, self.grid, self.cell)
        top = max(middle - depth * probe.depth_step / 2, _SHALLOWEST_TOP * probe.focus)
        spacing = _BEAM_SPACING if depth > _ONE_BEAM_CELLS * samples_per_cell else math.inf
        self.field = Field(probe, (depth, lines), tops=(top, top), beam_spacing=spacing, device=device)

    def tops(self, count: int) -> Tensor:
        """(count,) depths of the frames' first samples, which are all the same."""
        return torch.full((count,), self.field.tops[0], device=self.field.device)

    def deliver(self, rf: Tensor, streams: Streams) -> Batch:
        """The complex `signal` and the `envelope` that a network would get from this RF, and their `sampling`."""
        signal = analytic(rf)
        _, _, lines = signal.shape
        if self.draw.random() < _SCRAMBLED_CHANCE:
            signal = signal * torch.sgn(streams.complex_normal((1, lines)))
        if self.draw.random() < _CONJUGATE_CHANCE:
            signal = signal.conj().resolve_conj()
        return Batch(
            signal=resample(signal, self.cell, self.shape),
            envelope=resample(magnitude(signal), self.cell, self.shape),
            sampling=sampling_on(self.grid, self.cell, streams),
        )
