"""Writing tables, and reading our own back."""

import csv
import json
import math
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from qusnet.files import new_file

_FORMULA_STARTS = tuple("=+-@\t\r")


def columns_of(records: Iterable[Mapping[Any, Any]]) -> list[Any]:
    """Every key of the records, in the order of first appearance."""
    return list(dict.fromkeys(key for record in records for key in record))


def _cell(value: Any) -> Any:
    """NaN is an empty cell, and text that a spreadsheet would run as a formula gets a leading apostrophe."""
    if isinstance(value, float) and math.isnan(value):
        return ""
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value


def write_csv(path: Path, records: Iterable[Mapping[Any, Any]]) -> None:
    """One row for each record, atomically."""
    rows = list(records)
    columns = columns_of(rows)
    with new_file(path) as scratch, scratch.open("w", newline="", encoding="utf-8", errors="replace") as file:
        writer = csv.writer(file)
        writer.writerow(map(_cell, columns))
        writer.writerows([_cell(row.get(column, "")) for column in columns] for row in rows)


def read_csv(path: Path, texts: Collection[str] = ()) -> list[dict[str, Any]]:
    """A table of `write_csv`, with numbers wherever a cell outside the columns of `texts` is one."""

    def value(column: str, cell: str) -> Any:
        with suppress(ValueError):
            return cell if column in texts else json.loads(cell)
        return cell

    with path.open(newline="", encoding="utf-8") as file:
        return [{column: value(column, cell) for column, cell in row.items()} for row in csv.DictReader(file)]
