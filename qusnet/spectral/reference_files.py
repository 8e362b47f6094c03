"""Reading a reference's YAML file, which holds its sheet and names its scans."""

import re
from pathlib import Path
from typing import Any, NamedTuple

from qusnet import formats, typed
from qusnet.errors import InputError, unknown
from qusnet.scan.cohort import facts_in, path_in
from qusnet.scan.load import OPTIONS, reading_from
from qusnet.scan.readers.text import read_rows
from qusnet.spectral.phantom_sheet import KEYS, sheet_from
from qusnet.units import number_and_unit

_TABLES = ("backscatter", "membrane_loss")
_TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
_UNIT_OF_HEADING = re.compile(r"(?<![a-z])[km]?hz(?![a-z])")


class ReferenceFile(NamedTuple):
    """`sheet` and `facts` are arguments of `Reference` and of `load_scan`. `tables` are the other files it read."""

    scans: list[Path]
    sheet: dict[str, Any]
    facts: dict[str, Any]
    tables: list[Path]


def _table_in(path: Path) -> list[tuple[str, str]]:
    """Frequencies and values from two columns. A heading such as `frequency (MHz)` gives bare numbers their unit."""
    with reading_from(path):
        rows = [[cell for cell in row.cells if cell] for row in read_rows(path)]
    is_data = [len(cells) > 1 and number_and_unit(cells[0]) is not None for cells in rows]
    start = is_data.index(True) if any(is_data) else len(rows)
    if any(len(cells) != 2 for cells in rows[start:]):
        raise InputError(f"{path} must have two columns: the frequency, and the value")
    heading = _UNIT_OF_HEADING.search(rows[start - 1][0].lower()) if start else None
    unit = heading[0] if heading else ""
    return [(first if first[-1].isalpha() else first + unit, second) for first, second in rows[start:]]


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
            sheet[key] = _table_in(tables[-1])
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
