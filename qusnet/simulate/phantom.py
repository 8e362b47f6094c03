"""Whole Field-style phantoms with their truth."""

from dataclasses import dataclass

import torch
from torch import Tensor

from qusnet.errors import InputError
from qusnet.quantities import ALPHA
from qusnet.scan.grid import pick_frames
from qusnet.simulate import scanner
from qusnet.simulate.beam import strip_centres
from qusnet.simulate.field import Field
from qusnet.simulate.probe import Probe
from qusnet.simulate.random import Streams
from qusnet.stats.hk_theory import limit_m

_TILES = 160  # along each axis, on which the inclusion is drawn
_FEWEST_SAMPLES = 8  # along each axis
_MOST_SAMPLES = 1 << 23  # in a frame, which bounds its memory
_SHALLOWEST_TOP = 0.1  # in focal depths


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
        """The probe's view of the phantom. Settings that cannot be simulated are refused here."""
        depth = round(self.height / self.probe.depth_step)
        lines = round(self.width / self.probe.pitch)
        too_small = min(depth, lines) < _FEWEST_SAMPLES
        too_large = depth * lines > _MOST_SAMPLES
        too_shallow = self.top < _SHALLOWEST_TOP * self.probe.focus
        if too_small or too_large or too_shallow:
            raise InputError(
                f"a phantom needs {_FEWEST_SAMPLES} samples each way, at most {_MOST_SAMPLES:,} in all, and a top "
                f"below a tenth of the focal depth; this one has {depth} x {lines} and starts at {self.top * 1e3:g} mm"
            )
        if not (self.density > 0 and self._inner_density > 0 and self.k >= 0):
            raise InputError("densities must be positive, and k cannot be negative")
        return Field(self.probe, (depth, lines), tops=(self.top, self.top), slab=self.slab, device=torch.device(device))

    @property
    def _inner_density(self) -> float:
        return self.density if self.inclusion is None else self.inclusion

    def scan(self, streams: Streams, field: Field | None = None) -> tuple[Tensor, dict[str, Tensor]]:
        """(frames, depth, lines) RF, one independent frame per stream, and the (depth, lines) true maps.

        Pass the phantom's own `field` to reuse its beams over several calls.
        """
        field = field or self.field(streams.device)
        place = strip_centres(_TILES, streams.device)
        inside = torch.hypot(place[:, None] * self.height, place * self.width) < self.diameter / 2
        density = torch.where(inside, self._inner_density, self.density)[None].float()  # (1, tiles, tiles)
        brightness = torch.where(inside, 10 ** (self.contrast / 20), 1.0)[None]
        top = torch.full((len(streams),), self.top, device=streams.device)

        echoes = field.echoes(streams, top, density.expand(len(streams), -1, -1), brightness)
        if self.k:
            echoes = scanner.add_coherent(echoes, streams, self.k * pick_frames(brightness, field.shape))
        if not self.gain_control:
            echoes = field.attenuate(echoes)
        rf = scanner.record(echoes, streams, snr=self.snr, clip=self.clip)
        return rf, self._truth(field, top[:1], pick_frames(density, field.shape))

    def _truth(self, field: Field, top: Tensor, density: Tensor) -> dict[str, Tensor]:
        """(depth, lines) maps, from one frame's (1,) top and its (1, depth, lines) density."""
        log10_alpha = (density * field.alpha_per_density(top, rows=field.shape[0])).log10()
        nakagami_m = limit_m(log10_alpha, torch.full_like(density, self.k))
        return {"density": density[0], ALPHA: log10_alpha[0], "nakagami_m": nakagami_m[0]}
