"""Fitting envelope laws to regions and ranking them."""

import math
from collections.abc import Iterable
from typing import Any

import pandas as pd

from qusnet.arrays import Array, row_sort
from qusnet.errors import InputError
from qusnet.stats.goodness import ks_distance
from qusnet.stats.laws import law_named
from qusnet.stats.patches import checked_patches, envelope_tensor
from qusnet.stats.sums import PatchSums

NINE = ("rayleigh", "normal", "lognormal", "nakagami", "weibull", "loglogistic", "gamma", "gev", "generalized_gamma")
MIN_SAMPLES = 8
_SAMPLES_AT_ONCE = 1 << 20


def fit_records(sums: PatchSums, families: Iterable[str]) -> list[list[dict[str, Any]]]:
    """For each region, its fits from best to worst."""
    ordered = row_sort(sums.rows)
    fits: list[list[dict[str, Any]]] = [[] for _ in ordered]
    for family in families:
        law = law_named(family)
        fitted = law.fit(sums)
        columns = {name: values.tolist() for name, values in fitted.items()}
        for region, ks in enumerate(ks_distance(law, fitted, ordered, sums.count).tolist()):
            parameters = {name: columns[name][region] for name in law.parameters}
            fits[region].append(
                {
                    "family": family,
                    "ks": ks,
                    "parameters": parameters,
                    "at_bound": law.bounded and columns["at_bound"][region],
                }
            )
    ranked = (sorted(region, key=lambda fit: math.inf if math.isnan(fit["ks"]) else fit["ks"]) for region in fits)
    return [[{**fit, "rank": rank} for rank, fit in enumerate(region, 1)] for region in ranked]


def checked_families(families: str | Iterable[str] | None) -> list[str]:
    names = list(dict.fromkeys(NINE if families is None else [families] if isinstance(families, str) else families))
    if not names:
        raise InputError("name at least one family to fit")
    return [law_named(name).name for name in names]


def fit_distributions(samples: Array, families: str | Iterable[str] | None = None) -> pd.DataFrame:
    """Fit laws to envelope samples, and rank them by their Kolmogorov-Smirnov distance.

    Args:
        samples: (n,) or (regions, n) linear envelope values.
        families: By default the nine of `NINE`; also ``rician``, ``k``, ``hk``, ``nig``, ``rayleigh_mle``,
            ``nakagami_mle``.

    Returns:
        One row per region and family, best first within a region: `region`, `family`, `ks`, `parameters` (a dict),
        `at_bound` and `rank`.
    """
    names, rows = checked_families(families), envelope_tensor(samples)
    if rows.ndim > 2 or rows.shape[-1] < MIN_SAMPLES:
        raise InputError(
            f"samples are (n,) or (regions, n), with n at least {MIN_SAMPLES}; got shape {tuple(rows.shape)}"
        )
    rows = checked_patches(rows)[0].rows
    regions = [
        fits
        for part in rows.split(max(_SAMPLES_AT_ONCE // rows.shape[1], 1))
        for fits in fit_records(PatchSums(part.double()), names)
    ]
    return pd.DataFrame([{"region": region, **fit} for region, fits in enumerate(regions) for fit in fits])
