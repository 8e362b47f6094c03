"""The tidy table of a scan's or a cohort's measurements."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import torch

from qusnet.cache import Cache
from qusnet.quantities import DENSITY
from qusnet.scan.digest import digest_of
from qusnet.scan.entry import Entry
from qusnet.scan.masks.mask import Mask
from qusnet.scan.scan import Scan
from qusnet.study.cohorts import Rows, carried_columns, probe_of
from qusnet.study.measuring.counting import LOWER_BOUND
from qusnet.study.measuring.plan import MeasurePlan
from qusnet.study.references import References, check_one_unit
from qusnet.study.region_spectra import RegionSpectrum, region_spectra

COLUMNS = (
    *("region", "frame", "quantity", "value", "low", "high", "unit", "method"),
    *("left_out", "clipped", "frames", "samples", "effective_samples"),
)
Record = dict[str, Any]


class _OfRow(NamedTuple):
    """`digest` is of its samples and mask, and empty for a scan that is measured alone."""

    records: list[Record]
    digest: str = ""


@dataclass(frozen=True)
class Measurements:
    """Of a cohort, or of one scan.

    Attributes:
        measured: The rows that did not fail, each with the digest of its samples and mask.
        failures: A message for each that did.
        models: The SHA-256 of each that counts, by its name.
        spectra: Of the regions of the first few rows, if anything spectral was measured.
    """

    table: pd.DataFrame
    measured: list[tuple[Entry, str]]
    failures: list[str]
    models: dict[str, str]
    spectra: list[tuple[Entry, list[RegionSpectrum]]]


def records_of(scan: Scan, mask: Mask | None, plan: MeasurePlan, device: torch.device) -> list[Record]:
    """One for each region and quantity, and for each frame if the plan says so."""
    return [
        {"region": reading.region, "frame": reading.frame, "quantity": reading.name, **reading.columns}
        for reading in plan.readings(scan, mask, device)
    ]


def table_of(records: Sequence[Record]) -> pd.DataFrame:
    """It has a column of frames only if some record is of a single one."""
    table = pd.DataFrame(records)
    return table.drop(columns="frame") if table.frame.isna().all() else table.astype({"frame": "Int64"})


def _restored(stored: list[Record]) -> list[Record]:
    """From the cache, which holds None for NaN and for infinity."""
    if not stored:
        raise ValueError("a scan has at least one measurement")
    records = [{name: math.nan if record[name] is None else record[name] for name in COLUMNS} for record in stored]
    return [record | {"high": math.inf} if record["method"] == LOWER_BOUND else record for record in records]


def measure_entries(
    entries: Sequence[Entry], plan: MeasurePlan, device: torch.device, cache: Path | None = None, spectra_of: int = 0
) -> Measurements:
    """A cohort's rows are cached by their content and the plan. The first `spectra_of` also get their spectra."""
    references = References(entries, plan.windows.reference)
    digests: dict[str, str] = {}
    spectra: list[tuple[Entry, list[RegionSpectrum]]] = []

    def work(entry: Entry) -> _OfRow:
        scan, mask = entry.open()
        with entry.blamed():
            own = replace(plan, probe=plan.probe or probe_of(entry)) if DENSITY in plan.names else plan
            own = own.with_reference(references.of(entry))
            digests.update(own.digests)
            if len(spectra) < spectra_of and (source := own.spectral_source(scan)):
                spectra.append((entry, region_spectra(source, scan, mask, device)))
            if not entry.where:
                return _OfRow(records_of(scan, mask, own, device))
            digest = digest_of(scan, mask)
            depends_on = (digest, scan.layout.first_frame, own.identity, own.probe)
            kept = Cache("measurements", cache)
            return _OfRow(kept.get(depends_on, lambda: records_of(scan, mask, own, device), _restored), digest)

    rows = Rows(entries, work, "measuring")
    done = list(rows)
    records: list[Record] = []
    for (entry, found), own in zip(done, carried_columns([entry for entry, _ in done], COLUMNS), strict=True):
        its_frame = {"frame": entry.frame} if entry.frame is not None and entry.frames == 1 else {}
        records += [own | record | its_frame for record in found.records]
    check_one_unit((record["quantity"], record["unit"]) for record in records)
    measured = [(entry, found.digest) for entry, found in done]
    return Measurements(table_of(records), measured, rows.failures, digests, spectra)
