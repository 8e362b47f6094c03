"""What a scanner adds to echoes, and random acquisitions that reach a network as real scans do."""

import math
import random
from dataclasses import replace

import torch
from torch import Tensor

from qusnet.scan.grid import Grid, Pair, resample
from qusnet.scan.signal import analytic, magnitude
from qusnet.simulate.beam import pulse_band
from qusnet.simulate.field import Field, beam_at
from qusnet.simulate.probe import log_uniform, random_probe
from qusnet.simulate.random import Streams


def add_coherent(echoes: Tensor, streams: Streams, k: Tensor, brightness: Tensor | float = 1.0) -> Tensor:
    """Add the echo of regularly spaced scatterers: a tone at the spectral centroid, of k times the diffuse sigma."""
    turn = (echoes[:, 1:] * echoes[:, :-1].conj()).sum((1, 2)).angle()[:, None, None]
    phase = turn * torch.arange(echoes.shape[1], device=echoes.device)[:, None] + streams.uniform(
        0, 2 * math.pi, (1, 1)
    )
    return echoes + torch.polar(torch.ones_like(phase), phase) * (k * brightness * math.sqrt(0.5))


def record(echoes: Tensor, streams: Streams, snr: Tensor | float | None, clip: Tensor | float | None = None) -> Tensor:
    """RF from echoes of unit mean intensity: white noise `snr` dB down, then clipping at `clip` times their rms."""
    rf = echoes.real
    if snr is not None:
        rf = rf + streams.normal(tuple(rf.shape[1:])) * (math.sqrt(0.5) * 10 ** (-snr / 20))
    limit = torch.as_tensor(math.inf if clip is None else clip, device=rf.device) * math.sqrt(0.5)
    return rf.clamp(-limit, limit)


def ramps(streams: Streams, shape: tuple[int, ...], decibels: float) -> Tensor:
    """Gain that slopes by about `decibels` over the depth, and by a third of that across the lines."""
    down, across = (torch.linspace(-0.5, 0.5, size, device=streams.device) for size in shape[-2:])
    return 10 ** ((streams.normal((1, 1)) * down[:, None] + streams.normal((1, 1)) * across / 3) * (decibels / 20))


def edges(streams: Streams, shape: tuple[int, ...], chance: float) -> Tensor:
    """With the given chance, a step in brightness of up to 30 dB at any angle, soft or sharp."""
    down, across = (torch.linspace(-1, 1, size, device=streams.device) for size in shape[-2:])
    angle = streams.uniform(0, 2 * math.pi, (1, 1))
    distance = down[:, None] * angle.cos() + across * angle.sin() + streams.uniform(-1, 1, (1, 1))
    decibels = streams.log_uniform(3, 30, (1, 1)) * streams.chance(chance, (1, 1))
    return 10 ** (-decibels / 20 * (distance / streams.uniform(0.04, 0.3, (1, 1))).sigmoid())


class Acquisition:
    """A random probe, depth and sampling whose frames become `shape` samples on a network's `grid`.

    `coarse` is the chance that an axis has fewer samples per cell than the grid asks for, down to `coarsest`.
    """

    def __init__(
        self, key: int, grid: Grid, shape: tuple[int, int], device: torch.device, coarse: float, coarsest: float
    ) -> None:
        draw = self.draw = random.Random(key)
        probe = random_probe(draw)
        # Depth of field scales with the f-number squared, so defocus is drawn in those units.
        defocus = (
            draw.choice([0.5, 1.5, 3])
            * draw.gauss(0, 1)
            * 3
            * probe.wavelength
            * probe.focus
            / probe.transmit_aperture**2
        )
        middle = probe.focus * min(max(math.exp(defocus), 0.4), 2.0)
        grain = beam_at(probe, middle).grain

        lines_per_cell = (
            draw.uniform(coarsest, grid.cell[1]) if draw.random() < coarse else log_uniform(draw, grid.cell[1], 4.5)
        )
        self.probe = replace(probe, pitch=grain[1] / lines_per_cell, fs=max(probe.fs, 2.1 * pulse_band(probe)[1]))
        true = (grain[0] / self.probe.depth_step, lines_per_cell)
        # The cell that a scan measures is an average over depths and media, so it is off for any one patch.
        self.cell: Pair = (
            true[0] * math.exp(draw.gauss(0.03, 0.08)),
            max(true[1] * math.exp(draw.gauss(0.03, 0.13)), 1.0),
        )
        depth_cell = draw.uniform(coarsest, grid.cell[0]) if draw.random() < coarse / 2 else grid.cell[0]
        self.grid, self.shape = Grid((depth_cell, grid.cell[1])), shape

        zoom = self.grid.zoom(self.cell)
        native = (round(shape[0] / zoom[0]), round(shape[1] / zoom[1]))
        top = max(middle - native[0] * self.probe.depth_step / 2, 0.3 * probe.focus)
        spacing = 0.15 if native[0] > 30 * true[0] else math.inf
        self.field = Field(self.probe, native, (top, top), beam_spacing=spacing, device=device)

    def tops(self, count: int) -> Tensor:
        return torch.full((count,), self.field.tops[0], device=self.field.device)

    def deliver(self, rf: Tensor, streams: Streams) -> dict[str, Tensor]:
        """The complex `signal` and the `envelope` that a network would get from this RF, and their `sampling`."""
        signal = analytic(rf)
        if self.draw.random() < 0.1:  # some scanners scramble the lines' phases
            signal = signal * torch.sgn(streams.complex_normal((1, signal.shape[2])))
        if self.draw.random() < 0.5:  # the sign of Q is a convention
            signal = signal.conj().resolve_conj()
        return {
            "signal": resample(signal, self.cell, self.shape),
            "envelope": resample(magnitude(signal), self.cell, self.shape),
            "sampling": torch.tensor(self.grid.sampling(self.cell)).to(rf.device).expand(len(rf), 2),
        }
