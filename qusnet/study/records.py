"""What the law study finds in a region, and the rows of its two tables."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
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
        estimates: Quantities and the bounds of their 90% intervals, by the names of their columns.
        fits: From best to worst.
        columns: Its row's own, from the cohort's table.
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
    columns: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def restored(cls, stored: dict[str, Any]) -> "FittedRegion":
        """From its fields as JSON holds them: with lists for tuples, and None for NaN."""

        def numbers(values: dict[str, Any]) -> dict[str, float]:
            return {name: math.nan if value is None else value for name, value in values.items()}

        parts: dict[str, Any] = {
            "origin": Origin(*stored["origin"]),
            "position": Position(*stored["position"]),
            "estimates": numbers(stored["estimates"]),
            "fits": [
                Fit(family, math.nan if ks is None else ks, numbers(parameters), at_bound, rank)
                for family, ks, parameters, at_bound, rank in stored["fits"]
            ],
        }
        return cls(**stored | parts)


OWN_COLUMNS = ("region", "diagnosis", "medium", "depth", "shape", "samples", "saturation", "best", *Position._fields)
"""Of the table of regions, which a cohort's columns may not take."""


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
    for row, region in zip(rows, regions, strict=True):
        row |= {name: cell for name, cell in region.columns.items() if name not in row}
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
