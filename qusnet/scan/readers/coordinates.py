"""Finding the stored positions of a signal's samples among a file's variables."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import permutations

import numpy as np
from numpy.typing import NDArray

from qusnet.scan.readers.metadata import numbers_ending, verasonics_wavelength
from qusnet.scan.readers.pixel_grid import PixelGrid, even_step, pixel_grid
from qusnet.scan.readers.variables import Variables, leaf
from qusnet.scan.stored import Stored
from qusnet.units import METRES, SOUND_SPEED, depth_per_sample, metres_in

_PAIRS = [
    *((f"x{ending}", f"z{ending}") for ending in ("", "axis", "im", "grid")),
    *((f"lateral{ending}", f"{down}{ending}") for ending in ("", "axis") for down in ("axial", "depth")),
]
"""The names of lateral positions and of depths, as `leaf` gives them. A unit may follow."""
COORDINATE_NAMES = {name + unit for pair in _PAIRS for name in pair for unit in ("", *METRES)}
_SAME_STEP = 0.01  # relative; a stored rate or pitch may have been rounded
_MOST_PIXELS = 1 << 20  # along one side, whatever a damaged file claims


@dataclass(frozen=True)
class GridMatch:
    """A pixel grid, and the axes of the signal that it fits; `depth_axis` is None if a square frame leaves it open."""

    grid: PixelGrid
    depth_axis: int | None
    frame_axis: int | None


@dataclass(frozen=True)
class _Coordinate:
    """A vector or a mesh, with the path of its struct or group, and the metres in its unit if the file names that."""

    values: NDArray
    parent: str
    unit: float | None


def _coordinates(variables: Variables, name: str) -> Iterator[_Coordinate]:
    for path, value in variables.items():
        unit = leaf(path).removeprefix(name)
        is_named = leaf(path).startswith(name) and unit in ("", *METRES)
        is_numeric = is_named and isinstance(value, np.ndarray | Stored) and value.dtype.kind in "iuf"
        if is_numeric and sum(size > 1 for size in value.shape) in (1, 2):
            parent = path[: max(path.rfind("."), path.rfind("/"), 0)]
            stated = unit or str(variables.get(f"{path}/units", ""))
            yield _Coordinate(np.squeeze(np.asarray(value, float)), parent, metres_in(stated))


def _siblings(variables: Variables, first: str, second: str) -> Iterator[tuple[_Coordinate, _Coordinate]]:
    for one in _coordinates(variables, first):
        for other in _coordinates(variables, second):
            if one.parent == other.parent and one.values.ndim == other.values.ndim:
                yield one, other


def _step(values: NDArray) -> float | None:
    """Of a vector, or of a mesh along the axis in which it changes most."""
    if values.ndim == 2:
        values = max(values[:, 0], values[0], key=np.ptp)
    return even_step(values)


def _unit_of(across: _Coordinate | None, down: _Coordinate, facts: Mapping[str, float]) -> float | None:
    """Metres in a grid's unit: the one named, else one that the file's rate or pitch bears out, else a metre.

    None if the values only count samples.
    """
    if down.unit:
        return down.unit
    step = _step(down.values)
    if step == 1:
        return None
    pairs = [(_step(across.values) if across else None, facts.get("pitch"))]
    if "fs" in facts:
        pairs.append((step, depth_per_sample(facts["fs"], facts.get("sound_speed", SOUND_SPEED))))
    for metres in METRES.values():
        if any(own and known and math.isclose(own * metres, known, rel_tol=_SAME_STEP) for own, known in pairs):
            return metres
    return 1.0


def _stored_positions(variables: Variables, facts: Mapping[str, float]) -> Iterator[tuple[NDArray, NDArray]]:
    """Lateral positions and depths in metres: (lines,) and (depth,) vectors, or two meshes."""
    for names in _PAIRS:
        for across, down in _siblings(variables, *names):
            if metres := _unit_of(across, down, facts):
                yield across.values * (across.unit or metres), down.values * metres

    radius = facts.get("radius", 0.0)
    for ranges, angles in _siblings(variables, "r", "theta"):
        if ranges.values.ndim == 1:
            reach = radius + ranges.values[:, None] * (ranges.unit or 1)
            yield reach * np.sin(angles.values), reach * np.cos(angles.values) - radius

    wavelength = verasonics_wavelength(variables)
    size, steps, origin = (numbers_ending(variables, f"PData.{name}") for name in ("Size", "PDelta", "Origin"))
    if wavelength and size is not None and steps is not None and origin is not None and len(steps) == len(origin) == 3:
        rows, columns = (np.arange(min(count, _MOST_PIXELS)) for count in size[:2])
        yield (origin[0] + steps[0] * columns) * wavelength, (origin[2] + steps[2] * rows) * wavelength


def _steepness(across: NDArray, down: NDArray) -> float:
    """How nearly the middle column of two meshes points along depth, in radians from the lateral direction."""
    middle = down.shape[1] // 2
    sideways, downwards = (abs(mesh[-1, middle] - mesh[0, middle]) for mesh in (across, down))
    return float(np.arctan2(downwards, sideways))


def _match(across: NDArray, down: NDArray, shape: tuple[int, ...], notes: list[str]) -> GridMatch | None:
    depth_first = None  # whether the signal has depth before lines; only a mesh, stored as it is, can say
    if across.ndim == 1:
        across, down = across[None], down[:, None]
    elif across.shape != down.shape:
        return None
    else:
        depth_first = _steepness(across, down) >= _steepness(across.T, down.T)
        across, down = (across, down) if depth_first else (across.T, down.T)
    sizes = np.broadcast_shapes(across.shape, down.shape)
    fitting = [axes for axes in permutations(range(len(shape)), 2) if (shape[axes[0]], shape[axes[1]]) == sizes]
    if len(fitting) > 1 and depth_first is not None:
        fitting = [(depth, lines) for depth, lines in fitting if (depth < lines) == depth_first]
    if not fitting:
        return None
    depth_axes = {depth for depth, _ in fitting}
    spare = [axis for axis, size in enumerate(shape) if size > 1 and all(axis not in axes for axes in fitting)]
    return GridMatch(
        pixel_grid(across, down, notes),
        depth_axis=depth_axes.pop() if len(depth_axes) == 1 else None,
        frame_axis=spare[0] if spare else None,
    )


def _depths_alone(
    variables: Variables, shape: tuple[int, ...], facts: Mapping[str, float], notes: list[str]
) -> GridMatch | None:
    for name in dict.fromkeys(down for _, down in _PAIRS):
        for down in _coordinates(variables, name):
            is_an_axis = down.values.ndim == 1 and len(down.values) in shape and even_step(down.values)
            if is_an_axis and (metres := _unit_of(None, down, facts)):
                depth = len(down.values)
                depth_axis = shape.index(depth) if shape.count(depth) == 1 else None
                return GridMatch(pixel_grid(None, down.values[:, None] * metres, notes), depth_axis, frame_axis=None)
    return None


def find_grid(
    variables: Variables, shape: tuple[int, ...], facts: Mapping[str, float], notes: list[str]
) -> GridMatch | None:
    """The first stored grid that fits two axes of a signal's `shape`, or else depths that fit one."""
    for across, down in _stored_positions(variables, facts):
        if match := _match(across, down, shape, notes):
            return match
    return _depths_alone(variables, shape, facts, notes)
