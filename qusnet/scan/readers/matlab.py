"""MATLAB files of every version, OASBUD's among them.

Arrays lose their axes of one. Fields become ``a.b``, and the elements of cells and struct arrays ``a.b[0]``.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from scipy.io import loadmat
from scipy.io.matlab import matfile_version

from qusnet.scan.readers.choice import reading_of
from qusnet.scan.readers.reading import Reading, Request
from qusnet.scan.readers.variables import Series, Variables, images, leaf
from qusnet.scan.stored import stacked

_BUFFERS = ("idata", "qdata", "imgdata", "rcvdata")
"""Verasonics keeps separate acquisitions, not frames, in the cells of these."""
_OASBUD_RATE, _OASBUD_WIDTH = 40e6, 38e-3  # as its authors publish them


@dataclass(frozen=True)
class Elements:
    """The contents of a cell array, or one field of a struct array, in MATLAB's order."""

    items: list[Any]
    is_cell: bool


def _classic_value(value: Any) -> Any:
    """What SciPy read from a file before version 7.3, as arrays, text, dictionaries and `Elements`."""
    if type(value) is not np.ndarray:  # sparse matrices, functions and objects
        return None
    if value.dtype.names:
        records = value.ravel("F")
        return {
            name: Elements([_classic_value(record[name]) for record in records], is_cell=False)
            for name in value.dtype.names
        }
    if value.dtype.hasobject:
        return Elements([_classic_value(item) for item in value.ravel("F")], is_cell=True)
    return "".join(value.ravel()) if value.dtype.kind == "U" else value.squeeze()


def _flatten(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _flatten(f"{name}.{key}" if name else key, item)
    elif isinstance(value, Elements) and len(value.items) == 1:
        yield from _flatten(name, value.items[0])
    elif isinstance(value, Elements):
        members = {f"{name}[{index}]": item for index, item in enumerate(value.items)}
        for member, item in members.items():
            yield from _flatten(member, item)
        if series := _series(members, is_cine=value.is_cell and leaf(name) not in _BUFFERS):
            yield name, series
    elif value is not None:
        yield name, value


def _series(members: dict[str, Any], is_cine: bool) -> Series | None:
    """The members as one array, if they are frames of one shape and kind. An empty member is a frame of zeros."""
    filled = {name: item for name, item in members.items() if item is not None and 0 not in getattr(item, "shape", ())}
    frames = images(filled, least=2)
    kinds = {(frame.shape, frame.dtype.kind == "c") for frame in frames.values()}
    if len(frames) < len(filled) or len(kinds) != 1:
        return None
    first = next(iter(frames.values()))
    if first.ndim != 2:
        return None
    blank = np.broadcast_to(np.zeros((), first.dtype), first.shape)
    stack = stacked([frames.get(name, blank) for name in members])
    return Series(stack.shape, stack.dtype, stack.fetch, tuple(frames), is_cine)


def read_variables(path: Path) -> Variables:
    if matfile_version(path)[0] < 2:
        contents = loadmat(path)
        tree = {name: _classic_value(value) for name, value in contents.items() if not name.startswith("__")}
    else:
        from qusnet.scan.readers.matlab_hdf5 import read_tree

        tree = read_tree(path)
    return dict(_flatten("", tree))


def mat_variables(path: Path) -> Variables:
    """`read_variables`, remembering the last file, since a cohort's rows may all point into one large one."""
    status = path.stat()
    return _remembered(path.resolve(), status.st_size, status.st_mtime_ns)


@lru_cache(maxsize=1)
def _remembered(path: Path, size: int, modified: int) -> Variables:
    return read_variables(path)


def is_oasbud(variables: Variables) -> bool:
    return all(f"data.{field}[0]" in variables for field in ("rf1", "rf2", "roi1", "roi2", "id", "class"))


def read_mat(path: Path, request: Request) -> Reading:
    variables = mat_variables(path)
    reading = reading_of(variables, request, "matlab")
    if is_oasbud(variables):
        reading.facts |= {"fs": _OASBUD_RATE, "pitch": _OASBUD_WIDTH / reading.array.shape[1]}
        reading.notes.append("fs and pitch are those published for OASBUD")
    return reading
