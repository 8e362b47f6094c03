"""The reference phantom of each of a cohort's rows."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from qusnet.errors import InputError
from qusnet.scan.entry import Entry
from qusnet.spectral.reference import Reference

_KEPT = 4  # references, which mostly serve many rows in a run


class References:
    """One that is `given` outranks the rows' own. A reference's scans are opened with the facts of the row's."""

    def __init__(self, entries: Sequence[Entry], given: Reference | None = None) -> None:
        self._given = given
        self._is_needed = any(entry.reference for entry in entries)
        self._opened = lru_cache(_KEPT)(_opened)

    def of(self, entry: Entry) -> Reference | None:
        if self._given or not self._is_needed:
            return self._given
        if entry.reference is None:
            raise InputError("its reference names no YAML file or scan, where other rows' do")
        return self._opened(entry.reference, tuple(entry.facts.items()))


def _opened(path: Path, facts: tuple[tuple[str, Any], ...]) -> Reference:
    return Reference(path, facts=dict(facts))


def check_one_unit(units: Iterable[tuple[str, str]]) -> None:
    """Of the rows' (quantity, unit) pairs. Backscatter at two frequencies, or over two things, cannot be compared."""
    first: dict[str, str] = {}
    for name, unit in units:
        if first.setdefault(name, unit) != unit:
            raise InputError(
                f"the rows' {name} cannot be compared: some are {first[name] or 'absolute'}, and some "
                f"{unit or 'absolute'}; give one frequency (--frequency), and a backscatter table to every reference"
            )
