"""Delimited text, as people and spreadsheets save it."""

import csv
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qusnet.errors import InputError
from qusnet.scan.readers.reading import Reading, Request

MAX_TEXT_BYTES = 1 << 28
_SEPARATORS = "\t;|,"  # a comma may be a decimal mark, so any other wins
_LINES_SURVEYED = 200
_THOUSANDS = re.compile(r"\d[.,]\d{3}[.,]\d")
_FEWEST_STEPS = 7  # that echoes would not rise through evenly by chance
_EVEN = 0.1  # of a step: rounding of printed times and depths


class Row(NamedTuple):
    """`number` is the row's line in its file, from 1."""

    number: int
    cells: list[str]


def _separator(lines: list[str]) -> str:
    """The first that most lines have outside quotes, and otherwise spaces."""
    filled = [re.sub(r'"[^"]*"', "", line) for line in lines[:_LINES_SURVEYED] if line.strip()]
    for mark in _SEPARATORS:
        if sum(mark in line for line in filled) > len(filled) / 2:
            return mark
    return " "


def read_rows(path: Path) -> list[Row]:
    """The rows that are not empty, with their cells stripped."""
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise InputError(f"text files are read up to {MAX_TEXT_BYTES >> 20} MB; save larger data as .npy or .mat")
    try:
        lines = path.read_text("utf-8-sig").splitlines(keepends=True)
    except UnicodeDecodeError:
        raise InputError("it is not UTF-8 text; in Excel, save it as 'CSV UTF-8'") from None
    separator = _separator(lines)
    if separator == " ":
        lines = [line.strip() for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = (Row(reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
    return [row for row in rows if any(row.cells)]


def is_comment(cell: str) -> bool:
    return bool(re.match(r"#(\s|$)", cell))


def _numbers(cells: list[str]) -> NDArray | None:
    """The row's values, or None if any cell is not a number. MATLAB writes complex numbers as 1+2i."""
    text = "\n".join(cells).rstrip().replace(",", ".").replace("\u2212", "-")
    is_complex = "i" in text.replace("inf", "") or "j" in text
    try:
        if is_complex:
            return np.array([complex(cell.replace("i", "j").replace(" ", "")) for cell in text.split("\n")])
        return np.array(text.split("\n"), float)
    except ValueError:
        return None


def _counts(values: NDArray) -> bool:
    """Whether values rise in even steps, as row numbers, times and depths do and echoes never."""
    steps = np.diff(values.real)
    return len(steps) >= _FEWEST_STEPS and bool(steps.min() > 0 and np.ptp(steps) <= _EVEN * steps.max())


def _is_damaged_data(row: Row, least: int) -> bool:
    """Whether a row that is not all numbers has too many of them to be a title or headings."""
    found = [values[0] for cell in row.cells if cell and (values := _numbers([cell])) is not None]
    return len(found) > least and not _counts(np.array(found))


def _table(rows: list[Row]) -> NDArray:
    """The (rows, columns) numbers below any titles and headings."""
    parsed = [_numbers(row.cells) for row in rows]
    width = int(np.median([len(values) for values in parsed if values is not None] or [0]))
    least = max(width // 2, 2)  # a shorter row of numbers is a title, such as a year
    start = next((index for index, values in enumerate(parsed) if values is not None and len(values) >= least), None)
    if start is None:
        raise InputError("it holds no table of numbers")
    faulty = [row for row in rows[:start] if _is_damaged_data(row, least)]
    for row, values in zip(rows[start:], parsed[start:], strict=True):
        if values is None or len(values) != width:
            faulty.append(row)
    if faulty:
        raise InputError(f"line {faulty[0].number} is not a row of {width} numbers")
    return np.array(parsed[start:])


def read_csv(path: Path, request: Request) -> Reading:
    """One frame. Titles and headings above it are passed over, as is a first row or column that counts."""
    rows = [row for row in read_rows(path) if not is_comment(row.cells[0])]
    for row in rows:
        if any(_THOUSANDS.search(cell) for cell in row.cells):
            raise InputError(f"line {row.number} has thousands separators; save the numbers without them")
    frame, notes = _table(rows), []
    if _counts(frame[0, 1:]):
        frame = frame[1:]
        notes.append("the first row is taken as headings")
    if _counts(frame[:, 0]):
        frame = frame[:, 1:]
        notes.append("the first column is taken as an index")
    return Reading(frame, notes=notes)
