"""Field-style echoes: point scatterers in a slab, seen through a beam that changes with depth.

Scatterers are dropped on a fine lattice with their exact carrier phase, and the lattice is filtered by the beams of a
few depths, between which the result is blended. The lattice wraps around, so a patch costs little more than its area.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import torch
from scipy.fft import next_fast_len
from torch import Tensor
from torch.nn import functional

from qusnet.errors import InputError
from qusnet.simulate.beam import FREQUENCIES, Beam, attenuation_nepers
from qusnet.simulate.probe import Probe
from qusnet.simulate.random import Streams, to_normal

MAX_SCATTERERS = 50_000_000
_LATTICE = 4.5  # lattice points per resolution cell, at least


@dataclass(frozen=True)
class Field:
    """A probe looking at frames of `shape` (depth samples, lines), whose tops lie between the two `tops` depths.

    Attributes:
        slab: Thickness of the medium in elevation, or None for as much as the beam reaches.
        beam_spacing: Distance between the depths at which the beam is computed, as a fraction of the focal depth.
        margin: Extra medium around the frame, in resolution cells along depth and across lines.
    """

    probe: Probe
    shape: tuple[int, int]
    tops: tuple[float, float]
    slab: float | None = None
    beam_spacing: float = 0.06
    margin: tuple[float, float] = (4.0, 8.0)
    device: torch.device = torch.device("cpu")  # noqa: RUF009

    @property
    def height(self) -> float:
        return self.shape[0] * self.probe.depth_step

    @cached_property
    def beams(self) -> list[Beam]:
        first, last = self.tops[0], self.tops[1] + self.height
        count = int((last - first) / (self.beam_spacing * self.probe.focus))
        depths = (
            [first + (last - first) * step / count for step in range(count + 1)] if count > 1 else [(first + last) / 2]
        )
        return [beam_at(self.probe, depth) for depth in depths]

    @cached_property
    def focal_cell(self) -> float:
        """The -6 dB cell at the focus: the volume of an ellipsoid cut by the slab, or an area without elevation."""
        depth, across, elevation = beam_at(self.probe, self.probe.focus).widths
        return (
            math.pi / 4 * depth * across * (min(2 / 3 * elevation, self.slab or math.inf) if self.probe.height else 1)
        )

    @cached_property
    def cell(self) -> tuple[float, float]:
        """The median speckle grain over the beams, in samples and lines."""
        depth, across = torch.tensor([beam.grain for beam in self.beams]).median(0).values.tolist()
        return depth / self.probe.depth_step, across / self.probe.pitch

    @cached_property
    def _domain(self) -> tuple[int, int]:
        """The frame with its margin, in samples and lines."""
        depth, lines = (
            next_fast_len(size + math.ceil(margin * cell))
            for size, margin, cell in zip(self.shape, self.margin, self.cell, strict=True)
        )
        return depth, lines

    @cached_property
    def _band(self) -> Tensor:
        """Numbers of the domain's frequency bins that the pulse covers."""
        frequencies = self.beams[0].frequencies / (self.probe.fs / self._domain[0])
        return torch.arange(math.ceil(frequencies[0]), math.floor(frequencies[-1]) + 1)

    @cached_property
    def _lattice(self) -> tuple[int, int]:
        depth = max(math.ceil(self._domain[0] / self.cell[0] * _LATTICE), len(self._band))
        finest = min(beam.grain[1] for beam in self.beams)
        return next_fast_len(depth), self._domain[1] * math.ceil(_LATTICE * self.probe.pitch / finest)

    @cached_property
    def _transfer(self) -> Tensor:
        """(beams, band, lattice lines) transfer functions, scaled so that white scatterers keep their power."""
        lines, width = self._lattice[1], self._domain[1] * self.probe.pitch
        low, high = self.beams[0].frequencies[[0, -1]]
        position = (self._band * (self.probe.fs / self._domain[0]) - low) / (high - low) * (FREQUENCIES - 1)
        distance = position[:, None] - torch.arange(FREQUENCIES)
        between = (torch.sinc(distance) * torch.sinc(distance / 4) * (distance.abs() < 4)).to(torch.complex64)
        cycles = torch.fft.fftfreq(lines, width / lines)
        transfers = []
        for beam in self.beams:
            phase = 2 * math.pi * beam.across[:, None] * cycles
            waves = torch.complex(phase.cos(), phase.sin()) * (cycles.abs() * beam.step < 0.5)
            transfer = between @ (beam.spectrum @ waves)
            transfers.append(transfer / torch.view_as_real(transfer).norm())
        return torch.stack(transfers).to(self.device)

    @cached_property
    def _slices(self) -> tuple[Tensor, float, Tensor]:
        """Each beam's elevation profile at unit mean power; the thickness they span; its effective size per beam."""
        reach = max(beam.elevation[1] for beam in self.beams)
        half = min(reach, (self.slab or math.inf) / 2)
        profiles = []
        for beam in self.beams:
            profile, own = beam.elevation
            count = len(profile)
            index = ((torch.arange(count) + 0.5) * (half / own if own else 1)).long()
            profiles.append(functional.pad(profile, (0, 1))[index.clamp(max=count)])
        weights = torch.stack(profiles)
        weights = weights / weights.square().mean(1, keepdim=True).sqrt()
        thickness = 2 * half or 1.0
        sizes = torch.tensor([beam.effective_area for beam in self.beams]) * thickness / weights.pow(4).mean(1)
        return weights.to(self.device), thickness, sizes.to(self.device)

    def _beam_position(self, top: Tensor, offsets: Tensor) -> Tensor:
        """(batch, offsets) fractional beam numbers at the given distances below each frame's top."""
        span = self.beams[-1].depth - self.beams[0].depth or math.inf
        return ((top[:, None] + offsets - self.beams[0].depth) / span).clamp(0, 1) * (len(self.beams) - 1)

    def _depths(self, rows: int) -> Tensor:
        return (torch.arange(rows, device=self.device) + 0.5) * (self.height / rows)

    def alpha_per_density(self, top: Tensor, rows: int) -> Tensor:
        """(batch, rows, 1) alpha = 2 rho (int |h|^2)^2 / (3 int |h|^4), for one scatterer per focal cell."""
        position = self._beam_position(top, self._depths(rows))
        sizes = self._slices[2]
        below = position.long()
        size = torch.lerp(sizes[below], sizes[(below + 1).clamp(max=len(sizes) - 1)], position - below)
        return (2 / 3 * size / self.focal_cell)[:, :, None]

    def echoes(self, streams: Streams, top: Tensor, density: Tensor, brightness: Tensor | None = None) -> Tensor:
        """(batch, depth, lines) analytic signal, whose real part is the RF, before `attenuate` and noise.

        Args:
            top: (batch,) depth of each frame's first sample.
            density: (batch, rows, columns) scatterers per focal cell, on any even grid over the frame.
            brightness: Root-mean-square echo amplitude on the same grid, 1 by default. It does not depend on density.
        """
        _, rows, columns = density.shape
        strength = density.clamp(min=1e-12).rsqrt() * (1 if brightness is None else brightness)
        (down, row), (across, column) = (
            self._edges(*sizes) for sizes in zip((rows, columns), self.shape, self._domain, strict=True)
        )
        size = (
            self._domain[0]
            * self.probe.depth_step
            * self._domain[1]
            * self.probe.pitch
            * self._slices[1]
            / self.focal_cell
        )
        expected = (density[:, row][:, :, column] * down.diff()[:, None] * across.diff()).flatten(1) * size
        if expected.sum() > MAX_SCATTERERS:
            raise InputError(f"this needs {expected.sum():.3g} scatterers at once; the limit is {MAX_SCATTERERS:.0e}")
        if rows * columns == 1:
            total = expected.sum(1)
            owner, (z, x, y, amplitude) = streams.ragged(
                (total + total.sqrt() * streams.normal()).round().clamp(min=0).long()
            )
            weight = strength.flatten().index_select(0, owner)
        else:
            counts = streams.poisson(expected)
            owner, (z, x, y, amplitude) = streams.ragged(counts.sum(1))
            tile = torch.repeat_interleave(counts.flatten())
            per_tile = (
                strength[:, row][:, :, column],
                down[:-1, None],
                down.diff()[:, None],
                across[:-1],
                across.diff(),
            )
            weight, upper, height, left, width = (
                values.flatten().index_select(0, tile) for values in torch.broadcast_tensors(*per_tile)
            )
            z, x = upper.addcmul_(z, height), left.addcmul_(x, width)
        return self._filter(self._drop(owner, z, x, y, to_normal(amplitude).mul_(weight), top), top) / math.sqrt(size)

    def _edges(self, tiles: int, size: int, domain: int) -> tuple[Tensor, Tensor]:
        """Tile edges on one axis, as fractions of the domain, and each tile's source. The margin repeats borders."""
        inner = torch.linspace(0, size / domain, tiles + 1, device=self.device)
        edges = torch.cat([inner, (inner[-1:] + 1) / 2, torch.ones(1, device=self.device)])
        return edges, torch.tensor([*range(tiles), tiles - 1, 0]).to(self.device)

    def point_echoes(self, top: float, depth: Tensor, across: Tensor) -> Tensor:
        """(depth, lines) analytic signal of unit scatterers in the image plane; `across` counts from the first line."""
        z = (depth - top) / (self._domain[0] * self.probe.depth_step)
        x = across / (self._domain[1] * self.probe.pitch)
        tops = z.new_full((1,), top)
        return self._filter(
            self._drop(torch.zeros_like(z).long(), z, x, torch.zeros_like(z), torch.ones_like(z), tops), tops
        )[0]

    def _drop(self, owner: Tensor, z: Tensor, x: Tensor, y: Tensor, amplitude: Tensor, top: Tensor) -> Tensor:
        """(batch, *lattice) reflectivity at baseband, from positions given as fractions of the domain."""
        depth, lines = self._lattice
        row = (z * depth).add_(0.5).long().clamp_(max=depth).add_(owner, alpha=depth + 1)
        if self.probe.height:
            weights = self._slices[0]
            offsets = torch.arange(depth + 1, device=self.device) * (self._domain[0] * self.probe.depth_step / depth)
            beam = self._beam_position(top, offsets).round().long().flatten() * weights.shape[1]
            amplitude = amplitude * weights.flatten().index_select(
                0, beam.index_select(0, row).add_((y * weights.shape[1]).long())
            )
        phase = z * (-2 * math.pi * self._carrier)
        point = (x * lines).add_(0.5).long().clamp_(max=lines).add_(row, alpha=lines + 1)
        lattice = amplitude.new_zeros(2, len(top) * (depth + 1) * (lines + 1))
        lattice[0].scatter_add_(0, point, amplitude * phase.cos())
        lattice[1].scatter_add_(0, point, amplitude * phase.sin())
        lattice = lattice.view(2, len(top), depth + 1, lines + 1)
        lattice[:, :, 0] += lattice[:, :, -1]  # the last row and column wrap around
        lattice[..., 0] += lattice[..., -1]
        return torch.complex(lattice[0, :, :-1, :-1], lattice[1, :, :-1, :-1])

    @cached_property
    def _carrier(self) -> int:
        """The frequency bin that the lattice's baseband is centred on."""
        return int(self._band[len(self._band) // 2])

    def _filter(self, lattice: Tensor, top: Tensor) -> Tensor:
        """Reflectivity -> (batch, depth, lines) analytic signal."""
        (depth, lines), band = self._domain, self._band.to(self.device)
        spectrum = torch.fft.fft(
            torch.fft.fft(lattice, dim=1).index_select(1, (band - self._carrier) % lattice.shape[1])
        )

        def seen_by(beam: Tensor) -> Tensor:
            """(batch, lines, band); summing the lateral aliases samples the field on the lines."""
            return sum((spectrum * self._transfer.index_select(0, beam)).split(lines, 2)).mT  # type: ignore[union-attr]

        filtered = self._blend(seen_by, top) if len(self.beams) > 1 else seen_by(torch.zeros_like(top).long())
        placed = filtered.new_zeros(len(top), lines, depth).index_add_(2, band % depth, filtered)
        return torch.fft.ifft(torch.fft.ifft(placed, norm="forward")[..., : self.shape[0]].mT, norm="forward")[
            ..., : self.shape[1]
        ]

    def _blend(self, seen_by: Callable[[Tensor], Tensor], top: Tensor) -> Tensor:
        """Fade from one beam's echoes to the next along depth, at the low rate that the band needs."""
        size, last = next_fast_len(len(self._band) + 8), len(self.beams) - 1
        extent = self._domain[0] * self.probe.depth_step
        offsets = torch.arange(size, device=self.device) * (extent / size)
        # Within the margin, return smoothly to the top.
        offsets = torch.minimum(offsets, (extent - offsets) * (self.height / (extent - self.height)))
        position = self._beam_position(top, offsets)[:, None]
        first = position[:, 0, 0].long()
        spanned = math.ceil(self.height / (self.beams[1].depth - self.beams[0].depth)) + 2
        blended = sum(
            torch.fft.ifft(seen_by((first + step).clamp(max=last)), size)
            * (1 - (position - (first + step)[:, None, None]).abs()).clamp(min=0)
            for step in range(min(spanned, last + 1))
        )
        lost = position.frac() * (1 - position.frac()) * self._mismatch[position.ceil().long()]
        return torch.fft.fft(blended * (1 - lost).rsqrt())[..., : len(self._band)]

    @cached_property
    def _mismatch(self) -> Tensor:
        """Squared distance of each beam from the one above: blending unlike beams loses power, which is put back."""
        return functional.pad(
            torch.view_as_real(self._transfer.diff(dim=0)).square().sum((1, 2, 3)).clamp(max=3), (1, 0)
        )

    def attenuate(self, signal: Tensor) -> Tensor:
        """Apply the loss of amplitude below each frame's top; the shift of the spectrum is already in the beams."""
        return signal * (-attenuation_nepers(self.probe, self._depths(self.shape[0]), self.probe.fc)).exp()[:, None]


beam_at = lru_cache(maxsize=256)(Beam)
