"""A probe's pulse-echo point-spread function at any depth, by summing diffraction over its aperture.

The array's response is taken as the product of an in-plane part, which depends on frequency, and an elevation part,
which weights each scatterer by its distance from the image plane.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from qusnet.scan.cell import half_width
from qusnet.simulate.probe import Probe

FREQUENCIES = 32
_STRIPS = 48  # pieces of the aperture; their grating lobes lie beyond the beam
_ELEVATIONS = 64


def _phasor(phase: Tensor, amplitude: Tensor) -> Tensor:
    return torch.complex(amplitude * phase.cos(), amplitude * phase.sin())


def _strips(count: int) -> Tensor:
    """Centres of equal strips across an aperture of width 1."""
    return (torch.arange(count) + 0.5) / count - 0.5


def _one_way(
    wavenumber: Tensor, across: Tensor, depth: float, focus: float, place: Tensor, weight: Tensor, error: Tensor
) -> Tensor:
    """(frequencies, across) field of an aperture with strips at `place`, less the delay to `depth`.

    `error` is each strip's path error. Paths are formed as small differences, which single precision holds.
    """
    offset = across[:, None] - place
    distance = (offset**2 + depth**2).sqrt()
    path = offset**2 / (distance + depth) - place**2 / ((place**2 + focus**2).sqrt() + focus) + error
    phase = wavenumber[:, None, None] * path
    amplitude = weight * (depth / distance) ** 2.5  # spreading, obliquity and the elements' directivity
    return torch.complex((phase.cos() * amplitude).sum(2), -(phase.sin() * amplitude).sum(2))


def pulse_band(probe: Probe) -> tuple[float, float]:
    """The frequencies between which the pulse lies above about -55 dB."""
    reach = probe.bandwidth / 2 * 9 ** (1 / probe.flatness)
    return probe.fc * max(1 - reach * (1 - probe.skew), 0.05), probe.fc * (1 + reach * (1 + probe.skew))


def _pulse(probe: Probe, frequency: Tensor, depth: float) -> Tensor:
    edge = (frequency / probe.fc - 1) / (probe.bandwidth / 2)
    nepers = math.log(2) * (edge / (1 + probe.skew * edge.sign())).abs() ** probe.flatness
    nepers = nepers + attenuation_nepers(probe, depth, frequency - probe.fc)
    # No transducer passes direct current, however much attenuation favours it.
    rolloff = 1 - torch.exp(-((frequency / (0.3 * probe.fc)) ** 4))
    return _phasor(-probe.chirp * edge**2 - probe.tail * edge**3, (nepers.min() - nepers).exp() * rolloff)


def attenuation_nepers(probe: Probe, depth: Tensor | float, frequency: Tensor | float) -> Tensor:
    """Loss of amplitude on the way to `depth` and back."""
    return torch.as_tensor(2 * probe.attenuation * (depth * 100) * (frequency / 1e6) * math.log(10) / 20)


def _screen(probe: Probe, place: Tensor) -> Tensor:
    """Path errors of a smooth phase screen at the face, with a correlation length of about a fifth of the aperture."""
    draw = np.random.default_rng(probe.aberration_seed)
    cycles, phases = (
        torch.tensor(values).float() for values in (draw.uniform(0.7, 3, 6), draw.uniform(0, 2 * math.pi, 6))
    )
    waves = (2 * math.pi * cycles * place[:, None] / probe.transmit_aperture + phases).cos().sum(1) / math.sqrt(3)
    return waves * probe.aberration * probe.wavelength / (2 * math.pi)


def _width(profile: Tensor, step: float) -> float:
    """Distance between the outermost points at which a sampled profile reaches half its peak."""
    values = np.pad((profile / profile.max()).numpy(), 1)
    first, last = np.flatnonzero(values >= 0.5)[[0, -1]]
    beyond = sum((values[at] - 0.5) / (values[at] - values[at + side]) for at, side in ((first, -1), (last, 1)))
    return float(last - first + beyond) * step


@dataclass(frozen=True)
class Beam:
    """The response to a point at one depth. Tensors are on the CPU; lengths are in metres."""

    probe: Probe
    depth: float

    @cached_property
    def frequencies(self) -> Tensor:
        return torch.linspace(*pulse_band(self.probe), FREQUENCIES)

    @cached_property
    def _apertures(self) -> list[tuple[float, float, float]]:
        """Width, focal depth and taper, on transmit and on receive."""
        probe = self.probe
        growth = self.depth / probe.focus if probe.expanding and probe.receive_focus is None else 1
        return [
            (probe.transmit_aperture, probe.focus, probe.transmit_taper),
            (probe.receive_aperture * growth, probe.receive_focus or self.depth, probe.receive_taper),
        ]

    @cached_property
    def across(self) -> Tensor:
        """Lateral offsets that span the beam, finely enough for its highest spatial frequency."""
        spot = self.probe.wavelength * self.depth
        reach = min(width / 2 * abs(1 - self.depth / focus) + 5 * spot / width for width, focus, _ in self._apertures)
        step = spot / sum(width for width, _, _ in self._apertures) * self.probe.fc / float(self.frequencies[-1])
        count = min(math.ceil(reach / step), 160)
        return torch.arange(-count, count + 1) * step

    @property
    def step(self) -> float:
        return float(self.across[-1]) / (len(self.across) // 2)

    @cached_property
    def spectrum(self) -> Tensor:
        """(frequencies, across) in-plane response, of unit energy and with no mean phase on the axis."""
        probe, wavenumber = self.probe, 2 * math.pi / self.probe.sound_speed * self.frequencies
        fields = {}
        for width, focus, taper in set(self._apertures):
            place = _strips(_STRIPS) * width
            weight = 1 - taper * (math.pi * place / width).sin() ** 2
            fields[width, focus, taper] = _one_way(
                wavenumber, self.across, self.depth, focus, place, weight, _screen(probe, place)
            )
        response = (
            fields[self._apertures[0]]
            * fields[self._apertures[1]]
            * _pulse(probe, self.frequencies, self.depth)[:, None]
        )
        if probe.height:
            response = response * self._elevation_field(wavenumber, torch.zeros(1)) ** 2
        response = response * (1 - (self.across / self.across[-1]) ** 16)
        axis = response[:, len(self.across) // 2]
        return response * torch.sgn(axis.sum()).conj() / torch.view_as_real(response).norm()

    def _elevation_field(self, wavenumber: Tensor, offsets: Tensor) -> Tensor:
        place = _strips(24) * self.probe.height
        return _one_way(
            wavenumber, offsets, self.depth, self.probe.elevation_focus, place, torch.ones(24) / 24, torch.zeros(24)
        )

    @cached_property
    def elevation(self) -> tuple[Tensor, float]:
        """Two-way amplitude at even distances from the image plane, with a peak of 1, and how far they reach."""
        probe = self.probe
        if not probe.height:
            return torch.ones(_ELEVATIONS), 0.0
        reach = (
            probe.height / 2 * abs(1 - self.depth / probe.elevation_focus)
            + 0.85 * probe.wavelength * self.depth / probe.height
        )
        power = self.spectrum.abs().square().sum(1)[2::4]
        wavenumber = 2 * math.pi / probe.sound_speed * self.frequencies[2::4]
        field = self._elevation_field(wavenumber, (_strips(_ELEVATIONS) + 0.5) * reach).abs()
        profile = (power[:, None] * (field / field.amax(1, keepdim=True)) ** 4).sum(0).sqrt()
        return profile / profile.max(), reach

    @cached_property
    def _envelope(self) -> tuple[Tensor, float]:
        """(depth, across) magnitude of the point-spread function, and its depth step."""
        size = 4 * FREQUENCIES
        step = self.probe.sound_speed / (2 * size * float(self.frequencies[1] - self.frequencies[0]))
        return torch.fft.ifft(self.spectrum, size, 0).roll(size // 2, 0).abs(), step

    @cached_property
    def widths(self) -> tuple[float, float, float]:
        """-6 dB widths of the point-spread function along depth, across lines and in elevation."""
        envelope, step = self._envelope
        profile, reach = self.elevation
        elevation = _width(torch.cat([profile.flip(0), profile]), reach / _ELEVATIONS)
        return _width(envelope.amax(1), step), _width(envelope.amax(0), self.step), elevation

    @cached_property
    def grain(self) -> tuple[float, float]:
        """The resolution cell that its speckle shows: half-maximum widths of the intensity autocovariance."""
        along = torch.fft.ifft(self.spectrum.abs().square().sum(1), 4 * FREQUENCIES).abs().square()
        power = torch.fft.fft(self.spectrum, 2 * len(self.across)).abs().square().sum(0)
        across = torch.fft.ifft(power).abs().square()
        return half_width((along / along[0]).numpy()) * self._envelope[1], half_width(
            (across / across[0]).numpy()
        ) * self.step

    @cached_property
    def effective_area(self) -> float:
        """(int |h|^2)^2 / int |h|^4 over the image plane."""
        envelope, step = self._envelope
        intensity = envelope.square()
        return float(intensity.sum() ** 2 / intensity.square().sum()) * step * self.step
