"""Finding the signal, and facts about it, among a file's named variables."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from qusnet.errors import InputError
from qusnet.scan.kind import is_compressed, oscillation
from qusnet.scan.readers.reading import Reading
from qusnet.scan.scan import LIMITS
from qusnet.scan.stored import Stored, complex_of

Variables = Mapping[str, Any]
"""Arrays and scalars by their dotted path."""

_CHANNEL_DATA = re.compile(r"rcvdata|channel_?data|raw_data|aligned_data", re.IGNORECASE)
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


def leaf(name: str) -> str:
    return re.split(r"[./]", name)[-1].lower().replace("_", "")


def images(variables: Variables, least: int = 8) -> dict[str, Any]:
    """The numeric arrays that have two axes of at least `least` samples."""
    return {
        name: value
        for name, value in variables.items()
        if isinstance(value, np.ndarray | Stored)
        and value.dtype.kind in "biufc"
        and sum(size >= least for size in value.shape) >= 2
    }


def sample_of(array: Any) -> np.ndarray:
    """A central block that shows what an array holds, without reading all of a cine."""
    keep = 1 << 13 if array.ndim == 2 or np.prod(array.shape) < 1 << 24 else 192
    return np.asarray(array[tuple(slice(max((size - keep) // 2, 0), (size + keep) // 2) for size in array.shape)])


def _rank(array: Any) -> int:
    """2 for RF or IQ, 1 for what may be an envelope, 0 for pictures, masks and tables of settings."""
    sample = sample_of(array)
    if sample.dtype.kind == "c" or any(
        oscillation(sample, axis) for axis in range(sample.ndim) if sample.min() < 0 or np.ptp(sample) > 16
    ):
        return 2
    plane = np.moveaxis(sample, np.argsort(sample.shape)[:-2], range(sample.ndim - 2)).reshape(
        -1, *[size for size in sample.shape if size >= sorted(sample.shape)[-2]][-2:]
    )[0]
    return int(len(np.unique(plane)) > 16 and not is_compressed(plane))


def listed(arrays: Variables) -> str:
    names = [f"{name} ({' x '.join(map(str, array.shape))})" for name, array in arrays.items()]
    return ", ".join(names[:6]) + (f" and {len(names) - 6} more" if len(names) > 6 else "")


def named(arrays: Variables, wanted: str) -> str:
    """The one array whose path is, or ends with, `wanted`."""
    plain = wanted.lower().strip("/").replace("/", ".")
    found = (
        [wanted]
        if wanted in arrays
        else [name for name in arrays if f".{name.lower()}".replace("/", ".").endswith(f".{plain}")]
    )
    if len(found) != 1:
        raise InputError(
            f"{'several arrays are' if found else 'no array is'} called {wanted!r}; "
            f"the file has: {listed(arrays) or 'none'}"
        )
    return found[0]


def _choose(arrays: dict[str, Any]) -> str:
    beamformed = {name: array for name, array in arrays.items() if not _CHANNEL_DATA.search(name)}
    if not beamformed:
        raise InputError(
            f"it holds channel data ({listed(arrays)}), which must be beamformed first"
            if arrays
            else "it holds no 2D or 3D numeric array"
        )
    if 1 < len(beamformed) <= 32:
        ranks = {name: _rank(array) for name, array in beamformed.items()}
        beamformed = {name: array for name, array in beamformed.items() if ranks[name] == max(ranks.values())}
    if len(beamformed) > 1:
        raise InputError(
            f"several arrays could be the scan: {listed(beamformed)}; choose one with variable (--variable)"
        )
    return next(iter(beamformed))


def scalar_facts(variables: Variables, notes: list[str]) -> dict[str, float]:
    """Facts under their customary names.

    Qusnet's own names count at the top level only: a probe's `pitch` is its elements'.
    """
    scalars = {
        name: float(np.real(np.ravel(value)[0]))
        for name, value in variables.items()
        if not isinstance(value, Stored) and np.size(value) == 1 and np.asarray(value).dtype.kind in "iuf"
    }
    facts = {}
    for fact, (low, high, _) in LIMITS.items():
        found = {name: value for name, value in scalars.items() if name.lower() == fact} or {
            name: value for name, value in scalars.items() if leaf(name) in _ALIASES.get(fact, ())
        }
        if len(set(found.values())) > 1:
            notes.append(f"{fact} is left unknown, since {' and '.join(found)} disagree")
            continue
        for name, value in list(found.items())[:1]:
            factor, unit = _USUAL_UNIT.get(fact, (1, ""))
            if low <= value <= high:
                facts[fact] = value
            elif low <= value * factor <= high:
                facts[fact] = value * factor
                notes.append(f"{name} = {value:g} is taken to be in {unit}")
    return facts


def _fan(variables: Variables, shape: tuple[int, ...]) -> dict[str, float]:
    """Geometry from a depth-first array's vectors of ranges `r` and line angles `theta`."""
    vectors = {
        leaf(name): value
        for name, value in variables.items()
        if isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype.kind == "f"
    }
    if (len(vectors.get("r", ())), len(vectors.get("theta", ()))) != shape[:2]:
        return {}
    fan = {
        "start_depth": vectors["r"][0],
        "depth_step": np.diff(vectors["r"]).mean(),
        "angle_step": abs(np.diff(vectors["theta"]).mean()),
    }
    return fan if all(LIMITS[name][0] <= value <= LIMITS[name][1] for name, value in fan.items()) else {}


def _joined(real: Any, imaginary: Any) -> Stored:
    dtype = np.result_type(real.dtype, np.complex64)
    return Stored(real.shape, dtype, lambda index: complex_of(real[index], imaginary[index]))


def reading_of(variables: Variables, variable: str | None, customary_axis: int | None) -> Reading:
    arrays = images(variables)
    pairs = {leaf(name): name for name in arrays}
    for first, second in (("i", "q"), ("idata", "qdata")):
        if first in pairs and second in pairs and arrays[pairs[first]].shape == arrays[pairs[second]].shape:
            arrays[f"{pairs[first]}+{pairs[second]}"] = _joined(arrays.pop(pairs[first]), arrays.pop(pairs[second]))
    name = named(arrays, variable) if variable else _choose(arrays)
    notes = [f"read the variable {name}"]
    facts = scalar_facts(variables, notes) | _fan(variables, arrays[name].shape)
    axis = variables.get("depth_axis")
    return Reading(arrays[name], facts, None if axis is None else int(np.ravel(axis)[0]), customary_axis, notes=notes)
