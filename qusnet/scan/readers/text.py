"""Delimited text, as people and spreadsheets save it."""

import csv
import re
from pathlib import Path

import numpy as np

from qusnet.errors import InputError
from qusnet.scan.readers.reading import Reading, Request

MAX_TEXT_BYTES = 1 << 28


def read_rows(path: Path) -> list[tuple[int, list[str]]]:
    """Line numbers and stripped cells of the rows that are not empty."""
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise InputError(f"text files are read up to {MAX_TEXT_BYTES >> 20} MB; save larger data as .npy or .mat")
    try:
        lines = path.read_text("utf-8-sig").splitlines(keepends=True)
    except UnicodeDecodeError:
        raise InputError("it is not UTF-8 text; in Excel, save it as 'CSV UTF-8'") from None
    filled = [re.sub(r'"[^"]*"', "", line) for line in lines[:200] if line.strip()]
    # A comma may be a decimal mark, so another separator wins if most rows have it.
    separator = next((mark for mark in "\t;|," if 2 * sum(mark in line for line in filled) > len(filled)), " ")
    reader = csv.reader(
        (line.strip() if separator == " " else line for line in lines), delimiter=separator, skipinitialspace=True
    )
    rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    return [(number, cells) for number, cells in rows if any(cells)]


def is_comment(cell: str) -> bool:
    return bool(re.match(r"#(\s|$)", cell))


def _numbers(cells: list[str]) -> np.ndarray | None:
    """The row's values, or None if any cell is not a number. MATLAB writes complex numbers as 1+2i."""
    text = "\n".join(cells).rstrip().replace(",", ".").replace("\u2212", "-")
    try:
        if "i" in text.replace("inf", "") or "j" in text:
            return np.array([complex(cell.replace("i", "j").replace(" ", "")) for cell in text.split("\n")])
        return np.array(text.split("\n"), float)
    except ValueError:
        return None


def _counts(values: np.ndarray) -> bool:
    """Whether values rise in even steps, as row numbers, times and depths do and echoes never."""
    steps = np.diff(values.real)
    return len(steps) > 6 and bool(steps.min() > 0 and np.ptp(steps) <= 0.1 * steps.max())


def read_csv(path: Path, request: Request) -> Reading:
    """One frame. Titles and headings above it are passed over, as is a first row or column that counts."""
    rows = [(number, cells) for number, cells in read_rows(path) if not is_comment(cells[0])]
    for number, cells in rows:
        if any(re.search(r"\d[.,]\d{3}[.,]\d", cell) for cell in cells):
            raise InputError(f"line {number} has thousands separators; save the numbers without them")
    parsed = [(number, _numbers(cells)) for number, cells in rows]
    width = int(np.median([len(values) for _, values in parsed if values is not None] or [0]))
    start = next(
        (index for index, (_, values) in enumerate(parsed) if values is not None and len(values) >= max(width // 2, 2)),
        None,
    )
    if start is None:
        raise InputError("it holds no table of numbers")
    for number, cells in rows[:start]:
        numeric = [values[0] for cell in cells if cell and (values := _numbers([cell])) is not None]
        if len(numeric) > max(width // 2, 2) and not _counts(np.array(numeric)):  # a damaged row, not headings
            raise InputError(f"line {number} is not a row of {width} numbers")
    for number, values in parsed[start:]:
        if values is None or len(values) != width:
            raise InputError(f"line {number} is not a row of {width} numbers")
    frame = np.stack([values for _, values in parsed[start:] if values is not None])
    notes = []
    if _counts(frame[0, 1:]):
        frame, notes = frame[1:], ["the first row is taken as headings"]
    if _counts(frame[:, 0]):
        frame, notes = frame[:, 1:], [*notes, "the first column is taken as an index"]
    return Reading(frame, notes=notes)
