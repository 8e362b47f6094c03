"""Scans, masks and cohorts as a Python caller gives them."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from qusnet.arrays import Array
from qusnet.errors import InputError
from qusnet.scan.entry import Entry
from qusnet.scan.masks.load import Regions, load_mask, with_present_labels
from qusnet.scan.masks.mask import Mask, label_frames
from qusnet.scan.scan import Scan
from qusnet.study.cohorts import entries_of

AnyMask = Mask | Array | str | Path | Regions | None


def _is_written(mask: AnyMask) -> bool:
    return isinstance(mask, Mapping) or (isinstance(mask, list | tuple) and all(isinstance(x, Mapping) for x in mask))


def mask_for(scan: Scan, mask: AnyMask) -> Mask | None:
    """From a `Mask`, an array of labels, or anything that `load_mask` takes."""
    if mask is None:
        return None
    if isinstance(mask, str | Path) or _is_written(mask):
        return load_mask(mask, scan)  # type: ignore[arg-type]
    return with_present_labels(Mask(label_frames(mask, scan.shape), mask.names if isinstance(mask, Mask) else {}))


def entries_for(path: str | Path, mask: AnyMask) -> list[Entry]:
    """Of a scan's file or a cohort's table."""
    path = Path(path).expanduser()
    given: dict[str, Any] = {}
    if isinstance(mask, str | Path):
        given["mask"] = Path(mask).expanduser()
    elif _is_written(mask):
        given["regions"] = mask
    elif mask is not None:
        raise InputError("a mask that is an array needs a Scan; open the file with load_scan first")
    return entries_of(Entry("", path, path.name, columns={"scan": path.name}, **given))


def with_failures(table: pd.DataFrame, failures: Sequence[str]) -> pd.DataFrame:
    """Warn of a cohort's bad rows, and list them in the table's `attrs`."""
    if failures:
        warnings.warn(f"{len(failures)} rows are left out, such as {failures[0]}", stacklevel=3)
    table.attrs["failures"] = list(failures)
    return table
