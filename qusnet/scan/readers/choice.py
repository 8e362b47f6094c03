"""Choosing the signal among a file's variables, and reading it with what the others say about it."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from qusnet.errors import InputError
from qusnet.scan.compression import is_compressed
from qusnet.scan.kind import alternates, oscillation
from qusnet.scan.layout import Container
from qusnet.scan.readers.channels import channel_data_error, names_beamformed, names_channel_data
from qusnet.scan.readers.coordinates import COORDINATE_NAMES, find_grid
from qusnet.scan.readers.metadata import scalar_facts, siemens_facts
from qusnet.scan.readers.reading import Reading, Request
from qusnet.scan.readers.variables import Series, Variables, images, leaf, listed, named, scalars, unasked
from qusnet.scan.stored import joined, sample_of

_PARTS = {"i": "q", "real": "imag", "re": "im"}
"""The word for each real part, and that for its imaginary one."""
_PART_WORD = re.compile(r"(?<![a-zA-Z])(?i:real|re|i)(?=[^a-zA-Z]|[A-Z]|data|$)|(?<=[a-z])(?:[Rr]eal|Re|I)(?![a-zA-Z])")
"""As a word of its own, as in ``data/real``, ``iq_re``, ``IData`` or ``dataI``."""
_PER_ELEMENT = re.compile(r"((tx|transmit|t0)[._/]?delays?|delays_?tx|probe_?geometry)(\[\d+\])?$", re.IGNORECASE)
"""Paths of what beamforming needs to know of each element."""
_SETTINGS = re.compile(r"delay|apod")
_ELEMENT_COUNTS = ("nelements", "numelements", "nel", "nchannels", "numchannels")
_FEWEST_ELEMENTS = 16  # a shorter axis counts transmissions or coordinates
_MOST_COMPARED = 32  # arrays; among more than that, the user must choose
_FEW_LEVELS = 16  # distinct values: a mask has fewer, and an envelope more
_PICTURE, _ENVELOPE, _ECHO_WITH_PHASE = range(3)


def _join_parts(arrays: dict[str, Any]) -> dict[str, str]:
    """Replace each real and imaginary part by one complex array. Returns its name by that of either part."""
    by_lower = {name.lower(): name for name in arrays}
    joint = {}
    for name in list(arrays):
        for word in _PART_WORD.finditer(name):
            other = by_lower.get((name[: word.start()] + _PARTS[word[0].lower()] + name[word.end() :]).lower())
            if name in arrays and other in arrays and arrays[other].shape == arrays[name].shape:
                joint[name] = joint[other] = f"{name}+{other}"
                arrays[joint[name]] = _complex(arrays.pop(name), arrays.pop(other))
    for name, array in arrays.items():
        if isinstance(array, Series):
            arrays[name] = replace(array, members=tuple(joint.get(member, member) for member in array.members))
    return joint


def _complex(real: Any, imaginary: Any) -> Any:
    if not sample_of(imaginary).any():  # PICMUS stores RF so
        return real
    both = joined(real, imaginary)
    return replace(real, dtype=both.dtype, fetch=both.fetch) if isinstance(real, Series) else both


def _worth(array: Any) -> int:
    """RF and IQ outrank what may be an envelope, which outranks pictures, masks and tables of settings."""
    sample = sample_of(array)
    if sample.dtype.kind == "c":
        return _ECHO_WITH_PHASE
    if sample.dtype.kind == "b":
        return _PICTURE
    sample = np.nan_to_num(sample.astype(float))
    if sample.min() < 0 or np.ptp(sample) > _FEW_LEVELS:
        axes = range(sample.ndim)
        if any(oscillation(sample, axis) or (sample.min() < 0 and alternates(sample, axis)) for axis in axes):
            return _ECHO_WITH_PHASE
    shortest_first = sample.transpose(np.argsort(sample.shape, kind="stable"))
    plane = shortest_first.reshape(-1, *shortest_first.shape[-2:])[0].T
    return _ENVELOPE if len(np.unique(plane)) > _FEW_LEVELS and not is_compressed(plane) else _PICTURE


def _choose(arrays: dict[str, Any], beamformed: bool) -> str:
    channels = {name: array for name, array in arrays.items() if names_channel_data(name) and not beamformed}
    candidates = {
        name: array
        for name, array in arrays.items()
        if name not in channels and leaf(name) not in COORDINATE_NAMES and not _SETTINGS.search(leaf(name))
    }
    if not channels and not candidates:  # an array called x is then the signal
        candidates = arrays
    if (channels or len(candidates) > 1) and len(candidates) <= _MOST_COMPARED:
        worth = {name: _worth(array) for name, array in candidates.items()}
        best = max(worth.values(), default=_PICTURE)
        if channels and best == _PICTURE:
            raise channel_data_error(listed(channels))
        candidates = {name: array for name, array in candidates.items() if worth[name] == best}
    if not candidates:
        raise InputError("it holds no 2D or 3D numeric array")
    if len(candidates) > 1:
        raise InputError(
            f"several arrays could be the scan: {listed(candidates)}; choose one with variable (--variable)"
        )
    return next(iter(candidates))


def _refuse_one_column_per_element(variables: Variables, name: str, shape: tuple[int, ...]) -> None:
    """Channel data are saved with their elements' delays or places, and have no pixel grid."""
    delays = {path: np.shape(value) for path, value in variables.items() if _PER_ELEMENT.search(path)}
    stated = {int(count) for path, count in scalars(variables).items() if leaf(path) in _ELEMENT_COUNTS}
    for path, sizes in delays.items():
        elements = (stated or {size for size in sizes if size >= _FEWEST_ELEMENTS}) & set(shape)
        if elements and not names_beamformed(name):
            raise channel_data_error(f"{name} has a line for each of {elements.pop()} elements, beside {path}")


def _add_coordinates(reading: Reading, variables: Variables, may_be_interleaved: bool) -> None:
    """From the stored grid that fits the array, perhaps with its I and Q paired along some axis."""
    shape = reading.array.shape
    shapes: dict[int | None, tuple[int, ...]] = {None: shape}
    if may_be_interleaved:
        for axis in (axis for axis, size in enumerate(shape) if size > 2 and size % 2 == 0):
            shapes[axis] = (*shape[:axis], shape[axis] // 2, *shape[axis + 1 :])
    for iq_axis, sizes in shapes.items():
        if match := find_grid(variables, sizes, reading.facts, reading.notes):
            reading.grid, reading.depth_axis, reading.frame_axis = match.grid, match.depth_axis, match.frame_axis
            reading.iq_axis = iq_axis
            return


def reading_of(variables: Variables, request: Request, container: Container) -> Reading:
    """The signal that `request` names, or else the only one that could be it."""
    apart = images(variables)
    arrays = dict(apart)
    joint = _join_parts(arrays)
    if not request.variable:
        name = _choose(unasked(arrays), request.beamformed)
    elif request.variable in arrays:
        name = request.variable
    else:
        name = named(apart, request.variable)
        if request.signal not in ("rf", "envelope"):
            name = joint.get(name, name)
    array = arrays[name] if name in arrays else apart[name]

    notes = [f"read the variable {name}"]
    facts = scalar_facts(variables, notes) | siemens_facts(variables, array.shape)
    reading = Reading(array, facts, container, notes=notes)
    _add_coordinates(reading, variables, may_be_interleaved=request.signal == "iq" and array.dtype.kind != "c")
    if isinstance(array, Series):
        reading.frame_axis = array.ndim - 1
        notes.append(f"its {array.shape[-1]} elements are taken as frames")
    if "depth_axis" in (numbers := scalars(variables)):
        reading.depth_axis = int(numbers["depth_axis"])

    if not request.beamformed:
        if names_channel_data(name):
            raise channel_data_error(listed({name: array}))
        if not reading.grid:
            _refuse_one_column_per_element(variables, name, array.shape)
    return reading
