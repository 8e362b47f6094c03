"""What kind of question a column asks: of groups, grades, a number, or repeats."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qusnet.errors import InputError, unknown
from qusnet.scan.cohort import heading_key
from qusnet.scan.names import first_spellings, label_key, tidied
from qusnet.units import number_and_unit

GROUPS, GRADES, NUMBER, REPEATS = KINDS = ("groups", "grades", "number", "repeats")
MOST_LEVELS = 12  # of groups, grades or repeats; a column with more is a number or a name
_MOST_GRADES = 6  # whole numbers that are taken for grades unasked, as from F0 to F4 with one to spare
_MOSTLY = 0.5
_GRADE = re.compile(r"(\D*?)[\s_-]*(\d+|\b(?:i{1,3}|iv|v)\b)")
_ROMAN = {"i": "1", "ii": "2", "iii": "3", "iv": "4", "v": "5"}


@dataclass(frozen=True)
class Design:
    """Of one column of a table.

    Attributes:
        codes: (rows,) each row's number, or the index of its level; NaN for a blank.
        levels: In order, with any positive one last. Empty for a number.
        has_positive: Whether the user has named one of two groups as the one to find.
        unit: Of a number, if its cells give one.
    """

    column: str
    kind: str
    codes: NDArray
    levels: Sequence[str] = ()
    has_positive: bool = False
    unit: str = ""


def column_named(table: pd.DataFrame, name: str) -> str:
    """In any case or spacing. A cohort's own column comes before a result's of the same name."""
    columns = {heading_key(str(column)): column for column in table.columns}
    for key in (f"table_{heading_key(name)}", heading_key(name)):
        if key in columns:
            return columns[key]
    raise unknown("column", name, map(str, table.columns))


def _text(cell: object) -> str:
    if pd.isna(cell):
        return ""
    return f"{cell:.12g}" if isinstance(cell, float) else tidied(str(cell))


def number_in(cell: str) -> tuple[float, str] | None:
    """With its unit, which may be empty."""
    return number_and_unit(cell.replace("\u2212", "-").replace("%", " percent"))


def _numbers(column: str, levels: Sequence[str], needed: bool) -> tuple[dict[str, float], str] | None:
    """Each level's value, and their unit. None if they are words; a few words among numbers are a fault."""
    found = {level: number_in(level) for level in levels}
    numbers = {level: number for level, number in found.items() if number}
    units = {unit.strip() for _, unit in numbers.values()} - {""}
    is_meant = needed or (len(levels) > _MOST_GRADES and len(numbers) > _MOSTLY * len(levels))
    if is_meant and len(numbers) < len(levels):
        word = next(level for level in levels if level not in numbers)
        raise InputError(f"the column {column} holds {word!r}, which is no number; correct it or leave it blank")
    if is_meant and len(units) > 1:
        raise InputError(f"the column {column} mixes the units {' and '.join(sorted(units))}")
    if len(numbers) < len(levels) or len(units) > 1:
        return None
    return {level: value for level, (value, _) in numbers.items()}, "".join(units).replace("percent", "%")


def _ranks_of_words(levels: Sequence[str]) -> dict[str, float] | None:
    """For one word with several numbers, as S0 to S3 or grade I to IV."""
    matches = {level: _GRADE.fullmatch(level.casefold()) for level in levels}
    parts = {level: match.groups() for level, match in matches.items() if match}
    if len(parts) < len(levels) or len({word for word, _ in parts.values()}) > 1:
        return None
    return {level: float(_ROMAN.get(number, number)) for level, (_, number) in parts.items()}


def _in_given_order(column: str, levels: Sequence[str], order: Sequence[str]) -> list[str]:
    places = {label_key(str(name)): place for place, name in enumerate(order)}
    if missing := [level for level in levels if label_key(level) not in places]:
        raise InputError(f"--order lacks {missing[0]!r}, which the column {column} holds")
    return sorted(levels, key=lambda level: places[label_key(level)])


def _kind_of(column: str, by_patient: pd.Series, levels: Sequence[str], ranks: dict[str, float] | None) -> str:
    """`by_patient` counts each patient's different values."""
    if (by_patient > 1).mean() > _MOSTLY and len(levels) <= min(2 * by_patient.max(), MOST_LEVELS):
        return REPEATS
    if (by_patient > 1).any():
        raise InputError(
            f"patient {by_patient.idxmax()} has several values of {column}; give --as repeats if they mark repeated "
            "scans, --as number to average them, or --as groups or grades to leave such patients out"
        )
    if len(levels) == 2 or ranks is None:
        return GROUPS
    are_few = len(levels) <= min(_MOST_GRADES, len(by_patient) / 2) and all(rank % 1 == 0 for rank in ranks.values())
    return GRADES if are_few or number_in(levels[0]) is None else NUMBER


def _by_scan(table: pd.DataFrame) -> Design:
    """Each patient's scans, in the order of the table."""
    scans = table.groupby([name for name in ("scan", "frame") if name in table], sort=False, dropna=False).ngroup()
    codes = scans.groupby(table.patient).rank(method="dense").to_numpy() - 1
    return Design("scan", REPEATS, codes, [f"scan {number + 1}" for number in range(int(codes.max()) + 1)])


def design_of(
    table: pd.DataFrame, name: str, kind: str | None = None, order: Sequence[str] = (), positive: object = None
) -> Design:
    """Of a table with a `patient` column. See `qusnet.against` for the rest."""
    if kind not in (None, *KINDS):
        raise unknown("kind of column", kind, KINDS)
    column = column_named(table, name)
    if column in ("patient", "scan"):
        return _by_scan(table)
    cells = pd.Series(first_spellings(map(_text, table[column]), label_key), table.index)
    levels = sorted(set(cells) - {""}, key=label_key)
    if len(levels) < 2:
        raise InputError(f"the column {column} holds {'only ' + levels[0] if levels else 'nothing'}")

    values, unit = _numbers(column, levels, needed=kind == NUMBER) or (None, "")
    ranks = values or _ranks_of_words(levels)
    if order:
        levels = _in_given_order(column, levels, order)
        ranks, kind = {level: place for place, level in enumerate(levels)}, kind or GRADES
    kind = kind or _kind_of(column, cells[cells != ""].groupby(table.patient).nunique(), levels, ranks)
    if positive is not None and (kind != GROUPS or len(levels) != 2):
        raise InputError(f"only one of two groups can be the positive one, and {column} is read as {kind}")
    if kind == NUMBER:
        return Design(column, kind, cells.map(values).to_numpy(float), unit=unit)
    if kind == GRADES and ranks is None:
        raise InputError(f"give the grades from lowest to highest, as --order {','.join(levels[:MOST_LEVELS])}")
    if len(levels) > MOST_LEVELS and kind != REPEATS:
        raise InputError(f"the column {column} has {len(levels)} values; there may be up to {MOST_LEVELS} {kind}")

    levels = sorted(levels, key=ranks.__getitem__) if ranks else levels
    if positive is not None:
        if label_key(str(positive)) not in map(label_key, levels):
            raise unknown("positive group", positive, levels)
        levels.sort(key=lambda level: label_key(level) == label_key(str(positive)))
    codes = np.array(cells.map({level: place for place, level in enumerate(levels)}), float)
    return Design(column, kind, codes, levels, has_positive=positive is not None)
