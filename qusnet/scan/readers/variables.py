"""A file's named variables, and finding one among them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from qusnet.errors import InputError, sizes_text
from qusnet.scan.stored import Stored

Variables = Mapping[str, Any]
"""Arrays, scalars and text by their path, such as ``param.fs``, ``scan/x_axis`` or ``data.rf1[0]``."""

_MOST_LISTED = 6


@dataclass(frozen=True)
class Series(Stored):
    """2D arrays of one shape in a MATLAB cell or struct array, along a last axis.

    They are a cine's frames if `is_cine`. Otherwise they may be other things, such as patients, until the user names
    the series itself.
    """

    members: tuple[str, ...]
    is_cine: bool


def leaf(name: str) -> str:
    """The last part of a path, without its index, case and underscores."""
    last = re.split(r"[./]", name)[-1]
    return re.sub(r"\[\d+\]|_", "", last).lower()


def images(variables: Variables, least: int = 8) -> dict[str, Any]:
    """The numeric arrays that have two axes of at least `least` samples."""
    return {
        name: value
        for name, value in variables.items()
        if isinstance(value, np.ndarray | Stored)
        and value.dtype.kind in "biufc"
        and sum(size >= least for size in value.shape) >= 2
    }


def unasked(arrays: Variables) -> dict[str, Any]:
    """The arrays to choose among when the user names none: each cine whole, and any other series by its members."""
    hidden: set[str] = set()
    for name, array in arrays.items():
        if isinstance(array, Series):
            hidden.update(array.members if array.is_cine else [name])
    return {name: array for name, array in arrays.items() if name not in hidden}


def scalars(variables: Variables) -> dict[str, float]:
    return {
        name: float(np.ravel(value)[0])
        for name, value in variables.items()
        if not isinstance(value, Stored) and np.size(value) == 1 and np.asarray(value).dtype.kind in "iuf"
    }


def listed(arrays: Variables) -> str:
    names = [f"{name} ({sizes_text(array.shape)})" for name, array in arrays.items()]
    more = f" and {len(names) - _MOST_LISTED} more" if len(names) > _MOST_LISTED else ""
    return ", ".join(names[:_MOST_LISTED]) + more


def named(arrays: Variables, wanted: str) -> str:
    """The one array whose path is, or ends with, `wanted`."""
    if wanted in arrays:
        return wanted

    def dotted(path: str) -> str:
        return "." + path.lower().strip("/").replace("/", ".")

    found = [name for name in arrays if dotted(name).endswith(dotted(wanted))]
    if len(found) != 1:
        problem = "several arrays are" if found else "no array is"
        raise InputError(f"{problem} called {wanted!r}; the file has: {listed(arrays) or 'none'}")
    return found[0]
