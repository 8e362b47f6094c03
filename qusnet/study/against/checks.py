"""Refusing a cohort that would mislead."""

from collections.abc import Sequence

import pandas as pd

from qusnet.errors import InputError
from qusnet.scan.entry import Entry
from qusnet.scan.leaks import check_spellings
from qusnet.study.against.design import design_of
from qusnet.study.cohorts import carried_columns


def check_question(
    entries: Sequence[Entry], column: str, kind: str | None, order: Sequence[str], positive: object
) -> None:
    """Before the long work: that the column is there and can be read."""
    if not entries[0].where:
        raise InputError("--against needs a cohort table, not a single scan")
    check_spellings(entries)
    table = pd.DataFrame(carried_columns(entries)).assign(frame=[entry.frame for entry in entries])
    design_of(table, column, kind, order, positive)


def check_no_copies(measured: Sequence[tuple[Entry, str]]) -> None:
    """Refuse rows of two patients whose samples and mask have the same digest."""
    first: dict[str, Entry] = {}
    for entry, digest in measured:
        other = first.setdefault(digest, entry)
        if other.patient != entry.patient:
            raise InputError(
                f"{entry.where}: patient {entry.patient} has the same scan and mask as {other.patient} "
                f"({other.where}), so one patient would count twice"
            )
