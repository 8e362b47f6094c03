"""What lies in a frame besides diffuse tissue: fluid, shadows, wires, and an interface with its reverberations.

Lengths are in samples, and strengths in dB over tissue of unit brightness.
"""

import math
import random
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from qusnet.scan.signal import amplitude_of
from qusnet.simulate.frames.beams import FINENESS
from qusnet.simulate.frames.imaging import MARGIN
from qusnet.simulate.random import log_uniform

WIRES = 6
_ABSENT = -200.0  # dB
_FLUID_LOSSES = (30, 70)
_BEHIND_FLUID = (-6, 6)  # fluid attenuates little, and its wall may refract
_SHADOW_LOSSES = (3, 25)
_SHADOW_ONSET = 4  # rows
_WIRE_STRENGTHS = (22, 48)  # of one point of the lattice, of which a beam takes in some 20: a peak of 9-35 dB
_INTERFACE_STRENGTHS = (2, 24)  # of each of its points: a peak of about that
_INTERFACE_ECHOES = 3  # the first, and two reverberations
_INTERFACE_FADE = 6  # lines, at its ends


class Anatomy[Value: (float, Tensor)](NamedTuple):
    fluid_row: Value
    fluid_line: Value
    fluid_half_height: Value
    fluid_half_width: Value
    fluid_strength: Value
    """0 where there is none."""
    behind_fluid: Value

    shadow_row: Value
    shadow_line: Value
    shadow_half_width: Value
    shadow_softness: Value
    shadow_strength: Value

    interface_row: Value
    interface_line: Value
    interface_half_width: Value
    interface_slope: Value
    interface_bend: Value
    interface_strength: Value
    reverberation_rows: Value
    reverberation_loss: Value


class Wire[Value: (float, Tensor)](NamedTuple):
    row: Value
    line: Value
    strength: Value


def random_anatomy(draw: random.Random, shape: tuple[int, int], chance: float) -> Anatomy[float]:
    rows, lines = shape
    has_fluid, has_shadow, has_interface = (draw.random() < chance for _ in range(3))
    half_width = log_uniform(draw, 4, 36)
    return Anatomy(
        fluid_row=draw.uniform(0, rows),
        fluid_line=draw.uniform(0, lines),
        fluid_half_height=half_width * log_uniform(draw, 0.7, 3),  # cells are wider than they are deep
        fluid_half_width=half_width,
        fluid_strength=-draw.uniform(*_FLUID_LOSSES) * has_fluid,
        behind_fluid=draw.uniform(*_BEHIND_FLUID) * has_fluid,
        shadow_row=draw.uniform(-rows, rows),  # its cause often lies above the frame
        shadow_line=draw.uniform(0, lines),
        shadow_half_width=log_uniform(draw, 2, 25),
        shadow_softness=log_uniform(draw, 0.4, 5),
        shadow_strength=-log_uniform(draw, *_SHADOW_LOSSES) * has_shadow,
        interface_row=draw.uniform(0, rows),
        interface_line=draw.uniform(0, lines),
        interface_half_width=log_uniform(draw, 10, 3 * lines),
        interface_slope=draw.gauss(0, 0.25),
        interface_bend=draw.gauss(0, 0.002),
        interface_strength=draw.uniform(*_INTERFACE_STRENGTHS) if has_interface else _ABSENT,
        reverberation_rows=log_uniform(draw, 4, 60),
        reverberation_loss=draw.uniform(6, 15) if draw.random() < 0.4 else -_ABSENT,
    )


def random_wires(draw: random.Random, shape: tuple[int, int], chance: float) -> list[Wire[float]]:
    """`WIRES` of them, most of which are too faint to exist."""
    count = draw.randint(1, WIRES) if draw.random() < chance else 0
    strengths = [draw.uniform(*_WIRE_STRENGTHS) if number < count else _ABSENT for number in range(WIRES)]
    return [Wire(draw.uniform(0, shape[0]), draw.uniform(0, shape[1]), strength) for strength in strengths]


def dimming(anatomy: Anatomy[Tensor], shape: Sequence[int]) -> tuple[Tensor, Tensor]:
    """(batch, rows, lines): what fluid and shadows multiply the tissue's amplitude by, and where the fluid is."""
    device = anatomy.fluid_row.device
    row, line = torch.arange(shape[0], device=device)[:, None], torch.arange(shape[1], device=device)
    down = (row - anatomy.fluid_row) / anatomy.fluid_half_height
    half_chord = (1 - ((line - anatomy.fluid_line) / anatomy.fluid_half_width).square()).clamp(min=0).sqrt()
    is_fluid = (down.abs() < half_chord) & (anatomy.fluid_strength < 0)
    decibels = is_fluid * anatomy.fluid_strength + (down > 0) * (half_chord * anatomy.behind_fluid)

    within = (anatomy.shadow_half_width - (line - anatomy.shadow_line).abs()) / anatomy.shadow_softness
    below = ((row - anatomy.shadow_row) / _SHADOW_ONSET).sigmoid()
    return amplitude_of(decibels + below * (within.sigmoid() * anatomy.shadow_strength)), is_fluid


class Points(NamedTuple):
    """How a lattice lies over a frame: its points for each sample, and the samples beyond, along depth and lines."""

    fineness: tuple[int, int]
    margin: tuple[int, int]


_OF_FRAMES = Points((FINENESS, FINENESS), MARGIN)


def add_reflectors(
    lattice: Tensor,
    anatomy: Anatomy[Tensor],
    wires: Wire[Tensor],
    cycles_per_row: Tensor | float,
    points: Points = _OF_FRAMES,
) -> None:
    """Add the wires, of which each frame has `WIRES` in turn, and the interface, whose points are in phase.

    The lattice is demodulated by `cycles_per_row`.
    """
    batch, lattice_rows, columns = lattice.shape
    fineness, margin = points
    line = torch.arange(columns, device=lattice.device) / fineness[1] - margin[1]
    along = line - anatomy.interface_line
    echo = torch.arange(_INTERFACE_ECHOES, device=lattice.device)[:, None]
    row = anatomy.interface_row + along * (anatomy.interface_slope + along * anatomy.interface_bend)
    row = row + echo * anatomy.reverberation_rows  # (batch, echoes, columns)
    extent = ((anatomy.interface_half_width - along.abs()) / _INTERFACE_FADE).sigmoid()
    amplitude = amplitude_of(anatomy.interface_strength - echo * anatomy.reverberation_loss) * extent
    values = torch.polar(amplitude, row * (-2 * math.pi * cycles_per_row))

    def with_wires(of_interface: Tensor, of_wires: Tensor) -> Tensor:
        return torch.cat([of_interface.expand_as(row).flatten(1), of_wires.reshape(batch, -1)], 1)

    values = with_wires(values, amplitude_of(wires.strength))
    point_row = ((with_wires(row, wires.row) + margin[0]) * fineness[0]).round().long()
    column = ((with_wires(line, wires.line) + margin[1]) * fineness[1]).round().long()
    is_inside = (point_row >= 0) & (point_row < lattice_rows) & (column < columns)
    places = (point_row * columns + column) * is_inside
    parts = torch.view_as_real(lattice).view(batch, -1, 2)
    parts.scatter_add_(1, places[..., None].expand(-1, -1, 2), torch.view_as_real(values * is_inside))
