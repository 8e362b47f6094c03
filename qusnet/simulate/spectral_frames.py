"""Frames of tissue whose attenuation and backscatter are known, with frames of a reference from the same scanner.

A reference takes the beam's diffraction out, so one beam serves at every depth. A line is a wavelength wide, and
layouts have one sample per wavelength. Signals are at baseband, and frequencies are over the grid's own.
"""

import math
import random
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from qusnet.batch import Batch
from qusnet.scan.signal import amplitude_of
from qusnet.simulate.frames.anatomy import Points, add_reflectors
from qusnet.simulate.frames.records import batched
from qusnet.simulate.pulse import shaped_spectrum
from qusnet.simulate.random import Streams, by_group, key_of, log_uniform
from qusnet.simulate.spectral_tissue import SpectralTissue, random_spectral_tissue
from qusnet.spectral.backscatter import form_factor, path_loss
from qusnet.spectral.blocks import (
    BLOCK_WAVELENGTHS,
    DECIBELS_PER_LN,
    LOSS_PER_ROW,
    PERIODS,
    SpectralGrid,
    block_spectra,
    quarter_levels,
)
from qusnet.spectral.ratio import expected_of, ratio_of, summary_of

_SAMPLES_PER_WAVELENGTH = 3  # which hold frequencies from 0.25 to 1.75
_HOP = BLOCK_WAVELENGTHS * _SAMPLES_PER_WAVELENGTH
_SEGMENT = 3 * _HOP  # a window, and room for the pulse on either side
_CYCLES_PER_SAMPLE = PERIODS / _HOP
_POINTS_IN_BEAM = 8.0  # about the effective area of a point-spread function, in samples
_REFERENCE_FRAMES = (1, 2, 4, 4)
_LEAST_SNR = 3.0  # about where a scan is screened, below which the tissue has no truth to learn
_DEEPEST_LOSS = -150.0  # dB; the squares of far smaller amplitudes are denormal numbers, which are slow

# What `_random_scanner` varies, and so what the shipped model has seen.
_BANDWIDTHS = (0.35, 1.0)
_LATERAL_BANDS = (0.07, 0.28)  # deviation of the two-way amplitude spectrum in cycles per line: f-numbers of 5 to 1.2
_REFERENCE_ATTENUATIONS = (0.3, 0.8)
_MOST_ROWS_ABOVE = 30
_QUIET_CHANCE, _QUIET_NOISE, _LOUD_NOISE = 0.7, (-60, -28), (-30, -8)  # dB over the reference, at the frame's end
_FILTERED_CHANCE = 0.3
_CROPPED_CHANCE = 0.3


class _Scanner[Value: (float, Tensor)](NamedTuple):
    """The first five are a `PulseShape`, of echoes from the middle of the reference. Its phase is not seen."""

    bandwidth: Value
    flatness: Value
    skew: Value
    chirp: Value
    tail: Value
    centre: Value
    lateral_band: Value
    noise: Value
    noise_band: Value
    """The deviation of its amplitude spectrum."""
    rows_above: Value
    """Of blocks, between the skin and the frame."""
    reference_attenuation: Value
    reference_size: Value
    """The wavenumber times the radius of its scatterers."""


def _random_scanner(draw: random.Random) -> _Scanner[float]:
    bandwidth = draw.uniform(*_BANDWIDTHS)
    return _Scanner(
        bandwidth=bandwidth,
        flatness=draw.choice([2.0, draw.uniform(1.7, 3.5)]),
        skew=draw.uniform(-0.2, 0.2),
        chirp=0.0,
        tail=0.0,
        centre=draw.gauss(1, 0.04),
        lateral_band=log_uniform(draw, *_LATERAL_BANDS),
        noise=draw.uniform(*(_QUIET_NOISE if draw.random() < _QUIET_CHANCE else _LOUD_NOISE)),
        noise_band=bandwidth * draw.uniform(0.4, 0.8) if draw.random() < _FILTERED_CHANCE else 100.0,
        rows_above=_MOST_ROWS_ABOVE * draw.random() ** 2,
        reference_attenuation=draw.uniform(*_REFERENCE_ATTENUATIONS),
        reference_size=draw.uniform(0, 0.7),
    )


def _frequencies(size: int, device: torch.device) -> Tensor:
    """(size, 1) of a transform along depth."""
    return 1 + torch.fft.fftfreq(size, device=device)[:, None] / _CYCLES_PER_SAMPLE


def _shifted(values: Tensor, count: int) -> Tensor:
    """(1, depth, lines) random values -> (count, depth, lines), each moved further across. New ones cost far more."""
    lines = values.shape[2]
    return torch.cat([values.roll(number * lines // count, 2) for number in range(count)])


def _row_spectra(reflectivity: Tensor) -> Tensor:
    """(frames, depth, lines) -> (frames, rows, _SEGMENT, lines) transforms of pieces that fade into each other."""
    window = torch.hann_window(2 * _HOP, device=reflectivity.device)[:, None]
    padded = functional.pad(reflectivity, (0, 0, _HOP // 2, _HOP // 2))  # so that each window is centred on its row
    return torch.fft.fft(padded.unfold(1, 2 * _HOP, _HOP).mT * window, _SEGMENT, dim=2)


def _joined(pieces: Tensor) -> Tensor:
    """(frames, rows, _SEGMENT, lines) -> (frames, depth, lines). Echoes before a piece have wrapped to its end."""
    above, own, below = pieces.roll(_HOP // 2, 2).chunk(3, 2)
    own[:, :-1] += above[:, 1:]
    own[:, 1:] += below[:, :-1]
    return own.flatten(1, 2)


@dataclass(frozen=True)
class _Imaging:
    """One scanner, with frames of that many blocks. Its gain control undoes the reference's loss at the centre."""

    scanner: _Scanner[Tensor]
    rows: int
    columns: int

    @property
    def grid(self) -> SpectralGrid:
        shape = (self.rows * _HOP - _HOP // 2, self.columns * BLOCK_WAVELENGTHS)
        return SpectralGrid(shape, _HOP, self.columns, carrier=_CYCLES_PER_SAMPLE)

    @property
    def reference_loss(self) -> Tensor:
        """(1, rows, 1, 1) at a frequency of 1."""
        row = torch.arange(self.rows, device=self.scanner.noise.device)[:, None, None]
        return LOSS_PER_ROW * self.scanner.reference_attenuation * (self.scanner.rows_above + row)[None]

    def filters(self, backscatter: Tensor, loss: Tensor) -> Tensor:
        """(frames, rows, _SEGMENT, lines) amplitudes of echoes, from dB at the `_frequencies` of a segment."""
        frequency = _frequencies(_SEGMENT, loss.device)
        middle = self.reference_loss[:, self.rows // 2, None]
        decibels = backscatter - loss + (self.reference_loss + middle * (frequency - 1))
        detuned = frequency.T / self.scanner.centre
        pulse = shaped_spectrum(self.scanner, detuned, torch.zeros_like(detuned)).abs().mT
        return amplitude_of(decibels.clamp(min=_DEEPEST_LOSS)) * (pulse / pulse.square().mean().sqrt())

    @property
    def noise(self) -> Tensor:
        """(1, rows, 1) rms."""
        return amplitude_of(self.scanner.noise + (self.reference_loss - self.reference_loss[:, -1:])[..., 0])

    def record(self, streams: Streams, reflectivity: Tensor, filters: Tensor) -> Tensor:
        """(frames, depth, lines) on the `grid`. The reference has unit power in its middle row."""
        _, depth, lines = reflectivity.shape
        frequency = _frequencies(depth, streams.device)
        band = self.scanner.lateral_band * _frequencies(_SEGMENT, streams.device)
        beam = (-0.5 * (torch.fft.fftfreq(lines, device=streams.device) / band).square()).clamp(min=-16).exp()
        beam = beam / beam.square().mean(2, keepdim=True).sqrt()
        echoes = _joined(torch.fft.ifft2(torch.fft.fft(_row_spectra(reflectivity) * filters) * beam))

        passed = (-0.5 * ((frequency - 1) / self.scanner.noise_band).square()).exp()
        passed = passed / (2 * passed.square().sum()).sqrt()
        white = streams.child("noise", [0]).complex_normal((depth, lines))
        noise = torch.fft.ifft(white * passed, dim=1, norm="forward") * self.noise.repeat_interleave(_HOP, 1)
        return (echoes + _shifted(noise, len(echoes)))[:, _HOP // 2 :]


def _at_samples(layout: Tensor) -> Tensor:
    return layout.repeat_interleave(_SAMPLES_PER_WAVELENGTH, 1)


def _reflectivity(streams: Streams, tissue: SpectralTissue) -> Tensor:
    """A point holds a scatterer with the chance that gives the tissue its alpha."""
    alpha = 10**tissue.log10_alpha
    chance = alpha / (alpha + _POINTS_IN_BEAM)
    scale = _at_samples(amplitude_of(tissue.backscatter) * (2 * chance).rsqrt())
    shape = tuple(scale.shape[1:])
    shared = streams.child("points", [0])
    amplitude, lot = (
        _shifted(each, len(streams)) for each in (shared.complex_normal(shape), shared.uniform(shape=shape))
    )
    points = amplitude * (scale * (lot < _at_samples(chance)))
    lattice = Points(fineness=(_SAMPLES_PER_WAVELENGTH, 1), margin=(0, 0))
    add_reflectors(points, tissue.anatomy, tissue.wires, cycles_per_row=2.0, points=lattice)
    return points


def _by_row(layout: Tensor) -> Tensor:
    """(frames, wavelengths, lines) -> (frames, rows, 1, lines) means."""
    return layout.unflatten(1, (-1, BLOCK_WAVELENGTHS)).mean(2, keepdim=True)


def _tissue_filters(tissue: SpectralTissue, imaging: _Imaging) -> Tensor:
    frequency = _frequencies(_SEGMENT, tissue.size.device)
    path = path_loss(_by_row(tissue.attenuation)[:, :, 0], imaging.scanner.rows_above)
    # An aperture's rays cross the tissue beside a line too.
    line = torch.arange(path.shape[2], device=path.device)
    spreading = (-0.5 * ((line[:, None] - line) / tissue.spreading).square()).softmax(1)
    loss = (path @ spreading)[:, :, None] * frequency ** tissue.loss_exponent[..., None]

    size = _by_row(tissue.size)
    of_size = form_factor(size) * (frequency.square() - 1)
    return imaging.filters(of_size + _by_row(tissue.exponent) * (DECIBELS_PER_LN * frequency.log()), loss)


def _seen(tissue: SpectralTissue, imaging: _Imaging, filters: Tensor, draws: list[random.Random]) -> Tensor:
    """(frames, wavelengths, lines): where the frames reach, with echoes well above the noise."""
    over_noise = (filters.square().mean(2) / imaging.noise.square()).repeat_interleave(BLOCK_WAVELENGTHS, 1)
    _, depth, lines = over_noise.shape
    shares = [
        (draw.uniform(0.5, 1), draw.uniform(0.3, 1)) if draw.random() < _CROPPED_CHANCE else (1, 1) for draw in draws
    ]
    reach = (torch.tensor(shares) * torch.tensor([depth, lines])).to(filters.device)[..., None, None]
    row, line = torch.arange(depth, device=filters.device)[:, None], torch.arange(lines, device=filters.device)
    is_inside = (row < reach[:, 0]) & (line < reach[:, 1])
    return is_inside & (over_noise * amplitude_of(2 * tissue.backscatter) > _LEAST_SNR)


@dataclass(frozen=True)
class SpectralFrames:
    """Frames of `shape` blocks, as `summary_of` gives them. Each run of `group` shares a scanner and a reference.

    The true maps `attenuation`, `backscatter_db` and `backscatter_exponent` have two samples for each block along each
    axis. They are NaN in fluid, and where noise hides the tissue. Backscatter is over the reference's.
    """

    shape: tuple[int, int] = (48, 32)
    group: int = 16

    def __call__(self, streams: Streams) -> Batch:
        return by_group(streams, self.group, self._of_one_scanner)

    def _of_one_scanner(self, streams: Streams) -> Batch:
        draws = [random.Random(key_of(key, "settings")) for key in streams.keys]
        rows, columns = self.shape
        scanner: _Scanner[Tensor] = batched([_random_scanner(draws[0])], streams.device)
        imaging = _Imaging(scanner, rows, columns)
        grid, frequency = imaging.grid, _frequencies(_SEGMENT, streams.device)

        of_reference = streams.child("reference", list(range(min(draws[0].choice(_REFERENCE_FRAMES), len(draws)))))
        speckle = of_reference.complex_normal((rows * _HOP, grid.shape[1])) / math.sqrt(2)
        of_size = form_factor(scanner.reference_size * frequency) - form_factor(scanner.reference_size)
        phantom = imaging.record(of_reference, speckle, imaging.filters(of_size, imaging.reference_loss * frequency))
        expected = expected_of(block_spectra(phantom, None, grid), grid.frequencies(streams.device))

        tissue = random_spectral_tissue(streams, draws, (rows * BLOCK_WAVELENGTHS, grid.shape[1]))
        filters = _tissue_filters(tissue, imaging)
        is_seen = _seen(tissue, imaging, filters, draws)
        valid = _at_samples(is_seen | (tissue.is_fluid & tissue.keeps_fluid))[:, _HOP // 2 :]
        signal = imaging.record(streams, _reflectivity(streams, tissue), filters)
        spectra = block_spectra(signal, valid, grid)
        ratio = ratio_of(spectra, expected, imaging.reference_loss * expected.frequency)

        def true(values: Tensor) -> Tensor:
            return functional.avg_pool2d(values.masked_fill(~is_seen | tissue.is_fluid, torch.nan), 2)

        # The form factor in dB is proportional to the squared frequency, so its slope at 1 is twice its value.
        of_sizes = 2 * (form_factor(tissue.size) - form_factor(scanner.reference_size)) / DECIBELS_PER_LN
        return {
            **summary_of(ratio, quarter_levels(signal, spectra, grid), expected.speckle_left, scanner.rows_above),
            "attenuation": true(tissue.attenuation),
            "backscatter_db": true(tissue.backscatter),
            "backscatter_exponent": true(tissue.exponent + of_sizes),
        }
