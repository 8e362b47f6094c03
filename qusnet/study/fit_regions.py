"""The law study, as users ask for it."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from qusnet.arrays import Array, device_for
from qusnet.scan.entry import Entry
from qusnet.scan.scan import Scan
from qusnet.study.fitting import checked_families
from qusnet.study.law_study import Study
from qusnet.study.records import fit_table, region_table
from qusnet.study.settings import StudySettings
from qusnet.study.sources import AnyMask, entries_for, mask_for, with_failures


class LawTables(NamedTuple):
    """What `qusnet fit` writes as regions.csv and fits.csv."""

    regions: pd.DataFrame
    fits: pd.DataFrame


def fit_regions(
    scan: Scan | Array | str | Path,
    mask: AnyMask = None,
    families: str | Iterable[str] | None = None,
    *,
    size: str | None = None,
    depths: Sequence[float] | None = None,
    regions: int = 10,
    sectors: Sequence[str] = (),
    labels: Mapping[str | int, str] | None = None,
    compensate: bool = True,
    seed: int = 0,
    device: str | None = None,
) -> LawTables:
    """Place regions in each medium of a scan or a cohort, and fit and rank envelope laws on their corrected samples.

    Args:
        scan: A `Scan`, an array to make one from, a scan's file, or a cohort's table.
        mask: The media, as for `measure`.
        families: The laws, as for `fit_distributions`.
        size: Of a region, such as ``0.7mm`` or ``15cells``; ``whole`` takes each medium. By default about 300 cells.
        depths: Of the regions' centres in metres; by default three that are spread over the media.
        regions: The most for each medium, scan and depth.
        sectors: Media to cut into sectors even where cylinders fit.
        labels: Names for the mask's numbers or colours.
        compensate: Whether the scanner's gain and shading are removed.
        seed: For placing the regions.
        device: Where to compute. By default a tensor's own device, and otherwise a GPU if there is one.
    """
    names = {str(label): name for label, name in (labels or {}).items()}
    settings = StudySettings(size, depths, regions, sectors, names, checked_families(families), compensate, seed)
    if isinstance(scan, str | Path):
        study = Study(settings, device_for(None, device))
        study.run(entries_for(scan, mask))
    else:
        scan = scan if isinstance(scan, Scan) else Scan(scan)
        study = Study(settings, device_for(scan.source, device))
        study.add(scan, mask_for(scan, mask), Entry("", Path("scan"), "scan"), columns={})
    return LawTables(with_failures(region_table(study.regions), study.failures), fit_table(study.regions))
