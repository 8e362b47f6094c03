"""Sizes of windows and regions, given in samples, lengths, resolution cells or pulse lengths."""

import re
from collections.abc import Callable, Sequence
from numbers import Integral, Real
from typing import TypeAlias

import numpy as np

from qusnet.errors import InputError
from qusnet.scan.cell import Cell
from qusnet.scan.geometry import Geometry
from qusnet.units import METRES, quantity

Size: TypeAlias = int | float | str | Sequence[int | float | str]
"""One size for depth and lines, two for (depth, lines), or three for (slices, depth, lines).

Integers are samples and floats are metres. Text names its unit: ``3mm``, ``3x2mm``, ``10cells``, ``3pulses``,
``128x16``.
"""

PULSE_CELLS = 3.65
"""A Gaussian pulse's length in tissue, at -20 dB, in axial resolution cells."""

_SEPARATOR = re.compile(r"[x*\u00d7]|(?<!\d),|,(?!\d)")
"""A comma between digits is a decimal mark, as in any other length."""
_TERM = re.compile(r"\s*(\d*[.,]?\d+(?:e-?\d+)?)\s*([a-zµ_ ]*?)\s*")
_MISSING = ("slice_pitch (--slice-pitch)", "fs (--fs)", "pitch (--pitch)")


def _terms(size: Size) -> list[tuple[float, str]]:
    parts = _SEPARATOR.split(size.lower()) if isinstance(size, str) else np.ravel(np.array(size, object))
    terms, unit = [], "sample"
    for part in reversed(parts):  # a unit also serves the bare numbers before it
        match = _TERM.fullmatch(part.lower()) if isinstance(part, str) else None
        if match:
            unit = re.sub(r"[ _]?lengths?$|s$", "", match[2]) or unit
            terms.append((quantity(match[1]), unit))
        elif isinstance(part, Real):
            terms.append((float(part), "sample" if isinstance(part, Integral) or float(part) >= 1 else "m"))
    units = (*METRES, "sample", "cell", "pulse")
    if not 0 < len(terms) == len(parts) <= 3 or any(
        not 0 < value < 1e9 or unit not in units or (unit == "sample" and value % 1) for value, unit in terms
    ):
        raise InputError(
            f"cannot read the size {size!r}; write it like 3mm, 3x2mm, 10cells, 3pulses or 128x16 (samples)"
        )
    return terms[::-1]


def in_samples(
    size: Size, geometry: Geometry, cell: Callable[[], Cell], row: float, times: int = 1
) -> tuple[int, int, int]:
    """`times` a size, as (slices, depth, lines) samples at the depth `row`.

    The cell is only measured if it is needed.
    """
    terms = _terms(size)
    if len(terms) == 3 and not geometry.slice_pitch and terms[0][1] != "sample":
        raise InputError(f"a size across slices needs the scan's {_MISSING[0]}")
    spacing = geometry.spacing(row)

    def along(axis: int, value: float, unit: str) -> float:
        if unit == "sample":
            return value
        if unit in METRES:
            if not (step := spacing[axis]):
                raise InputError(
                    f"a size in {unit} needs the scan's {_MISSING[axis if geometry.depth_step else 1]}; "
                    "or give it in cells or samples"
                )
            return value * METRES[unit] / step
        if unit == "pulse":  # equal lengths along every axis, where their scale is known
            step = spacing[axis]
            if axis != 1 and step and spacing[1]:
                return along(1, value, unit) * spacing[1] / step
            value *= PULSE_CELLS
        if axis == 0:  # the beam is taken to be as wide across slices as across lines
            return along(0, along(2, value, "cell") * (spacing[2] or 0), "m") if spacing[2] else value * cell().lines
        return value * cell().size[axis - 1]

    sizes = [
        max(round(along(axis, value * times, unit)), 1)
        for axis, (value, unit) in zip((2, 1, 0), (terms * 2 if len(terms) == 1 else terms)[::-1], strict=False)
    ]
    return sizes[2] if len(sizes) == 3 else 1, sizes[1], sizes[0]
