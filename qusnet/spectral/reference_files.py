"""Reading a reference's YAML file, which holds its sheet and names its scans."""

import re
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from qusnet import formats, typed
from qusnet.errors import InputError, unknown
from qusnet.scan.cohort import facts_in, path_in
from qusnet.scan.load import OPTIONS, reading_from
from qusnet.scan.readers.text import read_rows
from qusnet.spectral.phantom_sheet import KEYS, sheet_from
from qusnet.units import number_and_unit

_TABLES = {"backscatter": re.compile("backscatter|bsc"), "membrane_loss": re.compile("membrane|loss")}
"""The keys that may name a file, each with what its column's heading holds."""
_TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
_UNIT_OF_HEADING = re.compile(r"(?<![a-z])[km]?hz(?![a-z])")
_FREQUENCY_HEADING = re.compile(r"freq|hz(?![a-z])")
_OTHER_UNIT = re.compile(r"(?<![a-z])m?m(?![a-z])|10\^|\de-\d")
"""Per metre or millimetre, or a factor, would be read as per centimetre."""


class ReferenceFile(NamedTuple):
    """`sheet` and `facts` are arguments of `Reference` and of `load_scan`. `tables` are the other files it read."""

    scans: list[Path]
    sheet: dict[str, Any]
    facts: dict[str, Any]
    tables: list[Path]


def _column(headings: list[str], wanted: re.Pattern[str], among: list[int]) -> int | None:
    return next((index for index in among if wanted.search(headings[index])), None)


def _table_in(path: Path, key: str) -> list[tuple[str, str]]:
    """Frequencies and values, by their headings or else as two columns in that order.

    A heading such as `frequency (MHz)` gives bare numbers their unit.
    """
    with reading_from(path):
        rows = [row.cells for row in read_rows(path)]
    is_data = [sum(number_and_unit(cell) is not None for cell in cells) > 1 for cells in rows]
    start = is_data.index(True) if any(is_data) else len(rows)
    above = [cells for cells in rows[:start] if sum(map(bool, cells)) > 1]  # a title has one cell
    columns = list(zip_longest(*above, *rows[start:], fillvalue=""))
    headings = [" ".join(column[: len(above)]).lower() for column in columns]
    filled = [index for index, column in enumerate(columns) if any(column[len(above) :])]

    of_values = _column(headings, _TABLES[key], filled)
    of_frequencies = _column(headings, _FREQUENCY_HEADING, [index for index in filled if index != of_values])
    others = [index for index in filled if index not in (of_frequencies, of_values)]
    if len(filled) < 2 or (len(filled) > 2 and None in (of_frequencies, of_values)):
        raise InputError(f"{path} must have two columns of numbers, or headings with the words frequency and {key}")
    of_frequencies = others.pop(0) if of_frequencies is None else of_frequencies
    of_values = others.pop(0) if of_values is None else of_values
    if _OTHER_UNIT.search(headings[of_values]):
        raise InputError(f"{path}: the column {headings[of_values]!r} must be in 1/(cm sr), or for a membrane in dB")

    unit = "".join(_UNIT_OF_HEADING.findall(headings[of_frequencies])[:1])
    pairs = zip(columns[of_frequencies][len(above) :], columns[of_values][len(above) :], strict=True)
    return [(frequency if frequency[-1:].isalpha() else frequency + unit, value) for frequency, value in pairs]


def _contents(path: Path, given: dict[str, Any]) -> ReferenceFile:
    settings = {typed.word(key): value for key, value in given.items() if not typed.is_blank(value)}
    for key in settings.keys() - {"scan", *KEYS, *OPTIONS}:
        raise unknown("key", key, ["scan", *KEYS, *OPTIONS])
    if not settings.get("scan"):
        raise InputError("it names no scan of the phantom; add a line such as `scan: phantom.mat`")
    listed = settings.pop("scan")
    scans = [
        path_in(path, typed.named("scan", typed.scalar, each))
        for each in (listed if isinstance(listed, list) else [listed])
    ]

    sheet = {key: settings.pop(key) for key in KEYS if key in settings}
    tables = []
    for key in _TABLES:
        if isinstance(sheet.get(key), str) and sheet[key].lower().endswith(_TABLE_SUFFIXES):
            tables.append(path_in(path, sheet[key]))
            sheet[key] = _table_in(tables[-1], key)
    sheet_from(sheet)  # so that a refusal names the file
    cells = {key: typed.named(key, typed.scalar, value) for key, value in settings.items()}
    return ReferenceFile(scans, sheet, facts_in(path, cells), tables)


def read_reference(path: Path) -> ReferenceFile:
    """A scan's own file is a reference without a sheet."""
    if path.suffix.lower() not in typed.SUFFIXES:
        return ReferenceFile([path], {}, {}, [])
    if not path.is_file():
        raise InputError(f"no reference at {path}")
    return typed.read_settings(path, formats.REFERENCE, "attenuation: 0.55", lambda given: _contents(path, given))
