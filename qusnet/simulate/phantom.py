"""Whole Field-style phantoms with their truth."""

from dataclasses import dataclass

import torch
from torch import Tensor

from qusnet.errors import InputError
from qusnet.scan.grid import pick_frames
from qusnet.simulate import scanner
from qusnet.simulate.field import Field
from qusnet.simulate.probe import Probe
from qusnet.simulate.random import Streams
from qusnet.stats.hk_theory import limit_m

_TILES = 160
_MAX_SAMPLES = 1 << 23


@dataclass(frozen=True)
class Phantom:
    """A block of scatterers, with a round, central inclusion if `inclusion` gives its density. Lengths in metres.

    Attributes:
        density: Scatterers per focal resolution cell.
        contrast: Brightness of the inclusion in dB, apart from its density.
        k: Coherent amplitude over the diffuse sigma.
        snr: Echo power at the top over noise power, in dB; None for no noise.
        clip: Converter limit, in units of the RF's rms at the top; None for no clipping.
        gain_control: Whether time-gain control makes up for the attenuation.
    """

    probe: Probe
    top: float = 0.01
    height: float = 0.03
    width: float = 0.03
    slab: float | None = 1e-3
    density: float = 16.0
    inclusion: float | None = None
    diameter: float = 0.012
    contrast: float = 0.0
    k: float = 0.0
    snr: float | None = None
    clip: float | None = None
    gain_control: bool = False

    def field(self, device: torch.device | str = "cpu") -> Field:
        shape = (round(self.height / self.probe.depth_step), round(self.width / self.probe.pitch))
        if min(shape) < 8 or shape[0] * shape[1] > _MAX_SAMPLES or self.top < 0.1 * self.probe.focus:
            raise InputError(
                f"a phantom needs 8 samples each way, at most {_MAX_SAMPLES:,} in all, "
                "and a top below a tenth of the focal "
                f"depth; this one has {shape[0]} x {shape[1]} and starts at {self.top * 1e3:g} mm"
            )
        if not (self.density > 0 and (self.inclusion is None or self.inclusion > 0) and self.k >= 0):
            raise InputError("densities must be positive, and k cannot be negative")
        return Field(self.probe, shape, (self.top, self.top), self.slab, device=torch.device(device))

    def scan(self, streams: Streams, field: Field | None = None) -> tuple[Tensor, dict[str, Tensor]]:
        """(frames, depth, lines) RF, one independent frame per stream, and the (depth, lines) true maps."""
        field, device = field or self.field(streams.device), streams.device
        place = (torch.arange(_TILES, device=device) + 0.5) / _TILES - 0.5
        inside = torch.hypot(place[:, None] * self.height, place * self.width) < self.diameter / 2
        density = torch.where(inside, self.inclusion or self.density, self.density)[None].float()
        brightness = torch.where(inside, 10 ** (self.contrast / 20), 1.0)[None]
        top = torch.full((len(streams),), self.top, device=device)

        echoes = field.echoes(streams, top, density.expand(len(streams), -1, -1), brightness)
        density = pick_frames(density, field.shape)
        brightness = pick_frames(brightness, field.shape)
        if self.k:
            echoes = scanner.add_coherent(echoes, streams, self.k * brightness)
        log10_alpha = (density * field.alpha_per_density(top[:1], field.shape[0])).log10()
        truth = {
            "density": density,
            "hk_log10_alpha": log10_alpha,
            "nakagami_m": limit_m(log10_alpha, torch.full_like(density, self.k)),
        }
        rf = scanner.record(echoes if self.gain_control else field.attenuate(echoes), streams, self.snr, self.clip)
        return rf, {name: values[0] for name, values in truth.items()}
