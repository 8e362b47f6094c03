"""Whole Field-style phantoms with their truth."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from qusnet.errors import InputError
from qusnet.quantities import ALPHA, DENSITY
from qusnet.scan.grid import pick_frames
from qusnet.scan.signal import amplitude_of
from qusnet.simulate import scanner
from qusnet.simulate.beam import strip_centres
from qusnet.simulate.field import EFFECTIVE_SHARE, Field
from qusnet.simulate.probe import Probe
from qusnet.simulate.random import Streams
from qusnet.simulate.volumes import CUBIC_MILLIMETRE, beam_volumes
from qusnet.spectral.backscatter import form_factor
from qusnet.stats.hk_theory import limit_m

_TILES = 160  # along each axis, on which the inclusion is drawn
_FEWEST_SAMPLES = 8  # along each axis
_MOST_SAMPLES = 1 << 23  # in a frame, which bounds its memory
SHALLOWEST_TOP = 0.1  # in focal depths
_LARGEST_SCATTERER = 0.8  # wavelengths, at which the centre frequency is down by 23 dB
_BACKSCATTER = 1e-3  # 1/(cm sr) of points at the centre frequency: about a liver's, since echoes have no scale
_WIDEST_SECTOR = 2.1  # radians


@dataclass(frozen=True)
class Phantom:
    """A block of scatterers, with a round, central inclusion if `inclusion` gives its density. Lengths in metres.

    Where lines fan out, its `width` is that of their arc at the focal depth.

    Attributes:
        density: Scatterers per focal resolution cell.
        scatterers: Effective scatterers per cubic millimetre, in place of that; `inclusion` is then in that unit too.
        scatterer_size: Their diameter, for a Gaussian form factor; 0 for points.
        contrast: Brightness of the inclusion in dB, apart from its density.
        k: Coherent amplitude over the diffuse sigma.
        snr: Echo power at the top over noise power in dB, or that at even steps down the frame; None for no noise.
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
    snr: float | tuple[float, ...] | None = None
    clip: float | None = None
    gain_control: bool = False
    scatterers: float | None = None
    scatterer_size: float = 0.0

    def field(self, device: torch.device | str = "cpu") -> Field:
        """The probe's view of the phantom. Settings that cannot be simulated are refused here."""
        depth = round(self.height / self.probe.depth_step)
        lines = round(self.width / self.probe.pitch)
        too_small = min(depth, lines) < _FEWEST_SAMPLES
        too_large = depth * lines > _MOST_SAMPLES
        too_shallow = self.top < SHALLOWEST_TOP * self.probe.focus
        if too_small or too_large or too_shallow:
            raise InputError(
                f"a phantom needs {_FEWEST_SAMPLES} samples each way, at most {_MOST_SAMPLES:,} in all, and a top "
                f"below a tenth of the focal depth; this one has {depth} x {lines} and starts at {self.top * 1e3:g} mm"
            )
        if not (self._outer_density > 0 and self._inner_density > 0 and self.k >= 0):
            raise InputError("densities must be positive, and k cannot be negative")
        if not 0 <= self.scatterer_size <= _LARGEST_SCATTERER * self.probe.wavelength:
            raise InputError(f"scatterers can be up to {_LARGEST_SCATTERER * self.probe.wavelength * 1e6:.0f}um across")
        if self.scatterers and (self.slab or not self.probe.height):
            raise InputError("scatterers per cubic millimetre need a probe with a height, and no slab")
        face_width = lines * self.probe.line_spacing(0)
        is_beyond_sector = self.probe.array == "phased" and self.width > _WIDEST_SECTOR * self.probe.focus
        if face_width > self.probe.array_width + self.probe.pitch or is_beyond_sector:
            raise InputError(f"a width of {self.width * 1e3:g} mm is more than this probe can scan")
        return Field(self.probe, (depth, lines), tops=(self.top, self.top), slab=self.slab, device=torch.device(device))

    @property
    def _outer_density(self) -> float:
        return self.density if self.scatterers is None else self.scatterers

    @property
    def _inner_density(self) -> float:
        return self._outer_density if self.inclusion is None else self.inclusion

    def scan(self, streams: Streams, field: Field | None = None) -> tuple[Tensor, dict[str, Tensor]]:
        """(frames, depth, lines) RF, one independent frame per stream, and the (depth, lines) true maps.

        Pass the phantom's own `field` to reuse its beams over several calls.
        """
        field = field or self.field(streams.device)
        place = strip_centres(_TILES, streams.device)
        depths = self.top + (place + 0.5) * self.height
        spread = torch.tensor([self.probe.spread(depth) for depth in depths.tolist()])
        across = place * self.width * spread.to(streams.device)[:, None]
        inside = torch.hypot(place[:, None] * self.height, across) < self.diameter / 2
        density = torch.where(inside, self._inner_density, self._outer_density)[None].float()  # (1, tiles, tiles)
        if self.scatterers:
            density = density * (field.focal_cell / CUBIC_MILLIMETRE / EFFECTIVE_SHARE)
        brightness = torch.where(inside, 10 ** (self.contrast / 20), 1.0)[None]
        top = torch.full((len(streams),), self.top, device=streams.device)

        strewn = density * _widening(field) if self._fills_beam(field) else density
        echoes = field.echoes(streams, top, strewn.expand(len(streams), -1, -1), brightness)
        if self.k:
            echoes = scanner.add_coherent(echoes, streams, self.k * pick_frames(brightness, field.shape))
        if self.scatterer_size:
            echoes = self._through_form_factor(echoes)
        left = torch.ones(1, 1, device=streams.device) if self.gain_control else field.attenuation()
        rf = scanner.record(echoes * (left / left[0]), streams, snr=self._snr_by_row(field), clip=self.clip) * left[0]
        return rf, self._truth(field, top[:1], pick_frames(density, field.shape), pick_frames(strewn, field.shape))

    def backscatter(self, frequency: Tensor) -> Tensor:
        """In 1/(cm sr), at frequencies in hertz. Points scatter as the fourth power of frequency."""
        return _BACKSCATTER * (frequency / self.probe.fc) ** 4 * self._form_factor(frequency).square()

    def _form_factor(self, frequency: Tensor) -> Tensor:
        """As an amplitude."""
        return amplitude_of(form_factor(math.pi * frequency / self.probe.sound_speed * self.scatterer_size))

    def _through_form_factor(self, echoes: Tensor) -> Tensor:
        """An analytic signal has no negative frequencies, so the upper half of its transform is positive too."""
        depth = echoes.shape[1]
        size = 2 * depth  # so that the bright top does not wrap around
        frequency = torch.arange(size, device=echoes.device)[:, None] * (self.probe.fs / size)
        return torch.fft.ifft(torch.fft.fft(echoes, size, dim=1) * self._form_factor(frequency), dim=1)[:, :depth]

    def _snr_by_row(self, field: Field) -> Tensor | float | None:
        if not isinstance(self.snr, tuple):
            return self.snr
        by_row = np.interp(np.linspace(0, 1, field.shape[0]), np.linspace(0, 1, len(self.snr)), self.snr)
        return torch.tensor(by_row, dtype=torch.float32, device=field.device)[:, None]

    def _fills_beam(self, field: Field) -> bool:
        """Whether it stands for a real phantom under a real array, and so has a number of scatterers per volume."""
        return bool(self.scatterers) or field.is_thick

    def _truth(self, field: Field, top: Tensor, density: Tensor, strewn: Tensor) -> dict[str, Tensor]:
        """(depth, lines) maps, from one frame's (1,) top and its (1, depth, lines) density as stated and as strewn."""
        log10_alpha = (strewn * field.alpha_per_density(top, rows=field.shape[0])).log10()
        nakagami_m = limit_m(log10_alpha, torch.full_like(density, self.k))
        truth = {"density": density[0], ALPHA: log10_alpha[0], "nakagami_m": nakagami_m[0]}
        if self._fills_beam(field):
            truth[DENSITY] = density[0] * (EFFECTIVE_SHARE * CUBIC_MILLIMETRE / field.focal_cell)
        return truth


@lru_cache(maxsize=1)
def _widening(field: Field) -> Tensor:
    """(tiles, tiles): the beam's volume over the field's own, which more scatterers make up for.

    A field sees every line through the central one's beam, and every frequency through one thickness.
    """
    top = torch.full((1,), field.tops[0], device=field.device)
    own = field.alpha_per_density(top, rows=_TILES)[0] * (field.focal_cell / CUBIC_MILLIMETRE / EFFECTIVE_SHARE)
    depths = field.tops[0] + (np.arange(_TILES) + 0.5) * (field.height / _TILES)
    volumes = torch.from_numpy(beam_volumes(field.probe, depths, field.shape[1]))
    return pick_frames(volumes, (_TILES, _TILES)).to(field.device) / own
