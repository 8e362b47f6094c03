"""Comparing the region study's fits between media and diagnoses."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
import torch

from qusnet.stats.laws import LAWS
from qusnet.stats.sums import PatchSums
from qusnet.study.fitting import fit_records


def best_shares(fits: pd.DataFrame, without: Sequence[str] = ()) -> pd.DataFrame:
    """Percent of each medium's and diagnosis's regions that each family fits best."""
    rivals = fits[~fits.family.isin(without)]
    best = rivals.loc[rivals.groupby("region")["rank"].idxmin()]
    shares = pd.crosstab([best.medium, best.diagnosis], best.family, normalize="index") * 100
    return shares[shares.sum().sort_values(ascending=False).index]


def shape_analysis(fits: pd.DataFrame) -> list[dict[str, Any]]:
    """Per medium and diagnosis with enough regions, fit a GEV to the generalized gamma's a and a normal to its c."""
    from statsmodels.stats.diagnostic import lilliefors

    records = []
    for (medium, diagnosis), group in fits[fits.family == "generalized_gamma"].groupby(
        ["medium", "diagnosis"], sort=False
    ):
        if len(group) >= 8 and group.a.nunique() > 1:
            (a,), (c,) = (
                fit_records(PatchSums(torch.tensor(group[name].to_numpy())[None]), [law])[0]
                for name, law in (("a", "gev"), ("c", "normal"))
            )
            record = {
                "medium": medium,
                "diagnosis": diagnosis,
                "regions": len(group),
                "correlation of a and c": group.a.corr(group.c),
            }
            for name, fit in (("a", a), ("c", c)):
                record |= {f"{name}: {key}": fit["parameters"][key] for key in LAWS[fit["family"]].parameters} | {
                    f"{name}: KS": fit["ks"]
                }
            records.append(record | {"c: Lilliefors p": lilliefors(group.c.to_numpy())[1]})
    return records
