"""Comparing the law study's regions between media and diagnoses.

`regions` and `fits` are the tables of `qusnet.study.records`.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd
import torch
from numpy.typing import NDArray

from qusnet.stats.sums import PatchSums
from qusnet.study.fitting import MIN_SAMPLES, Fit, ranked_fits

GENERALIZED_GAMMA = "generalized_gamma"
_GROUPS = ["medium", "diagnosis"]
_FEWEST_TO_CORRELATE = 3  # distinct values; two points always correlate perfectly
_LEAST_SATURATION = 1e-3  # the mean share of clipped samples up to which a medium counts as unsaturated


@dataclass(frozen=True)
class MediumSummary:
    """The regions of one medium and diagnosis. m, alpha and k are their medians."""

    medium: str
    diagnosis: str
    regions: int
    snr: float
    snr_deviation: float
    nakagami_m: float
    hk_alpha: float
    hk_k: float
    saturation: float


@dataclass(frozen=True)
class ShapeLaws:
    """A GEV fitted to the generalized gamma's a, a normal law to its c, and the Lilliefors test of that."""

    a: Fit
    c: Fit
    lilliefors_p: float


@dataclass(frozen=True)
class Shapes:
    """The generalized gamma's (regions,) shapes `a` and `c` in one medium and diagnosis.

    Their `correlation` and `laws` are None where the regions are too few.
    """

    medium: str
    diagnosis: str
    a: NDArray
    c: NDArray
    correlation: float | None
    laws: ShapeLaws | None


def media_summaries(regions: pd.DataFrame) -> list[MediumSummary]:
    return [
        MediumSummary(
            medium=medium,
            diagnosis=diagnosis,
            regions=len(group),
            snr=group.snr.mean(),
            snr_deviation=group.snr.std(),
            nakagami_m=group.nakagami_m.median(),
            hk_alpha=10 ** group.hk_log10_alpha.median(),
            hk_k=group.hk_k.median(),
            saturation=group.saturation.mean(),
        )
        for (medium, diagnosis), group in regions.groupby(_GROUPS, sort=False)
    ]


def families_by_distance(fits: pd.DataFrame) -> list[str]:
    """From the least median KS distance over all regions to the greatest."""
    return list(fits.groupby("family").ks.median().sort_values().index)


def median_distances(fits: pd.DataFrame) -> pd.DataFrame:
    """The median KS distance of each medium and diagnosis, with a column for each family, the closest first."""
    medians = fits.pivot_table(values="ks", index=_GROUPS, columns="family", aggfunc="median", sort=False)
    return medians[medians.mean().sort_values().index]


def best_shares(fits: pd.DataFrame, without: Sequence[str] = ()) -> pd.DataFrame:
    """Percent of each medium's and diagnosis's regions that each family fits best, the most frequent first."""
    rivals = fits[~fits.family.isin(without)]
    best = rivals.loc[rivals.groupby("region")["rank"].idxmin()]
    shares = pd.crosstab([best.medium, best.diagnosis], best.family, normalize="index") * 100
    return shares[shares.sum().sort_values(ascending=False).index]


def saturation_correlations(regions: pd.DataFrame, fits: pd.DataFrame) -> dict[str, dict[str, float]]:
    """For each saturated medium and each family, the correlation of its regions' saturation with their KS distance."""
    joined = fits.merge(regions[["region", "saturation"]])
    correlations = {}
    for medium, group in joined.groupby("medium"):
        if group.saturation.nunique() >= _FEWEST_TO_CORRELATE and group.saturation.mean() > _LEAST_SATURATION:
            correlations[medium] = {family: own.ks.corr(own.saturation) for family, own in group.groupby("family")}
    return correlations


def gamma_shapes(fits: pd.DataFrame) -> list[Shapes]:
    """For each medium and diagnosis; none if the generalized gamma was not fitted."""
    found = []
    for (medium, diagnosis), group in fits[fits.family == GENERALIZED_GAMMA].groupby(_GROUPS, sort=False):
        a, c = group.a.to_numpy(), group.c.to_numpy()
        distinct = group.a.nunique()
        laws = _shape_laws(a, c) if len(group) >= MIN_SAMPLES and distinct > 1 else None
        correlation = group.a.corr(group.c) if laws or distinct >= _FEWEST_TO_CORRELATE else None
        found.append(Shapes(medium, diagnosis, a, c, correlation, laws))
    return found


def _shape_laws(a: NDArray, c: NDArray) -> ShapeLaws:
    from statsmodels.stats.diagnostic import lilliefors

    def fitted(values: NDArray, family: str) -> Fit:
        (fits,) = ranked_fits(PatchSums(torch.tensor(values)[None]), [family])
        return fits[0]

    _, p = lilliefors(c)
    return ShapeLaws(a=fitted(a, "gev"), c=fitted(c, "normal"), lilliefors_p=p)
