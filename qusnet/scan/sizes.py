"""Sizes of windows and regions, given in samples, lengths, resolution cells or pulse lengths."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np

from qusnet.errors import InputError
from qusnet.scan.cell import Cell
from qusnet.scan.geometry import Geometry
from qusnet.units import METRES, number_and_unit

type Size = int | float | str | Sequence[int | float | str]
"""One size for depth and lines, two for (depth, lines), or three for (slices, depth, lines).

Integers are samples and floats are metres. Text names its unit: ``3mm``, ``3x2mm``, ``10cells``, ``3pulses``,
``128x16``; and for spectra, ``20wavelengths``.
"""

PULSE_CELLS = 3.65
"""A Gaussian pulse's length in tissue, at -20 dB, in axial resolution cells."""

_SLICES, _DEPTH, _LINES = range(3)
_SCALED_BY = {_SLICES: "slice_pitch (--slice-pitch)", _DEPTH: "fs (--fs)", _LINES: "pitch (--pitch)"}
_UNITS = (*METRES, "sample", "cell", "pulse", "wave")
_LARGEST = 1e9  # of any unit; it keeps infinity out
_SEPARATOR = re.compile(r"[x*\u00d7]|(?<!\d),|,(?!\d)")
"""A comma between digits is a decimal mark, as in any other length."""
_WORD_ENDING = re.compile(r"[ _]?lengths?$|s$")
"""What "cells", "pulse lengths" and "wavelengths" have beyond their unit."""


@dataclass(frozen=True)
class _Length:
    value: float
    unit: str

    @property
    def is_usable(self) -> bool:
        is_part_of_a_sample = self.unit == "sample" and self.value % 1
        return 0 < self.value < _LARGEST and self.unit in _UNITS and not is_part_of_a_sample


def _length(part: object, default_unit: str) -> _Length | None:
    if isinstance(part, Real):
        return _Length(float(part), "sample" if isinstance(part, Integral) or float(part) >= 1 else "m")
    found = number_and_unit(part) if isinstance(part, str) else None
    return found and _Length(found[0], _WORD_ENDING.sub("", found[1]) or default_unit)


def _lengths(size: Size) -> list[_Length]:
    parts = _SEPARATOR.split(size.lower()) if isinstance(size, str) else np.ravel(np.array(size, object)).tolist()
    lengths: list[_Length] = []
    unit = "sample"
    for part in reversed(parts):  # a unit also serves the bare numbers before it
        length = _length(part, unit)
        if length and length.is_usable:
            lengths.insert(0, length)
            unit = length.unit if isinstance(part, str) else unit
    if len(lengths) != len(parts) or len(lengths) not in (1, 2, 3):
        raise InputError(
            f"cannot read the size {size!r}; write it like 3mm, 3x2mm, 10cells, 3pulses or 128x16 (samples)"
        )
    return lengths


@dataclass(frozen=True)
class _Ruler:
    """Turns lengths into samples. `spacing` is metres per sample along each axis; the `cell` is measured on demand."""

    spacing: tuple[float | None, float | None, float | None]
    cell: Callable[[], Cell]
    wavelength: tuple[float, float] | None

    def samples(self, axis: int, value: float, unit: str) -> float:
        if unit in METRES:
            return self._of_metres(axis, value * METRES[unit], unit)
        if unit == "wave":
            if self.wavelength is None:
                raise InputError("a size in wavelengths is for spectra; give this one in mm, cells, pulses or samples")
            return value * self.wavelength[axis != _DEPTH]
        if unit == "cell":
            return self._of_cells(axis, value)
        return self._of_pulses(axis, value) if unit == "pulse" else value

    def _of_metres(self, axis: int, metres: float, unit: str = "m") -> float:
        step = self.spacing[axis]
        if not step:
            missing = _SCALED_BY[axis if self.spacing[_DEPTH] else _DEPTH]
            raise InputError(f"a size in {unit} needs the scan's {missing}; or give it in cells or samples")
        return metres / step

    def _of_cells(self, axis: int, cells: float) -> float:
        if axis == _DEPTH:
            return cells * self.cell().depth
        lines, line_spacing = cells * self.cell().lines, self.spacing[_LINES]
        # The beam is taken to be as wide across slices as across lines.
        return self._of_metres(_SLICES, lines * line_spacing) if axis == _SLICES and line_spacing else lines

    def _of_pulses(self, axis: int, pulses: float) -> float:
        """The same length along every axis if their scales are known, and otherwise as many cells."""
        depth_step, step = self.spacing[_DEPTH], self.spacing[axis]
        if axis != _DEPTH and depth_step and step:
            return self._of_pulses(_DEPTH, pulses) * depth_step / step
        return self._of_cells(axis, pulses * PULSE_CELLS)


def in_samples(
    size: Size,
    geometry: Geometry,
    cell: Callable[[], Cell],
    row: float,
    times: int = 1,
    wavelength: tuple[float, float] | None = None,
) -> tuple[int, int, int]:
    """`times` a size, as (slices, depth, lines) samples at the depth `row`.

    The cell is only measured if it is needed. A `wavelength` is in samples along depth and across lines.
    """
    lengths = _lengths(size)
    if len(lengths) == 3 and not geometry.slice_pitch and lengths[0].unit != "sample":
        raise InputError(f"a size across slices needs the scan's {_SCALED_BY[_SLICES]}")
    ruler = _Ruler(geometry.spacing(row), cell, wavelength)

    def along(axis: int, length: _Length) -> int:
        return max(round(ruler.samples(axis, length.value * times, length.unit)), 1)

    across_lines = lengths[-1]
    along_depth = lengths[-2] if len(lengths) > 1 else across_lines
    lines, depth = along(_LINES, across_lines), along(_DEPTH, along_depth)
    return along(_SLICES, lengths[0]) if len(lengths) == 3 else 1, depth, lines
