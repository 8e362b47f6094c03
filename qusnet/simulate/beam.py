"""A probe's pulse-echo point-spread function at any depth, by summing diffraction over its aperture.

The array's response is taken as the product of an in-plane part, which depends on frequency, and an elevation part,
which weights each scatterer by its distance from the image plane.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from qusnet.scan.cell import half_width
from qusnet.simulate.probe import Probe
from qusnet.simulate.pulse import pulse_band, pulse_spectrum
from qusnet.units import depth_per_sample

FREQUENCIES = 32
"""A beam is computed at this many, evenly spread over the pulse's band."""
_DEPTH_SAMPLES = 4 * FREQUENCIES  # of the point-spread function, oversampled so that its widths can be read off

_STRIPS = 48  # pieces of the aperture; their grating lobes lie beyond the beam
_SPOTS_BEYOND = 5  # side lobes are kept this many diffraction spots beyond the geometric beam
_MOST_OFFSETS = 160  # on either side of the axis, which bounds the cost of a beam far from its focus
_CUT_OFF_POWER = 16  # of the window that takes the beam to zero at its last offsets, leaving the middle as it is
_FALL_OFF_POWER = 2.5  # of the cosine of a ray's angle: spreading, obliquity and the elements' directivity

_ELEVATIONS = 64  # distances from the image plane in a profile
_ELEVATION_STRIPS = 24
_ELEVATION_SPOTS_BEYOND = 0.85  # nearly all of the main lobe, whose first null is at 1
_ELEVATION_FREQUENCIES = slice(2, None, 4)  # the profile is a mean over the band, for which a few are enough

_SCREEN_WAVES = 6
_SCREEN_CYCLES = (0.7, 3)  # of each wave over the transmit aperture


class Widths(NamedTuple):
    """Of a point-spread function at -6 dB, in metres."""

    depth: float
    across: float
    elevation: float


class Grain(NamedTuple):
    """The resolution cell that speckle shows: half-maximum widths of the intensity autocovariance, in metres."""

    depth: float
    across: float


class Elevation(NamedTuple):
    """The two-way amplitude at even distances from the image plane up to `reach` metres, with a peak of 1."""

    profile: Tensor
    reach: float

    def within(self, distance: float) -> Tensor:
        """The profile at as many even steps up to another distance. It is zero beyond its reach."""
        count = len(self.profile)
        stretch = distance / self.reach if self.reach else 1
        nearest = ((torch.arange(count) + 0.5) * stretch).long()
        return functional.pad(self.profile, (0, 1))[nearest.clamp(max=count)]


@dataclass(frozen=True)
class _Aperture:
    """Its `width` and the depth of its `focus` are in metres; its `taper` is from 0 (none) to 1 (Hann)."""

    width: float
    focus: float
    taper: float = 0.0

    def geometric_half_width(self, depth: float) -> float:
        """Of the cone of rays from the aperture through its focus."""
        return self.width / 2 * abs(1 - depth / self.focus)


class _Strips(NamedTuple):
    """Equal pieces of an aperture: their (strips,) centres, amplitudes and path errors. Lengths are in metres."""

    place: Tensor
    weight: Tensor
    path_error: Tensor


def strip_centres(count: int, device: torch.device | None = None) -> Tensor:
    """(count,) centres of equal strips from -1/2 to 1/2."""
    return (torch.arange(count, device=device) + 0.5) / count - 0.5


def _one_way(strips: _Strips, wavenumber: Tensor, offsets: Tensor, depth: float, focus: float) -> Tensor:
    """(frequencies, offsets) field at those distances from the axis, less the delay to `depth`."""
    sideways = offsets[:, None] - strips.place  # (offsets, strips)
    distance = (sideways**2 + depth**2).sqrt()
    # sqrt(s^2 + z^2) - z is written as s^2 / (sqrt(s^2 + z^2) + z), whose digits single precision holds.
    detour = sideways**2 / (distance + depth)
    focusing = strips.place**2 / ((strips.place**2 + focus**2).sqrt() + focus)
    path = detour - focusing + strips.path_error
    phase = wavenumber[:, None, None] * path  # (frequencies, offsets, strips)
    amplitude = strips.weight * (depth / distance) ** _FALL_OFF_POWER
    return torch.complex((phase.cos() * amplitude).sum(2), -(phase.sin() * amplitude).sum(2))


def _screen(probe: Probe, place: Tensor) -> Tensor:
    """Path errors of a smooth phase screen at the face, with a correlation length of about a fifth of the aperture."""
    draw = np.random.default_rng(probe.aberration_seed)
    cycles = torch.tensor(draw.uniform(*_SCREEN_CYCLES, _SCREEN_WAVES)).float()
    phases = torch.tensor(draw.uniform(0, 2 * math.pi, _SCREEN_WAVES)).float()
    waves = (2 * math.pi * cycles * place[:, None] / probe.transmit_aperture + phases).cos()  # (strips, waves)
    unit_screen = waves.sum(1) / math.sqrt(_SCREEN_WAVES / 2)  # each cosine has a variance of 1/2
    return unit_screen * probe.aberration * probe.wavelength / (2 * math.pi)


def _half_peak_width(profile: Tensor, step: float) -> float:
    """Distance between the outermost points at which a profile, linear between its samples, reaches half its peak."""
    values = np.pad((profile / profile.max()).numpy(), 1)
    above = np.flatnonzero(values >= 0.5)
    first, last = above[0], above[-1]
    before_first = (values[first] - 0.5) / (values[first] - values[first - 1])
    after_last = (values[last] - 0.5) / (values[last] - values[last + 1])
    return float(last - first + (before_first + after_last)) * step


@dataclass(frozen=True)
class Beam:
    """The response to a point at one depth. Tensors are on the CPU; lengths are in metres."""

    probe: Probe
    depth: float

    @cached_property
    def frequencies(self) -> Tensor:
        """(frequencies,) in hertz."""
        return torch.linspace(*pulse_band(self.probe), FREQUENCIES)

    @cached_property
    def _wavenumbers(self) -> Tensor:
        return 2 * math.pi / self.probe.sound_speed * self.frequencies

    @property
    def _transmit(self) -> _Aperture:
        probe = self.probe
        return _Aperture(width=probe.transmit_aperture, focus=probe.focus, taper=probe.transmit_taper)

    @property
    def _receive(self) -> _Aperture:
        probe = self.probe
        width = probe.receive_aperture
        if probe.expanding and probe.receive_focus is None:
            width *= self.depth / probe.focus
        return _Aperture(width=width, focus=probe.receive_focus or self.depth, taper=probe.receive_taper)

    @cached_property
    def across(self) -> Tensor:
        """(across,) lateral offsets that span the beam, finely enough for its highest spatial frequency."""
        apertures = (self._transmit, self._receive)
        spread = self.probe.wavelength * self.depth  # over an aperture's width, this is its diffraction spot
        # The two fields are multiplied, so the narrower one bounds the beam, and their spatial frequencies add.
        reach = min(
            aperture.geometric_half_width(self.depth) + _SPOTS_BEYOND * spread / aperture.width
            for aperture in apertures
        )
        step_at_fc = spread / sum(aperture.width for aperture in apertures)
        step = step_at_fc * self.probe.fc / float(self.frequencies[-1])
        count = min(math.ceil(reach / step), _MOST_OFFSETS)
        return torch.arange(-count, count + 1) * step

    @property
    def step(self) -> float:
        """Between the offsets of `across`."""
        return float(self.across[-1]) / (len(self.across) // 2)

    def _in_plane_field(self, aperture: _Aperture) -> Tensor:
        """(frequencies, across), one way."""
        place = strip_centres(_STRIPS) * aperture.width
        weight = 1 - aperture.taper * (math.pi * place / aperture.width).sin() ** 2
        strips = _Strips(place, weight, path_error=_screen(self.probe, place))
        return _one_way(strips, self._wavenumbers, self.across, depth=self.depth, focus=aperture.focus)

    def _elevation_field(self, wavenumber: Tensor, offsets: Tensor) -> Tensor:
        """(frequencies, offsets) at those distances from the image plane, one way."""
        strips = _Strips(
            place=strip_centres(_ELEVATION_STRIPS) * self.probe.height,
            weight=torch.ones(_ELEVATION_STRIPS) / _ELEVATION_STRIPS,
            path_error=torch.zeros(_ELEVATION_STRIPS),
        )
        return _one_way(strips, wavenumber, offsets, depth=self.depth, focus=self.probe.elevation_focus)

    @cached_property
    def spectrum(self) -> Tensor:
        """(frequencies, across) in-plane response, of unit energy and with no mean phase on the axis."""
        sent = self._in_plane_field(self._transmit)
        received = sent if self._receive == self._transmit else self._in_plane_field(self._receive)
        response = sent * received * pulse_spectrum(self.probe, self.frequencies, self.depth)[:, None]
        if self.probe.height:  # the lens also colours the spectrum within the plane, on both ways
            response = response * self._elevation_field(self._wavenumbers, torch.zeros(1)) ** 2
        response = response * (1 - (self.across / self.across[-1]) ** _CUT_OFF_POWER)

        on_axis = response[:, len(self.across) // 2]
        mean_phasor = torch.sgn(on_axis.sum())
        return response * mean_phasor.conj() / torch.view_as_real(response).norm()

    @cached_property
    def elevation(self) -> Elevation:
        """Flat, and of no reach, for a probe without height."""
        probe = self.probe
        if not probe.height:
            return Elevation(profile=torch.ones(_ELEVATIONS), reach=0.0)
        lens = _Aperture(width=probe.height, focus=probe.elevation_focus)
        diffraction = _ELEVATION_SPOTS_BEYOND * probe.wavelength * self.depth / probe.height
        reach = lens.geometric_half_width(self.depth) + diffraction

        power = self.spectrum.abs().square().sum(1)[_ELEVATION_FREQUENCIES]  # (frequencies,)
        distances = (strip_centres(_ELEVATIONS) + 0.5) * reach
        one_way = self._elevation_field(self._wavenumbers[_ELEVATION_FREQUENCIES], distances).abs()
        two_way_power = (one_way / one_way.amax(1, keepdim=True)) ** 4  # (frequencies, distances)
        profile = (power[:, None] * two_way_power).sum(0).sqrt()
        return Elevation(profile=profile / profile.max(), reach=reach)

    @cached_property
    def _envelope(self) -> Tensor:
        """(depth, across) magnitude of the point-spread function, centred."""
        return torch.fft.ifft(self.spectrum, _DEPTH_SAMPLES, dim=0).roll(_DEPTH_SAMPLES // 2, 0).abs()

    @cached_property
    def _depth_step(self) -> float:
        """Between the rows of `_envelope`."""
        frequency_step = float(self.frequencies[1] - self.frequencies[0])
        return depth_per_sample(_DEPTH_SAMPLES * frequency_step, self.probe.sound_speed)

    @cached_property
    def widths(self) -> Widths:
        one_side = self.elevation.profile
        both_sides = torch.cat([one_side.flip(0), one_side])
        return Widths(
            depth=_half_peak_width(self._envelope.amax(1), self._depth_step),
            across=_half_peak_width(self._envelope.amax(0), self.step),
            elevation=_half_peak_width(both_sides, self.elevation.reach / _ELEVATIONS),
        )

    @cached_property
    def grain(self) -> Grain:
        """In developed speckle, intensity's autocovariance is the squared magnitude of the field's autocorrelation."""
        power_along = self.spectrum.abs().square().sum(1)
        along = torch.fft.ifft(power_along, _DEPTH_SAMPLES).abs().square()  # (lags,)
        padded = 2 * len(self.across)  # so that lags do not wrap around
        power_across = torch.fft.fft(self.spectrum, padded).abs().square().sum(0)
        across = torch.fft.ifft(power_across).abs().square()  # (lags,)
        return Grain(
            depth=half_width((along / along[0]).numpy()) * self._depth_step,
            across=half_width((across / across[0]).numpy()) * self.step,
        )

    @cached_property
    def effective_area(self) -> float:
        """(int |h|^2)^2 / int |h|^4 over the image plane, in square metres."""
        intensity = self._envelope.square()
        return float(intensity.sum() ** 2 / intensity.square().sum()) * self._depth_step * self.step
