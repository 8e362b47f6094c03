"""Frames with true maps, from random probes and from independent samples, for networks that map any scan."""

import random
from dataclasses import dataclass

import torch
from torch import Tensor

from qusnet.batch import Batch
from qusnet.scan.grid import Grid, pick_frames
from qusnet.scan.signal import magnitude
from qusnet.simulate import scanner, shapes
from qusnet.simulate.hk import hk_samples
from qusnet.simulate.patches import by_group
from qusnet.simulate.random import Streams, key_of
from qusnet.stats.hk_theory import limit_m

_LAYOUTS = {"blobs": 0.62, "fine_blobs": 0.1, "lesions": 0.1, "layers": 0.07, "gradient": 0.05, "uniform": 0.06}
_BRIGHTNESS = {"blobs": 0.55, "fine_blobs": 0.1, "lesions": 0.08, "layers": 0.1, "gradient": 0.07, "uniform": 0.1}


@dataclass(frozen=True)
class MixedScenes:
    """Frames whose density, brightness and coherent part follow separate shapes; each run of `group` shares a source.

    A batch holds `signal` (complex, and real-valued where `has_phase` is false), `sampling`, `valid`, and the true maps
    `hk_log10_alpha` and `nakagami_m`, which are NaN outside `valid`.

    Attributes:
        independent: Share of frames made of independent HK samples.
        envelope: Share of the others whose phase is withheld.
        wide: Share of frames whose alpha spans 0.15-50; the rest span 0.5-20.
        coherent: Share of frames with a coherent part, of k up to 1.5.
    """

    grid: Grid
    shape: tuple[int, int] = (192, 128)
    independent: float = 0.45
    envelope: float = 0.25
    wide: float = 0.2
    coherent: float = 0.1
    group: int = 4

    def __call__(self, streams: Streams) -> Batch:
        return by_group(streams, self.group, self._scenes)

    def _scenes(self, streams: Streams) -> Batch:
        shape = (self.shape[0], self.shape[1])
        draw = random.Random(key_of(streams.keys[0], "source"))
        level = shapes.layout(streams.child("alpha"), shape, _LAYOUTS)
        log10_alpha = torch.where(streams.chance(self.wide, (1, 1)), -0.8 + 2.5 * level, -0.3 + 1.6 * level)
        # Mostly, brightness says nothing about density; in tissue the two often share their borders.
        own = shapes.layout(streams.child("brightness"), shape, _BRIGHTNESS)
        tied = streams.chance(0.12, (1, 1)) * streams.normal((1, 1)) * level
        decibels = (own + tied) * torch.where(streams.chance(0.8, (1, 1)), 12.0, streams.uniform(0, 36, (1, 1)))
        brightness = 10 ** ((decibels - decibels.mean((1, 2), keepdim=True)) / 20)
        k = (
            streams.chance(self.coherent, (1, 1))
            * 1.5
            * shapes.layout(streams.child("k"), shape, {"uniform": 0.7, "lesions": 0.3})
        )

        if draw.random() < self.independent:
            gain = scanner.ramps(streams, shape, draw.choice([0.0, 0.0, 6.0]))
            signal = (magnitude(hk_samples(streams, log10_alpha, k)) * brightness * gain).to(torch.complex64)
            sampling, phase = torch.ones(len(streams), 2, device=streams.device), False
        else:
            delivered, log10_alpha = self._echoes(streams, log10_alpha, brightness, k)
            phase = draw.random() >= self.envelope
            signal = delivered["signal" if phase else "envelope"].to(torch.complex64)
            sampling = delivered["sampling"]

        valid = self._valid(streams, shape) if draw.random() < 0.12 else torch.ones_like(signal, dtype=torch.bool)
        truth = {"hk_log10_alpha": log10_alpha, "nakagami_m": limit_m(log10_alpha, k)}
        return {
            "signal": signal * valid,
            "has_phase": torch.full((len(streams),), phase, device=streams.device),
            "sampling": sampling,
            "valid": valid,
            **{name: values.masked_fill(~valid, torch.nan) for name, values in truth.items()},
        }

    def _echoes(self, streams: Streams, log10_alpha: Tensor, brightness: Tensor, k: Tensor) -> tuple[Batch, Tensor]:
        """What the network gets from point scatterers of about this alpha, and their true log10 alpha."""
        shape = (self.shape[0], self.shape[1])
        acquisition = scanner.Acquisition(streams.keys[0], self.grid, shape, streams.device, coarse=0.2, coarsest=0.8)
        field, top = acquisition.field, acquisition.tops(len(streams))
        per_density = field.alpha_per_density(top, shape[0])
        # Either alpha is flat within a shape, or density is and alpha follows the beam.
        divisor = torch.where(streams.chance(0.6, (1, 1)), per_density, per_density.log().mean(1, keepdim=True).exp())
        alpha = (10**log10_alpha / divisor * per_density).clamp(0.12, 70)
        tiles = (shape[0] // 2, shape[1] // 2)
        echoes = field.echoes(streams, top, pick_frames(alpha / per_density, tiles), pick_frames(brightness, tiles))
        echoes = scanner.add_coherent(echoes, streams, pick_frames(k * brightness, field.shape))
        rf = scanner.record(echoes * scanner.ramps(streams, field.shape, 6.0), streams, streams.uniform(20, 60, (1, 1)))
        return acquisition.deliver(rf, streams), alpha.log10()

    @staticmethod
    def _valid(streams: Streams, shape: tuple[int, int]) -> Tensor:
        """Masks like those that users draw, and like padding."""
        level = shapes.layout(streams.child("mask"), shape, {"blobs": 0.4, "lesions": 0.4, "layers": 0.2})
        return level >= level.mean((1, 2), keepdim=True) - 1e-4
