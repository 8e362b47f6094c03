"""What a file's other variables say about its signal: rates, pixel positions, and the geometry of two vendors."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import permutations

import numpy as np
from numpy.typing import NDArray

from qusnet.scan.facts import FACTS
from qusnet.scan.readers.pixel_grid import PixelGrid, even_step, pixel_grid
from qusnet.scan.readers.variables import Variables, leaf, scalars
from qusnet.scan.stored import Stored
from qusnet.units import METRES, SOUND_SPEED

_ALIASES = {
    "fs": ("fs", "samplingrate", "samplingfrequency", "samplingfreq", "samplerate", "frsiqhz"),
    "fc": ("fc", "f0", "centerfrequency", "centrefrequency"),
    "sound_speed": ("c", "c0", "soundspeed", "speedofsound"),
    "radius": ("radius", "proberadius"),
}
_USUAL_UNIT = {
    "fs": (1e6, "MHz"),
    "fc": (1e6, "MHz"),
    "pitch": (1e-3, "mm"),
    "slice_pitch": (1e-3, "mm"),
    "radius": (1e-3, "mm"),
}
"""For a number that cannot be in SI units."""
_GRID_NAMES = [("x", "z"), ("xaxis", "zaxis"), ("xim", "zim"), ("xgrid", "zgrid"), ("lateral", "axial")]
_GRID_UNITS = {"": 1.0, **METRES}
"""Metres, by what follows a coordinate's name."""
COORDINATE_NAMES = {name + unit for pair in _GRID_NAMES for name in pair for unit in _GRID_UNITS}


@dataclass(frozen=True)
class GridMatch:
    """A pixel grid, and the axes of the signal that it fits; `depth_axis` is None if a square frame leaves it open."""

    grid: PixelGrid
    depth_axis: int | None
    frame_axis: int | None


def _ending(variables: Variables, ending: str) -> NDArray | None:
    """The numbers of the variable whose path ends so, in any case and with either separator."""
    for name, value in variables.items():
        if f".{name}".lower().replace("/", ".").endswith(f".{ending.lower()}"):
            values = np.ravel(value)
            return values.astype(float) if values.dtype.kind in "iuf" and values.size else None
    return None


def scalar_facts(variables: Variables, notes: list[str]) -> dict[str, float]:
    """Facts under their customary names.

    Qusnet's own names count at the top level only: a probe's `pitch` is its elements'.
    """
    verasonics = _verasonics_facts(variables)
    numbers = {name: value for name, value in scalars(variables).items() if not _in_wavelengths(name)}
    facts = {}
    for fact, allowed in FACTS.items():
        own = {name: value for name, value in numbers.items() if name.lower() == fact}
        found = own or {name: value for name, value in numbers.items() if leaf(name) in _ALIASES.get(fact, ())}
        if len(set(found.values())) > 1:
            notes.append(f"{fact} is left unknown, since {' and '.join(found)} disagree")
        elif found:
            name, value = next(iter(found.items()))
            factor, unit = _USUAL_UNIT.get(fact, (1, ""))
            if value in allowed:
                facts[fact] = value
            elif value * factor in allowed and fact not in verasonics:
                facts[fact] = value * factor
                notes.append(f"{name} = {value:g} is taken to be in {unit}")
    return verasonics | facts


def _in_wavelengths(name: str) -> bool:
    return name.lower().replace("/", ".").endswith("trans.radius")


def _verasonics_wavelength(variables: Variables) -> float | None:
    """Metres. Verasonics gives every length in wavelengths, unless its name ends in Mm."""
    megahertz, speed = _ending(variables, "Trans.frequency"), _ending(variables, "speedOfSound")
    if megahertz is None or not megahertz[0] > 0:
        return None
    return float(SOUND_SPEED if speed is None else speed[0]) / (megahertz[0] * 1e6)


def _verasonics_facts(variables: Variables) -> dict[str, float]:
    facts = {}
    if (megahertz := _ending(variables, "Trans.frequency")) is not None:
        facts["fc"] = megahertz[0] * 1e6
    wavelength = _verasonics_wavelength(variables)
    if (millimetres := _ending(variables, "radiusMm")) is not None:
        facts["radius"] = millimetres[0] * 1e-3
    elif wavelength and (wavelengths := _ending(variables, "Trans.radius")) is not None:
        facts["radius"] = wavelengths[0] * wavelength
    return facts


def siemens_facts(variables: Variables, shape: tuple[int, ...]) -> dict[str, float]:
    """From where each line starts, in mm, and its angle."""
    across, down, angles = (_ending(variables, f"rfbd.{name}") for name in ("PositionX", "PositionZ", "ThetaRad"))
    if across is None or len(across) < 2 or len(across) not in shape:
        return {}
    rises = np.zeros(len(across) - 1) if down is None or len(down) != len(across) else np.diff(down)
    along_face = np.r_[0, np.hypot(np.diff(across), rises).cumsum()] * 1e-3
    pitch = even_step(along_face) if (np.diff(across) > 0).all() or (np.diff(across) < 0).all() else None
    angle_step = None if angles is None or len(angles) != len(across) else even_step(angles)
    if angle_step:
        return {"angle_step": angle_step, "radius": (pitch or 0) / angle_step}
    return {"pitch": pitch} if pitch else {}


def _coordinates(variables: Variables, name: str) -> Iterator[tuple[str, NDArray]]:
    """The parent's path and the values of each numeric array called `name`."""
    for path, value in variables.items():
        if leaf(path) == name and isinstance(value, np.ndarray | Stored) and value.dtype.kind in "iuf":
            axes = sum(size > 1 for size in value.shape)
            if axes in (1, 2):
                parent = path[: max(path.rfind("."), path.rfind("/"), 0)]
                yield parent, np.squeeze(np.asarray(value, float))


def _siblings(variables: Variables, first: str, second: str) -> Iterator[tuple[NDArray, NDArray]]:
    for parent, one in _coordinates(variables, first):
        for other_parent, other in _coordinates(variables, second):
            if parent == other_parent and one.ndim == other.ndim:
                yield one, other


def _stored_positions(variables: Variables, radius: float) -> Iterator[tuple[NDArray, NDArray]]:
    """Lateral positions and depths in metres: (lines,) and (depth,) vectors, or two meshes of one shape."""
    present = {leaf(name) for name in variables}
    for across_name, down_name in _GRID_NAMES:
        for unit, metres in _GRID_UNITS.items():
            if across_name + unit in present:
                for across, down in _siblings(variables, across_name + unit, down_name + unit):
                    yield across * metres, down * metres

    for ranges, angles in _siblings(variables, "r", "theta"):
        if ranges.ndim == 1:
            reach = radius + ranges[:, None]
            yield reach * np.sin(angles), reach * np.cos(angles) - radius

    wavelength = _verasonics_wavelength(variables)
    size, steps, origin = (_ending(variables, f"PData.{name}") for name in ("Size", "PDelta", "Origin"))
    if wavelength and size is not None and steps is not None and origin is not None and len(steps) == len(origin) == 3:
        rows, columns = (np.arange(min(count, 1 << 20)) for count in size[:2])
        yield (origin[0] + steps[0] * columns) * wavelength, (origin[2] + steps[2] * rows) * wavelength


def _steepness(across: NDArray, down: NDArray) -> float:
    """How nearly the middle column of two meshes points along depth, from 0 to 1."""
    middle = down.shape[1] // 2
    sideways, downwards = (abs(mesh[-1, middle] - mesh[0, middle]) for mesh in (across, down))
    return float(np.arctan2(downwards, sideways) / (np.pi / 2))


def find_grid(variables: Variables, shape: tuple[int, ...], radius: float, notes: list[str]) -> GridMatch | None:
    """The first stored grid that fits two axes of a signal's `shape`. `radius` is the probe's, in metres."""
    for across, down in _stored_positions(variables, radius):
        depth_first = None  # whether the signal has depth before lines; only a mesh, stored as it is, can say
        if across.ndim == 1:
            across, down = across[None], down[:, None]
        elif across.shape != down.shape:
            continue
        else:
            depth_first = _steepness(across, down) >= _steepness(across.T, down.T)
            if not depth_first:
                across, down = across.T, down.T
        sizes = np.broadcast_shapes(across.shape, down.shape)
        fitting = [axes for axes in permutations(range(len(shape)), 2) if (shape[axes[0]], shape[axes[1]]) == sizes]
        if len(fitting) > 1 and depth_first is not None:
            fitting = [(depth, lines) for depth, lines in fitting if (depth < lines) == depth_first]
        if fitting:
            depth_axes = {depth for depth, _ in fitting}
            spare = [axis for axis, size in enumerate(shape) if size > 1 and all(axis not in axes for axes in fitting)]
            return GridMatch(
                pixel_grid(across, down, notes),
                depth_axis=depth_axes.pop() if len(depth_axes) == 1 else None,
                frame_axis=spare[0] if spare else None,
            )
    return None
