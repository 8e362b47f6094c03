"""What the law study finds in a region, and the rows of its two tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from qusnet.study.fitting import Fit


class Origin(NamedTuple):
    """Whose a region is, and in which medium and band of depth it lies."""

    scan: str
    patient: str
    diagnosis: str
    medium: str
    depth: str


class Position(NamedTuple):
    """A region's box in its file, counted from 0."""

    first_frame: int
    first_sample: int
    first_line: int
    frames: int
    depth_samples: int
    lines: int


@dataclass(frozen=True)
class FittedRegion:
    """One region's numbers.

    Attributes:
        number: Within the study, from 0.
        saturation: The share of its samples at the converter's limits.
        effective_samples: How many independent samples its own are worth.
        estimates: Statistics, and the HK posterior's medians and bounds, by the names of their columns.
        fits: From best to worst.
    """

    number: int
    origin: Origin
    shape: str
    position: Position
    samples: int
    saturation: float
    effective_samples: float
    estimates: dict[str, float]
    fits: list[Fit]


def region_table(regions: Sequence[FittedRegion]) -> pd.DataFrame:
    """One row per region."""
    rows = [
        {
            "region": region.number,
            **region.origin._asdict(),
            "shape": region.shape,
            **region.position._asdict(),
            "samples": region.samples,
            "saturation": region.saturation,
            "effective_samples": region.effective_samples,
            **region.estimates,
            "best": region.fits[0].family,
        }
        for region in regions
    ]
    return pd.DataFrame(rows)


def fit_table(regions: Sequence[FittedRegion]) -> pd.DataFrame:
    """One row per region and family, with a column for each parameter."""
    rows: list[dict[str, Any]] = []
    for region in regions:
        about = {"region": region.number, **region.origin._asdict()}
        for fit in region.fits:
            ranking = {"family": fit.family, "ks": fit.ks, "at_bound": fit.at_bound, "rank": fit.rank}
            rows.append(about | ranking | fit.parameters)
    return pd.DataFrame(rows)
