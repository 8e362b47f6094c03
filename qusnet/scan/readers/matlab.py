"""MATLAB files of every version, OASBUD's among them, and Field II's folders of lines."""

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pymatreader
from scipy.io.matlab import matfile_version

from qusnet.errors import InputError
from qusnet.scan.readers.reading import Reading
from qusnet.scan.readers.variables import Variables, reading_of
from qusnet.scan.scan import MAX_FRAME_SAMPLES
from qusnet.scan.stored import Stored

_STREAMED_BYTES = 1 << 29
_FIELD_II_RATE = 100e6


def _flatten(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Fields become ``a.b`` and the elements of cells and struct arrays ``a.b[0]``."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _flatten(f"{name}.{key}" if name else key, item)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _flatten(f"{name}[{index}]", item)
    elif not name.startswith("__"):
        yield name, value


def mat_variables(path: Path) -> Variables:
    status = path.stat()
    return _variables(path.resolve(), status.st_size, status.st_mtime_ns)


@lru_cache(maxsize=1)  # a cohort's rows may all point into one large file
def _variables(path: Path, size: int, modified: int) -> Variables:
    if size < _STREAMED_BYTES or matfile_version(path)[0] < 2:
        return dict(_flatten("", pymatreader.read_mat(path)))

    from qusnet.scan.readers.hdf5 import hdf5_variables

    # Version 7.3 is HDF5 with the axes reversed.
    return {
        name.replace("/", "."): value.arranged(range(value.ndim)[::-1])
        if isinstance(value, Stored)
        else np.squeeze(value).T
        for name, value in hdf5_variables(path).items()
    }


def is_oasbud(variables: Variables) -> bool:
    return all(f"data.{field}[0]" in variables for field in ("rf1", "rf2", "roi1", "roi2", "id", "class"))


def read_mat(path: Path, variable: str | None) -> Reading:
    variables = mat_variables(path)
    reading = reading_of(variables, variable, customary_axis=0)
    if is_oasbud(variables):
        reading.facts |= {"fs": 40e6, "pitch": 38e-3 / reading.array.shape[1]}
        reading.notes.append("fs and pitch are those published for OASBUD")
    return reading


def read_field_ii(files: dict[int, Path], fs: float | None) -> Reading:
    """One file per line, by its number, each starting at its own time."""
    if not files:
        raise InputError("a folder is only read as one scan if it holds Field II's rf_ln<N>.mat files")
    for number in range(min(files), max(files)):
        if number not in files:
            raise InputError(f"the line rf_ln{number}.mat is missing")
    rate = fs or _FIELD_II_RATE
    contents = [pymatreader.read_mat(files[number]) for number in sorted(files)]
    starts = np.array([round(float(content["tstart"]) * rate) for content in contents])
    lines = [np.ravel(content["rf_data"]) for content in contents]
    first = max(int(starts.min()), 0)  # what comes before the pulse is sent is dropped
    depth = max(start + len(line) for start, line in zip(starts, lines, strict=True)) - first
    if not 0 < depth * len(lines) <= MAX_FRAME_SAMPLES:
        raise InputError(f"its lines' start times span {depth:,} samples; check fs")
    frame = np.zeros((depth, len(lines)))
    for column, (start, line) in enumerate(zip(starts - first, lines, strict=True)):
        kept = line[max(-start, 0) :]
        frame[max(start, 0) : max(start, 0) + len(kept), column] = kept
    notes = [] if fs else ["fs is not stored; Field II's customary 100 MHz is assumed"]
    return Reading(frame, {"signal": "rf", "fs": rate, "start_depth": first * 770 / rate}, depth_axis=0, notes=notes)
