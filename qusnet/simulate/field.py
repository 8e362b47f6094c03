"""Field-style echoes: point scatterers in a slab, seen through a beam that changes with depth.

Scatterers are dropped on a fine lattice with their exact carrier phase, and the lattice is filtered by the beams of a
few depths, between which the result is blended. The lattice spans the domain: the frame, and a margin after it. It
wraps around, so a patch costs little more than its area.
"""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce
from typing import NamedTuple

import numpy as np
import torch
from scipy.fft import next_fast_len
from torch import Tensor
from torch.nn import functional

from qusnet.scan.signal import lanczos
from qusnet.simulate.beam import FREQUENCIES, Beam
from qusnet.simulate.probe import Probe
from qusnet.simulate.pulse import attenuation_nepers
from qusnet.simulate.random import Streams
from qusnet.simulate.scatterers import Scatterers, Tiles, strew

EFFECTIVE_SHARE = 2 / 3
"""What a scatterer of normal amplitude counts for in alpha."""
_POINTS_PER_CELL = 4.5  # of the lattice along each axis, at least
_BLEND_ROOM = 8  # spare frequency bins, since fading between beams widens the band
_WORST_MISMATCH = 3  # of 4 for opposite beams, whose blend would vanish; at most 6 dB are then put back

beam_at = lru_cache(maxsize=256)(Beam)
"""Fields that look at the same depth share its beam, with all that has been worked out from it."""


class _Size(NamedTuple):
    depth: int
    lines: int


class _Medium(NamedTuple):
    """The part of the slab that the beams reach.

    Attributes:
        weights: (beams, distances from the image plane) amplitudes, of unit mean power.
        thickness: In metres; 1 for a probe without elevation, whose volumes are then areas.
        effective_volumes: (beams,) (int |h|^2)^2 / int |h|^4 for the point-spread function h.
    """

    weights: Tensor
    thickness: float
    effective_volumes: Tensor


@dataclass(frozen=True)
class Field:
    """A probe looking at frames of `shape` (depth samples, lines), whose tops lie between the two `tops` depths.

    Lengths are in metres.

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

    def echoes(self, streams: Streams, top: Tensor, density: Tensor, brightness: Tensor | None = None) -> Tensor:
        """(batch, depth, lines) analytic signal, whose real part is the RF, before `attenuation` and noise.

        Args:
            top: (batch,) depth of each frame's first sample.
            density: (batch, rows, columns) scatterers per focal cell, on any even grid over the frame. Where
                lines fan out, it is taken at their spacing at the focus.
            brightness: Root-mean-square echo amplitude on the same grid, 1 by default. It does not depend on density.
        """
        _, rows, columns = density.shape
        depth, lines = self.shape
        down = Tiles.covering(rows, frame_share=depth / self._domain.depth, device=self.device)
        across = Tiles.covering(columns, frame_share=lines / self._domain.lines, device=self.device)
        volume = self._domain_height * self._domain.lines * self.probe.pitch * self._medium.thickness
        cells = volume / self.focal_cell
        scatterers = strew(streams, density, brightness, down=down, across=across, cells=cells)
        # Each cell scatters unit power, and the powers add.
        return self._filter(self._drop(scatterers, top), top) / math.sqrt(cells)

    def point_echoes(self, top: float, depth: Tensor, across: Tensor) -> Tensor:
        """(depth, lines) analytic signal of unit scatterers in the image plane; `across` counts from the first line."""
        z = (depth - top) / self._domain_height
        x = across / self._domain_width
        points = Scatterers(
            owner=torch.zeros_like(z).long(), z=z, x=x, y=torch.zeros_like(z), amplitude=torch.ones_like(z)
        )
        tops = z.new_full((1,), top)
        return self._filter(self._drop(points, tops), tops)[0]

    def attenuation(self) -> Tensor:
        """(depth, 1) amplitude that is left of an echo. The shift of its spectrum is already in the beams.

        It is that of the whole band, whose lower part loses less than its centre. Between the beams it is linear in dB.
        """
        depths = self.tops[0] + self._row_centres(self.shape[0]).cpu()
        spared = []
        for beam in self.beams:
            power = (beam.speckle_power if self.is_thick else beam.power).double()
            nepers = attenuation_nepers(self.probe, beam.depth, beam.frequencies - self.probe.fc)
            spared.append(float(power.sum().log() - (power.log() + 2 * nepers).logsumexp(0)) / 2)
        by_row = torch.from_numpy(np.interp(depths, [beam.depth for beam in self.beams], spared)).float()
        return (by_row - attenuation_nepers(self.probe, depths, self.probe.fc)).exp()[:, None].to(self.device)

    @property
    def is_thick(self) -> bool:
        """Whether it hears as a real probe hears a real phantom."""
        return self.slab is None and self.probe.array_width < math.inf

    def alpha_per_density(self, top: Tensor, rows: int) -> Tensor:
        """(batch, rows, 1) effective number of scatterers, where there is one per focal cell.

        For normal amplitudes at a density rho, alpha = 2 rho (int |h|^2)^2 / (3 int |h|^4).
        """
        position = self._beam_position(top, self._row_centres(rows))  # (batch, rows)
        above = position.long()
        below = (above + 1).clamp(max=len(self.beams) - 1)
        volumes = self._medium.effective_volumes
        volume = torch.lerp(volumes[above], volumes[below], position - above)
        return (EFFECTIVE_SHARE * volume / self.focal_cell)[:, :, None]

    @property
    def height(self) -> float:
        """Of a frame."""
        return self.shape[0] * self.probe.depth_step

    @cached_property
    def beams(self) -> list[Beam]:
        """At even depths over all that the frames can cover, or one in the middle if that is a short way."""
        highest_top, lowest_top = self.tops
        first, last = highest_top, lowest_top + self.height
        gaps = int((last - first) / (self.beam_spacing * self.probe.focus))
        if gaps <= 1:
            return [beam_at(self.probe, (first + last) / 2)]
        return [beam_at(self.probe, first + (last - first) * gap / gaps) for gap in range(gaps + 1)]

    @cached_property
    def focal_cell(self) -> float:
        """The -6 dB cell at the focus: the volume of an ellipsoid cut by the slab, or an area without elevation."""
        widths = beam_at(self.probe, self.probe.focus).widths
        area = math.pi / 4 * widths.depth * widths.across
        if not self.probe.height:
            return area
        mean_thickness = 2 / 3 * widths.elevation  # of an ellipsoid
        return area * min(mean_thickness, self.slab or math.inf)

    @cached_property
    def cell(self) -> tuple[float, float]:
        """The median speckle grain over the beams, in samples and lines."""
        depth, lines = self._grains.median(0).values.tolist()
        return depth / self.probe.depth_step, lines / self.probe.pitch

    @cached_property
    def _grains(self) -> Tensor:
        """(beams, 2) along depth and across, where lines that fan out are brought to their spacing at the focus."""
        return torch.tensor(
            [(beam.grain.depth, beam.grain.across / self.probe.spread(beam.depth)) for beam in self.beams]
        )

    @cached_property
    def _domain(self) -> _Size:
        """The frame with its margin, in samples and lines."""
        sizes = []
        for size, margin, cell in zip(self.shape, self.margin, self.cell, strict=True):
            sizes.append(next_fast_len(size + math.ceil(margin * cell)))
        return _Size(*sizes)

    @property
    def _domain_height(self) -> float:
        return self._domain.depth * self.probe.depth_step

    @property
    def _domain_width(self) -> float:
        return self._domain.lines * self.probe.pitch

    @property
    def _hertz_per_bin(self) -> float:
        """In the spectrum of one of the domain's lines."""
        return self.probe.fs / self._domain.depth

    @cached_property
    def _band(self) -> Tensor:
        """(band,) numbers of the frequency bins that the pulse covers."""
        bins = self.beams[0].frequencies / self._hertz_per_bin
        return torch.arange(math.ceil(bins[0]), math.floor(bins[-1]) + 1)

    @cached_property
    def _carrier(self) -> int:
        """The frequency bin that the lattice's baseband is centred on."""
        return int(self._band[len(self._band) // 2])

    @cached_property
    def _lattice(self) -> _Size:
        """Its points over the domain: enough rows to hold the band, and a whole number of columns for each line."""
        cells_down = self._domain.depth / self.cell[0]
        rows = max(math.ceil(cells_down * _POINTS_PER_CELL), len(self._band))
        finest_grain = float(self._grains[:, 1].min())
        columns_per_line = math.ceil(_POINTS_PER_CELL * self.probe.pitch / finest_grain)
        return _Size(depth=next_fast_len(rows), lines=self._domain.lines * columns_per_line)

    @cached_property
    def _transfer(self) -> Tensor:
        """(beams, band, lattice lines) transfer functions, each of unit energy."""
        low, high = self.beams[0].frequencies[[0, -1]]
        position = (self._band * self._hertz_per_bin - low) / (high - low) * (FREQUENCIES - 1)
        onto_band = lanczos(position[:, None] - torch.arange(FREQUENCIES)).to(torch.complex64)  # (band, frequencies)
        columns = self._lattice.lines

        transfers = []
        for beam in self.beams:
            width = self._domain_width * self.probe.spread(beam.depth)
            cycles = torch.fft.fftfreq(columns, width / columns)  # (lattice lines,) per metre
            # Each beam has offsets of its own, so its lateral Fourier transform is written out as a matrix.
            phase = 2 * math.pi * beam.across[:, None] * cycles  # (across, lattice lines)
            below_nyquist = cycles.abs() * beam.step < 0.5
            waves = torch.complex(phase.cos(), phase.sin()) * below_nyquist
            spectrum = beam.spectrum
            if self.is_thick:
                spectrum = spectrum * (beam.speckle_power / beam.power).sqrt()[:, None]
            transfer = onto_band @ (spectrum @ waves)
            transfers.append(transfer / torch.view_as_real(transfer).norm())
        return torch.stack(transfers).to(self.device)

    @cached_property
    def _mismatch(self) -> Tensor:
        """(beams,) squared distance of each transfer function from the one above it; 0 for the first."""
        distances = torch.view_as_real(self._transfer.diff(dim=0)).square().sum((1, 2, 3))
        return functional.pad(distances.clamp(max=_WORST_MISMATCH), (1, 0))

    @cached_property
    def _medium(self) -> _Medium:
        reach = max(beam.elevation.reach for beam in self.beams)
        half_thickness = min(reach, (self.slab or math.inf) / 2)
        profiles = torch.stack([beam.elevation.within(half_thickness) for beam in self.beams])
        weights = profiles / profiles.square().mean(1, keepdim=True).sqrt()
        thickness = 2 * half_thickness if self.probe.height else 1.0
        areas = torch.tensor([beam.effective_area / self.probe.spread(beam.depth) for beam in self.beams])
        volumes = areas * thickness / weights.pow(4).mean(1)
        return _Medium(weights=weights.to(self.device), thickness=thickness, effective_volumes=volumes.to(self.device))

    def _row_centres(self, rows: int) -> Tensor:
        """(rows,) distances below a frame's top, where it is cut into that many rows."""
        return (torch.arange(rows, device=self.device) + 0.5) * (self.height / rows)

    def _beam_position(self, top: Tensor, offsets: Tensor) -> Tensor:
        """(batch, offsets) fractional beam numbers at the given distances below each frame's top."""
        first, last = self.beams[0].depth, self.beams[-1].depth
        span = last - first if len(self.beams) > 1 else math.inf
        return ((top[:, None] + offsets - first) / span).clamp(0, 1) * (len(self.beams) - 1)

    def _drop(self, scatterers: Scatterers, top: Tensor) -> Tensor:
        """(batch, *lattice) reflectivity at baseband. Each scatterer adds to its nearest point."""
        # A spare row and column take those that round up to the domain's end, which is cheaper than a remainder each.
        rows, columns = self._lattice.depth + 1, self._lattice.lines + 1
        row = _nearest(scatterers.z, self._lattice.depth).add_(scatterers.owner, alpha=rows)  # among batch * rows
        point = _nearest(scatterers.x, self._lattice.lines).add_(row, alpha=columns)  # among batch * rows * columns

        amplitude = scatterers.amplitude
        if self.probe.height:
            amplitude = amplitude * self._elevation_weights(row, scatterers.y, top)
        phase = scatterers.z * (-2 * math.pi * self._carrier)
        parts = amplitude.new_zeros(2, len(top) * rows * columns)  # real and imaginary
        parts[0].scatter_add_(0, point, amplitude * phase.cos())
        parts[1].scatter_add_(0, point, amplitude * phase.sin())

        parts = parts.view(2, len(top), rows, columns)
        parts[:, :, 0] += parts[:, :, -1]  # the spare row and column wrap around
        parts[..., 0] += parts[..., -1]
        return torch.complex(parts[0, :, :-1, :-1], parts[1, :, :-1, :-1])

    def _elevation_weights(self, row: Tensor, y: Tensor, top: Tensor) -> Tensor:
        """(scatterers,) amplitude of the nearest beam at each `y`, where `row` counts as in `_drop`."""
        weights = self._medium.weights
        _, distances = weights.shape
        row_step = self._domain_height / self._lattice.depth
        offsets = torch.arange(self._lattice.depth + 1, device=self.device) * row_step
        nearest_beam = self._beam_position(top, offsets).round().long().flatten()  # (batch * rows,)
        profile_start = (nearest_beam * distances).index_select(0, row)  # (scatterers,) within the flattened weights
        return weights.flatten().index_select(0, profile_start.add_((y * distances).long()))

    def _filter(self, lattice: Tensor, top: Tensor) -> Tensor:
        """(batch, *lattice) reflectivity -> (batch, depth, lines) analytic signal."""
        band = self._band.to(self.device)
        at_baseband = (band - self._carrier) % self._lattice.depth
        in_band = torch.fft.fft(lattice, dim=1).index_select(1, at_baseband)
        spectrum = torch.fft.fft(in_band)  # (batch, band, lattice lines)

        if len(self.beams) > 1:
            filtered = self._blend(spectrum, top)
        else:
            filtered = self._seen_by(torch.zeros_like(top).long(), spectrum)

        # Bins above the sampling rate alias, as they would in the converter.
        domain = self._domain
        at_carrier = filtered.new_zeros(len(top), domain.lines, domain.depth)
        at_carrier.index_add_(2, band % domain.depth, filtered)
        depth, lines = self.shape
        by_depth = torch.fft.ifft(at_carrier, norm="forward")[..., :depth].mT  # (batch, depth, domain lines)
        return torch.fft.ifft(by_depth, norm="forward")[..., :lines]

    def _seen_by(self, beam: Tensor, spectrum: Tensor) -> Tensor:
        """(batch, domain lines, band) spectra of the echoes, through the beams of these (batch,) numbers."""
        filtered = spectrum * self._transfer.index_select(0, beam)
        # Summing the lateral aliases samples the field on the lines.
        aliases = filtered.split(self._domain.lines, dim=2)
        return reduce(torch.add, aliases).mT

    def _blend(self, spectrum: Tensor, top: Tensor) -> Tensor:
        """As `_seen_by`, fading from one beam's echoes to the next along depth, at the low rate that the band needs."""
        samples = next_fast_len(len(self._band) + _BLEND_ROOM)
        offsets = torch.arange(samples, device=self.device) * (self._domain_height / samples)
        # Within the margin, return smoothly to the top.
        margin = self._domain_height - self.height
        offsets = torch.minimum(offsets, (self._domain_height - offsets) * (self.height / margin))
        position = self._beam_position(top, offsets)[:, None]  # (batch, 1, samples)
        first_beam = position[:, 0, 0].long()

        def faded(beam: Tensor) -> Tensor:
            """(batch, domain lines, samples). A number beyond the last beam has no weight."""
            echoes = torch.fft.ifft(self._seen_by(beam.clamp(max=len(self.beams) - 1), spectrum), samples)
            return echoes * (1 - (position - beam[:, None, None]).abs()).clamp(min=0)

        spacing = self.beams[1].depth - self.beams[0].depth
        spanned = math.ceil(self.height / spacing) + 2  # with one above the frame and one below it
        steps = range(min(spanned, len(self.beams)))
        blended = reduce(torch.add, (faded(first_beam + step) for step in steps))

        # For beams of unit energy, |(1 - t) a + t b|^2 = 1 - t (1 - t) |a - b|^2. That lost power is put back.
        t = position.frac()
        lost = t * (1 - t) * self._mismatch[position.ceil().long()]
        return torch.fft.fft(blended * (1 - lost).rsqrt())[..., : len(self._band)]


def _nearest(fraction: Tensor, points: int) -> Tensor:
    """The nearest whole number to `fraction` * `points`, at most `points`."""
    return (fraction * points).add_(0.5).long().clamp_(max=points)
