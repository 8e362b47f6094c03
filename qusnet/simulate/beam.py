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
from qusnet.scan.signal import intensity_of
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
FALL_OFF_POWER = 1.5  # of the cosine of a ray's angle: spreading and obliquity
_NARROW_ELEMENT_POWER = 1  # of that cosine, which is about the directivity of an element half a wavelength wide

_ELEVATIONS = 64  # distances from the image plane in a profile
_ELEVATION_STRIPS = 24
_ELEVATION_SPOTS_BEYOND = 0.85  # nearly all of the main lobe, whose first null is at 1
_ELEVATION_FREQUENCIES = slice(2, None, 4)  # the profile is a mean over the band, for which a few are enough

_VOLUME_SLICES = 12
_VOLUME_ROOM = 1.4  # times the reach in elevation, since low frequencies spread further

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
    """Centred on a line, and tapered from 0 (none) to 1 (Hann) over its whole `width`. Lengths are in metres.

    The array may end sooner than it does: that far `after` the line.
    """

    width: float
    focus: float
    taper: float = 0.0
    after: float = math.inf

    @property
    def ends(self) -> tuple[float, float]:
        return -self.width / 2, min(self.after, self.width / 2)

    @property
    def active_width(self) -> float:
        return self.ends[1] - self.ends[0]

    def geometric_half_width(self, depth: float) -> float:
        """Of the cone of rays from the aperture through its focus."""
        return self.width / 2 * abs(1 - depth / self.focus)


class _Strips(NamedTuple):
    """Equal pieces of an aperture: their (strips,) centres, amplitudes and path errors. Lengths are in metres.

    They lie on an arc of that `radius`, and are made of elements of that width if it is known.
    """

    place: Tensor
    weight: Tensor
    path_error: Tensor
    radius: float = math.inf
    element_width: float | None = None


def strip_centres(count: int, device: torch.device | None = None) -> Tensor:
    """(count,) centres of equal strips from -1/2 to 1/2."""
    return (torch.arange(count, device=device) + 0.5) / count - 0.5


def _on_arc(length: Tensor, radius: float) -> Tensor:
    """Points that far along an arc from its top, as x + jz with depth z. The arc bends towards its centre above."""
    if radius == math.inf:
        return length.to(torch.complex128)
    return 1j * radius * (torch.exp(-1j * length.double() / radius) - 1)


def _one_way(strips: _Strips, wavenumber: Tensor, points: Tensor, depth: float, focus: float) -> Tensor:
    """(frequencies, points) field at points x + jz near that depth, less the delay to it."""
    sources = _on_arc(strips.place, strips.radius)
    rays = points[:, None] - sources  # (points, strips), in double precision, which the differences of paths need
    focusing = (1j * focus - sources).abs() - focus
    path = (rays.abs() - depth - focusing).float() + strips.path_error
    phase = wavenumber[:, None, None] * path  # (frequencies, points, strips)

    off_normal = (math.pi / 2 - rays.angle() - strips.place / strips.radius).float()
    facing = off_normal.cos().clamp(min=0)
    amplitude = strips.weight * facing**FALL_OFF_POWER
    if strips.element_width is None:
        amplitude = amplitude * facing**_NARROW_ELEMENT_POWER
    else:
        in_wavelengths = wavenumber[:, None, None] * (strips.element_width / (2 * math.pi))
        amplitude = amplitude * torch.sinc(in_wavelengths * off_normal.sin())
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
    """The response to a point at one depth. Tensors are on the CPU; lengths are in metres.

    Attributes:
        outward: How far the line is from the central one: along the face, or for a phased array in radians.
    """

    probe: Probe
    depth: float
    outward: float = 0.0

    @cached_property
    def frequencies(self) -> Tensor:
        """(frequencies,) in hertz."""
        return torch.linspace(*pulse_band(self.probe), FREQUENCIES)

    @cached_property
    def _wavenumbers(self) -> Tensor:
        return 2 * math.pi / self.probe.sound_speed * self.frequencies

    def _on_array(self, width: float, focus: float, taper: float) -> _Aperture:
        half_array = self.probe.array_width / 2
        if self.probe.array == "phased":  # which is foreshortened as it steers
            return _Aperture(min(width, 2 * half_array) * math.cos(self.outward), focus, taper)
        outward = min(self.outward, half_array)
        return _Aperture(min(width, 2 * (half_array + outward)), focus, taper, after=half_array - outward)

    @property
    def _transmit(self) -> _Aperture | None:
        """None for a plane wave."""
        probe = self.probe
        if probe.transmit == "plane":
            return None
        focus = probe.transmit_focus(self.depth)
        return self._on_array(probe.transmit_aperture * focus / probe.focus, focus, probe.transmit_taper)

    @property
    def _receive(self) -> _Aperture:
        probe = self.probe
        width = probe.receive_aperture
        if probe.expanding and probe.receive_focus is None:
            width = min(width * self.depth / probe.focus, probe.widest_receive)
        return self._on_array(width, probe.receive_focus or self.depth, probe.receive_taper)

    @cached_property
    def across(self) -> Tensor:
        """(across,) lateral offsets that span the beam, finely enough for its highest spatial frequency."""
        apertures = [aperture for aperture in (self._transmit, self._receive) if aperture]
        spread = self.probe.wavelength * self.depth  # over an aperture's width, this is its diffraction spot
        # The two fields are multiplied, so the narrower one bounds the beam, and their spatial frequencies add.
        reach = min(
            aperture.geometric_half_width(self.depth) + _SPOTS_BEYOND * spread / aperture.active_width
            for aperture in apertures
        )
        step_at_fc = spread / (apertures[0].width + apertures[-1].width)
        step = step_at_fc * self.probe.fc / float(self.frequencies[-1])
        count = min(math.ceil(reach / step), _MOST_OFFSETS)
        return torch.arange(-count, count + 1) * step

    @property
    def step(self) -> float:
        """Between the offsets of `across`."""
        return float(self.across[-1]) / (len(self.across) // 2)

    def _in_plane_field(self, aperture: _Aperture | None) -> Tensor:
        """(frequencies, across), one way. Where lines fan out, offsets lie on the arc that crosses them all."""
        probe = self.probe
        if aperture is None:
            return torch.ones(FREQUENCIES, len(self.across), dtype=torch.complex64)
        place = strip_centres(_STRIPS) * aperture.active_width + sum(aperture.ends) / 2
        weight = 1 - aperture.taper * (math.pi * place / aperture.width).sin() ** 2
        strips = _Strips(place, weight, _screen(probe, place), probe.radius, probe.element_width)
        points = _on_arc(self.across, probe.apex + self.depth) + 1j * self.depth
        return _one_way(strips, self._wavenumbers, points, depth=self.depth, focus=aperture.focus)

    def _elevation_field(self, wavenumber: Tensor, offsets: Tensor) -> Tensor:
        """(frequencies, offsets) at those distances from the image plane, one way."""
        strips = _Strips(
            place=strip_centres(_ELEVATION_STRIPS) * self.probe.height,
            weight=torch.ones(_ELEVATION_STRIPS) / _ELEVATION_STRIPS,
            path_error=torch.zeros(_ELEVATION_STRIPS),
        )
        return _one_way(
            strips, wavenumber, offsets.double() + 1j * self.depth, depth=self.depth, focus=self.probe.elevation_focus
        )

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
    def power(self) -> Tensor:
        """(frequencies,) power spectrum of speckle within the image plane."""
        return self.spectrum.abs().square().sum(1)

    @cached_property
    def elevation(self) -> Elevation:
        """Flat, and of no reach, for a probe without height."""
        probe = self.probe
        if not probe.height:
            return Elevation(profile=torch.ones(_ELEVATIONS), reach=0.0)
        lens = _Aperture(width=probe.height, focus=probe.elevation_focus)
        diffraction = _ELEVATION_SPOTS_BEYOND * probe.wavelength * self.depth / probe.height
        reach = lens.geometric_half_width(self.depth) + diffraction

        power = self.power[_ELEVATION_FREQUENCIES]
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
        along = torch.fft.ifft(self.power, _DEPTH_SAMPLES).abs().square()  # (lags,)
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

    @property
    def _slice_step(self) -> float:
        return _VOLUME_ROOM * self.elevation.reach / _VOLUME_SLICES

    @cached_property
    def _lens(self) -> Tensor:
        """(frequencies, slices) two-way response on one side of the image plane, over that within it."""
        distances = (torch.arange(_VOLUME_SLICES) + 0.5) * self._slice_step
        in_plane = self._elevation_field(self._wavenumbers, torch.zeros(1))
        return (self._elevation_field(self._wavenumbers, distances) / in_plane) ** 2

    @cached_property
    def speckle_power(self) -> Tensor:
        """(frequencies,) power spectrum of a thick medium, in which low frequencies reach more scatterers."""
        return self.power * intensity_of(self._lens).sum(1)

    @cached_property
    def volume(self) -> float:
        """As `effective_area`, but over space and in cubic metres, for a probe with a height."""
        spectra = self.spectrum[..., None] * self._lens[:, None]  # (frequencies, across, slices)
        intensity = intensity_of(torch.fft.ifft(spectra, _DEPTH_SAMPLES, dim=0))
        voxel = self._depth_step * self.step * 2 * self._slice_step  # each slice stands for its mirror image too
        return float(intensity.sum() ** 2 / intensity.square().sum()) * voxel
