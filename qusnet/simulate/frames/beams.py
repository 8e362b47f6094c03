"""The point-spread functions of a batch of rigs, and how they are blended over a frame.

Each is worked out at depths `NODE_ROWS` apart, for three places: the first line, any line with its whole aperture, and
the last line. Fields follow Fresnel's approximation, in which a beam is the Fourier transform of its aperture.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from qusnet.scan.signal import intensity_of
from qusnet.simulate.frames.rig import FAR, Rig
from qusnet.simulate.pulse import shaped_spectrum

NODE_ROWS = 32
"""16 cells at the networks' sampling, which is about the depth of field of the sharpest focus."""
FINENESS = 2
"""Points of the scatterers' lattice for each sample, along each axis."""
KERNEL = (32, 96)
"""Rows, and columns of the lattice: 8 cells above and below an echo, and 12 to either side."""
_WHOLE = 1  # among the three places
_LOWEST_FREQUENCY = 0.02  # a wide band's grid reaches below zero, where the pulse has nothing
_SECOND_WAVE = 2.3  # of the phase screen, over its first; no whole number, so that the screen does not repeat
_CUT_OFF_POWER = 8  # of the windows that take a beam to zero at the kernel's sides, leaving the middle as it is
_BLENDS = 5  # at which a volume is worked out: each place's beam, and halfway between them
# Both are fitted to a `Beam`'s volume over its area, which they give within 12%.
_SPOT_THICKNESS = 1.08  # in diffraction spots, at the lens's focus
_SPOTS_IN_FOCUS = 2.0  # the main lobe holds together until the geometric beam is this many spots wide


@dataclass(frozen=True)
class Beams:
    """Of a batch of rigs.

    Attributes:
        kernels: (batch, nodes, places, *KERNEL) at baseband, centred. Those of whole apertures have unit energy.
        node_weights: (batch, rows, nodes), which sum to 1 in each row.
        place_weights: (batch, places, rows, lines), likewise.
        zone: (batch, rows, 1) number of the focal zone, or 0 where there are no seams.
        power: (batch, rows, lines) mean echo power of a medium of unit brightness.
        area: (batch, rows, lines) (sum |h|^2)^2 / sum |h|^4 over the lattice, for the point-spread function h.
        volume: The same times the beam's thickness and the lattice's spacing, in cubic wavelengths.
        focal_volume: (batch, 1, 1), the same at the rig's sharpest depth.
    """

    kernels: Tensor
    node_weights: Tensor
    place_weights: Tensor
    zone: Tensor
    power: Tensor
    area: Tensor
    volume: Tensor
    focal_volume: Tensor


class _Apertures(NamedTuple):
    """Each is (2, batch, nodes or 1, 1): on transmit, and on receive."""

    half_width: Tensor
    focus: Tensor
    taper: Tensor


def _zone(rig: Rig[Tensor], depth: Tensor) -> Tensor:
    return ((depth - rig.first_focus) / rig.zone_height).round().clamp(min=0).minimum(rig.zones - 1)


def _apertures(rig: Rig[Tensor], depth: Tensor) -> _Apertures:
    transmit_focus = rig.first_focus + _zone(rig, depth) * rig.zone_height
    receive_focus = torch.where(rig.receive_focus > 0, rig.receive_focus, depth)
    receive_width = (depth / rig.receive_f_number).minimum(rig.widest_receive)
    return _Apertures(
        half_width=torch.stack([transmit_focus / rig.transmit_f_number, receive_width]) / 2,
        focus=torch.stack([transmit_focus, receive_focus]),
        taper=torch.stack([rig.transmit_taper, rig.receive_taper]),
    )


def _one_way(rig: Rig[Tensor], aperture: _Apertures, depth: Tensor, frequency: Tensor, width: Tensor) -> Tensor:
    """(2, batch, nodes, places, frequencies, columns) fields without the wavefront's curvature, the axis first.

    Args:
        depth: (batch, nodes, 1).
        frequency: (batch, 1, frequencies).
        width: (batch, nodes, 1) of the kernel.
    """
    # Each bin of the lateral spectrum is fed by one strip of the aperture.
    strip = (depth / (frequency * width))[..., None]  # (batch, nodes, frequencies, 1) its width
    place = strip * torch.fft.fftfreq(KERNEL[1], 1 / KERNEL[1], device=depth.device)
    half_width, defocus = aperture.half_width[..., None], (1 - depth / aperture.focus)[..., None]
    landing = place * (defocus * 2 / width[..., None])  # of a strip's ray, from -1 to 1 within the kernel
    taper = 1 - aperture.taper[..., None] * (place * (math.pi / 2 / half_width)).sin().square()
    amplitude = taper * strip * (1 - landing**_CUT_OFF_POWER).clamp(min=0)

    turns = place * (2 * math.pi / rig.screen_period[..., None]) + rig.screen_phase[..., None]
    screen = rig.aberration[..., None] * (turns.sin() + (_SECOND_WAVE * turns).sin())
    phase = frequency[..., None] * (screen - place.square() * (math.pi * defocus / depth[..., None]))
    pupil = torch.complex(amplitude * phase.cos(), amplitude * phase.sin())

    steered = half_width * rig.end_aperture[..., None]
    cut = steered.minimum(rig.overhang[..., None])
    before = torch.stack([cut, half_width, steered], 3)  # (2, batch, nodes, places, 1, 1) reach towards the first line
    place, strip = place[:, :, None], strip[:, :, None]
    within = (place + before).minimum(before.flip(3) - place)
    covered = (within / strip + 0.5).clamp(0, 1)
    return torch.fft.ifft(pupil.unsqueeze(3) * covered)


def _spectra(rig: Rig[Tensor], depth: Tensor) -> Tensor:
    """(batch, nodes, places, frequencies, columns) responses at (batch, nodes, 1) depths, both axes centred."""
    rows, columns = KERNEL
    cycles_per_row = torch.arange(-rows // 2, rows // 2, device=depth.device) / rows
    frequency = (rig.carrier + cycles_per_row / (2 * rig.row_step)).clamp(min=_LOWEST_FREQUENCY)
    spacing = rig.pitch + rig.angle_step * depth
    width = spacing * (columns / FINENESS)
    transmit, receive = _one_way(rig, _apertures(rig, depth), depth, frequency, width)

    # Lines that fan out follow the wavefront, so they see less of its curvature.
    across = torch.fft.fftfreq(columns, 0.5, device=depth.device)  # from -1 to 1
    bend = (-math.pi / 2 * width.square() / depth * rig.pitch / spacing) * frequency  # (batch, nodes, frequencies)
    phase = bend[..., None] * across.square()
    window = 1 - across**_CUT_OFF_POWER
    pulse = shaped_spectrum(rig, frequency, nepers=rig.loss * depth * frequency)
    common = torch.complex(window * phase.cos(), window * phase.sin()) * pulse[..., None]
    return (transmit * receive * common[:, :, None]).roll(columns // 2, -1)


def _in_step(spectra: Tensor) -> Tensor:
    """Scaled to unit energy, and each node's phase matched to the one above it, so that their blend does not fade."""
    whole = spectra[:, :, _WHOLE].flatten(2)
    energy = intensity_of(whole).sum(2) / KERNEL[0]  # (batch, nodes), as the kernel has it
    overlap = (whole[:, :-1] * whole[:, 1:].conj()).sum(2)
    phase = torch.nn.functional.pad(overlap.angle().cumsum(1), (1, 0))
    return spectra * torch.polar(energy.rsqrt(), phase)[..., None, None, None]


def _node_weights(rig: Rig[Tensor], rows: Tensor, nodes: Tensor) -> tuple[Tensor, Tensor]:
    """From (rows, 1) and (nodes,) row numbers: the weights, which switch at a seam, and each row's zone."""
    has_seams = rig.zone_height > NODE_ROWS * rig.row_step
    zone = _zone(rig, rig.top + rows * rig.row_step) * has_seams
    node_zone = _zone(rig, rig.top + nodes * rig.row_step) * has_seams
    nearness = (1 - (rows + 0.5 - nodes).abs() / NODE_ROWS).clamp(min=0)
    weights = nearness * ((zone == node_zone) + 1e-6)  # a row never lacks a node
    return weights / weights.sum(2, keepdim=True), zone


def _cut_off_share(rig: Rig[Tensor], depth: Tensor, lines: int) -> Tensor:
    """(batch, rows, lines): -1 on the first line, 0 where the whole aperture lies on the array, and 1 on the last."""
    apertures = _apertures(rig, depth)
    fresnel_zone = depth.sqrt()  # the part of a plane wave's aperture that reaches a point
    reach = torch.where(apertures.focus < FAR, apertures.half_width, fresnel_zone).amax(0)
    cut_lines = (reach / rig.pitch).clamp(1, (lines - 1) / 2)
    from_middle = torch.arange(lines, device=depth.device) - (lines - 1) / 2
    return (1 - ((lines - 1) / 2 - from_middle.abs()) / cut_lines).clamp(min=0) * from_middle.sign()


def _blend_weights(cut_off: Tensor, count: int) -> Tensor:
    """(batch, rows, count, lines) weights that interpolate between `count` even points from -1 to 1."""
    points = torch.linspace(-1, 1, count, device=cut_off.device)[:, None]
    return (1 - (cut_off[:, :, None] - points).abs() * ((count - 1) / 2)).clamp(min=0)


def _thickness(rig: Rig[Tensor], depth: Tensor) -> Tensor:
    """Of the beam in elevation: the lens's diffraction spot, which attenuation widens, and its geometric beam."""
    spot = depth / (rig.carrier * rig.height)
    geometric = rig.height * (1 - depth / rig.elevation_focus).abs()
    defocused = (geometric - _SPOTS_IN_FOCUS * spot).clamp(min=0)
    return torch.where(rig.height > 0, (_SPOT_THICKNESS * spot).hypot(defocused), 1)


def _point_volume(rig: Rig[Tensor], depth: Tensor) -> Tensor:
    """What one point of the lattice stands for."""
    return rig.row_step * (rig.pitch + rig.angle_step * depth) / FINENESS**2 * _thickness(rig, depth)


def beams_of(rig: Rig[Tensor], shape: tuple[int, int]) -> Beams:
    """For frames of `shape` (rows, lines)."""
    rows, lines = shape
    device = rig.top.device
    row = torch.arange(rows, device=device)[:, None]
    nodes = torch.arange(math.ceil(rows / NODE_ROWS) + 1, device=device) * NODE_ROWS
    node_depth = torch.cat([rig.top + nodes[:, None] * rig.row_step, rig.sharpest], 1)  # the focus comes last
    spectra = _in_step(_spectra(rig, node_depth))
    node_weights, zone = _node_weights(rig, row, nodes)

    depth = rig.top + row * rig.row_step
    cut_off = _cut_off_share(rig, depth, lines)
    place_weights = _blend_weights(cut_off, 3).transpose(1, 2)

    first, whole, last = torch.fft.ifft(spectra.mT, FINENESS * KERNEL[0]).flatten(3).unbind(2)  # on the lattice
    blends = torch.stack([first, (first + whole) / 2, whole, (whole + last) / 2, last], 2)
    intensity = intensity_of(blends)  # (batch, nodes, blends, points)
    energy = intensity.sum(3)
    logs = torch.stack([FINENESS * energy, energy.square() / intensity.square().sum(3)]).log()
    by_row = (node_weights @ logs[:, :, :-1])[..., None]  # (2, batch, rows, blends, 1)
    power, area = (by_row * _blend_weights(cut_off, _BLENDS)).sum(3).exp()

    point = _point_volume(rig, torch.cat([depth, rig.sharpest], 1))
    focal_volume = logs[1, :, -1:, _BLENDS // 2, None].exp() * point[:, -1:]
    kernels = torch.fft.fftshift(torch.fft.ifft(torch.fft.ifftshift(spectra[:, :-1], 3), dim=3), 3)
    return Beams(kernels, node_weights, place_weights, zone, power, area, area * point[:, :-1], focal_volume)
