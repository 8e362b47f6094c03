"""Cohort tables: which scans, masks, patients and labels a study has."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from qusnet.errors import InputError
from qusnet.scan.load import OPTIONS, load_scan, reading_from, suffix_of
from qusnet.scan.masks import Mask, load_mask
from qusnet.scan.readers.text import read_rows
from qusnet.scan.scan import LIMITS, Scan
from qusnet.units import quantity

COLUMNS = ("scan", "mask", "mask_variable", "patient", "label", "lesion", "frame", "truth", *OPTIONS)
MAX_ROWS = 100_000
_BLANK = ("", "na", "n/a", "nan", "null", "#n/a", "-")


@dataclass(frozen=True)
class Entry:
    """One row.

    `where` names it in messages; `label` is empty if there is none; `frame` counts from 0 and starts a run of `frames`.
    """

    where: str
    scan: Path
    patient: str
    label: str = ""
    lesion: str = ""
    mask: Path | None = None
    mask_variable: str | None = None
    truth: Path | None = None
    frame: int | None = None
    facts: dict[str, Any] = field(default_factory=dict)
    frames: int = 1

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Name this row in any error about its data."""
        try:
            yield
        except InputError as error:
            raise InputError(f"{self.where}: {error}" if self.where else str(error)) from error.__cause__

    def open(self) -> tuple[Scan, Mask | None]:
        """The scan, cut to `frame` if one is given, and its mask."""
        with self.blamed():
            scan = load_scan(self.scan, **self.facts)
            mask = None if self.mask is None else load_mask(self.mask, scan.shape, self.mask_variable)
            if self.frame is None:
                return scan, mask
            scan = scan.frames(self.frame, self.frame + self.frames)
            if mask and len(mask.labels) > 1:
                mask = Mask(mask.labels[self.frame : self.frame + self.frames], mask.names)
                if not mask.labels.any():
                    raise InputError(f"the mask is empty in frame {self.frame}")
            return scan, mask


def _heading(cell: str) -> str:
    return re.sub(r"[\s-]+", "_", cell.strip().lower())


def _table_rows(path: Path) -> list[tuple[int, list[str]]]:
    if suffix_of(path) != ".xlsx":
        return read_rows(path)
    import pandas as pd

    sheet = pd.read_excel(path, header=None, dtype=str, keep_default_na=False).fillna("")
    return [
        (number, [cell.strip() for cell in cells])
        for number, cells in enumerate(sheet.to_numpy().tolist(), 1)
        if any(cells)
    ]


def is_cohort(path: Path) -> bool:
    """Whether a file is a cohort table, as opposed to a scan."""
    if suffix_of(path) in (".csv", ".tsv", ".txt") and path.is_file():
        with path.open("rb") as file:
            return bool(re.search(rb"""(?im)(^|[,;|\t]|\xbf)[ "]*scan[ "]*([,;|\t]|\r|$)""", file.read(1 << 14)))
    return suffix_of(path) == ".xlsx"


def _entry(table: Path, number: int, cells: dict[str, str], required: Sequence[str]) -> Entry:
    where = f"{table} row {number}"
    with Entry(where, table, "").blamed():
        cells = {
            name: text
            for name, text in cells.items()
            if text.lower() not in _BLANK or (name == "label" and text == "-")
        }
        for name in ("scan", *required):
            if name not in cells:
                raise InputError(f"its {name} is empty")
        paths = {
            name: table.parent / Path(cells[name].replace("\\", "/")).expanduser()
            for name in ("scan", "mask", "truth")
            if name in cells
        }
        for name, path in paths.items():
            if not path.exists():
                raise InputError(f"its {name} {path} does not exist")
        numbers: dict[str, Any] = {
            name: quantity(cells[name]) for name in (*LIMITS, "frame", "depth_axis", "frame_axis") if name in cells
        }
        for name in numbers.keys() - LIMITS.keys():
            if numbers[name] % 1:
                raise InputError(f"its {name} must be a whole number, not {cells[name]}")
            numbers[name] = int(numbers[name])
    frame = numbers.pop("frame", None)
    facts = numbers | {name: cells[name] for name in ("variable", "signal") if name in cells}
    patient, label, lesion = (" ".join(cells.get(name, "").split()) for name in ("patient", "label", "lesion"))
    return Entry(
        where,
        paths["scan"],
        patient or cells["scan"],
        label,
        lesion,
        paths.get("mask"),
        cells.get("mask_variable"),
        paths.get("truth"),
        frame,
        facts,
    )


def _one_spelling(values: list[str]) -> list[str]:
    """Values that differ only in case or in how a number is written (7, 007, 7.0) take their first spelling."""
    first: dict[str, str] = {}
    return [first.setdefault(re.sub(r"^0*(\d+)(?:[.,]0*)?$", r"\1", value.casefold()), value) for value in values]


def _oasbud(path: Path) -> list[Entry]:
    """Both views of each lesion. Its ids are patients, and can repeat."""
    from qusnet.scan.readers.matlab import is_oasbud, mat_variables

    with reading_from(path):
        variables = mat_variables(path)
        if not is_oasbud(variables):
            raise InputError("a .mat file is only a cohort if it has OASBUD's layout; list your scans in a CSV table")
    return [
        Entry(
            f"{path} lesion {index} view {view}",
            path,
            patient=str(variables[f"data.id[{index}]"]),
            label="malignant" if variables[f"data.class[{index}]"] else "benign",
            lesion=str(index),
            mask=path,
            mask_variable=f"data.roi{view}[{index}]",
            facts={"variable": f"data.rf{view}[{index}]"},
        )
        for index in range(sum(name.startswith("data.rf1[") for name in variables))
        for view in (1, 2)
    ]


def read_cohort(path: str | Path, required: Sequence[str] = ()) -> list[Entry]:
    """The rows of a CSV or .xlsx table, or of OASBUD's file. Paths count from the table's folder, and must exist."""
    path = Path(path).expanduser()
    if suffix_of(path) == ".mat":
        return _oasbud(path)
    with reading_from(path):
        rows = _table_rows(path)
        start = next((index for index, (_, cells) in enumerate(rows) if "scan" in map(_heading, cells)), None)
        if start is None:
            raise InputError(
                "no row of headings with a column called scan; a cohort table has scan, mask, patient and label"
            )
        headings, body = [_heading(cell) for cell in rows[start][1]], rows[start + 1 :]
        for name in required:
            if name not in headings:
                raise InputError(
                    f"it has no column called {name}; its columns are: {', '.join(filter(None, headings))}"
                )
        for name in COLUMNS:
            if headings.count(name) > 1:
                raise InputError(f"it has two columns called {name}")
        for heading in headings:
            if heading not in COLUMNS and (stem := re.split(r"_?[(\[]|_(?=[mk]?hz$|[cmu]m$)", heading)[0]) in LIMITS:
                raise InputError(
                    f"call the column {heading!r} just {stem}, and write the unit in its cells, as in 40MHz or 0.15mm"
                )
        body = [(number, cells) for number, cells in body if [_heading(cell) for cell in cells] != headings]
        if not 0 < len(body) <= MAX_ROWS:
            raise InputError(f"it has {len(body)} rows below its headings; a cohort has between 1 and {MAX_ROWS:,}")
        for number, cells in body:
            if any(cells[len(headings) :]):
                raise InputError(
                    f"row {number} has more cells than there are headings; quote values that hold the separator"
                )
    entries = [_entry(path, number, dict(zip(headings, cells, strict=False)), required) for number, cells in body]
    names = ("patient", "label", "lesion")
    columns = zip(*(_one_spelling([getattr(entry, name) for entry in entries]) for name in names), strict=True)
    return [
        replace(entry, **dict(zip(names, values, strict=True))) for entry, values in zip(entries, columns, strict=True)
    ]
