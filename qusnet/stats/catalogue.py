"""Every statistic and map by name."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from qusnet.errors import InputError, unknown
from qusnet.stats import moments, rsk, xu
from qusnet.stats.laws import LAWS, Law
from qusnet.stats.sums import Sums


@dataclass(frozen=True)
class Statistic:
    """A function of `Sums`, which also takes the exponent if `of_powers`.

    `scaled` marks values that change with gain, which stay float64; the others take the samples' precision.
    """

    function: Callable[..., Tensor]
    label: str
    of_powers: bool = False
    scaled: bool = False

    def __call__(self, sums: Sums, exponent: float = 1.0) -> Tensor:
        values = self.function(sums, exponent) if self.of_powers else self.function(sums)
        return values if self.scaled or not values.is_floating_point() else values.to(sums.dtype)


def _fitted(law: Law, parameter: str, sums: Sums) -> Tensor:
    return law.fit(sums)[parameter]


STATISTICS: dict[str, Statistic] = {
    "snr": Statistic(moments.snr, "SNR", of_powers=True),
    "skewness": Statistic(moments.skewness, "skewness", of_powers=True),
    "kurtosis": Statistic(moments.kurtosis, "kurtosis", of_powers=True),
    "entropy": Statistic(moments.entropy, "entropy (nats)"),
    "t_statistic": Statistic(moments.t_statistic, "T statistic"),
    "t_statistic_moment": Statistic(partial(moments.t_statistic, moment=True), "T statistic (moment m)"),
    "x_statistic": Statistic(moments.x_statistic, "X statistic"),
    "u_statistic": Statistic(moments.u_statistic, "U statistic"),
    "nakagami_m": Statistic(moments.nakagami_m, "Nakagami m"),
    "nakagami_m_moment": Statistic(moments.nakagami_m_moment, "Nakagami m (moments)"),
    "nakagami_omega": Statistic(moments.nakagami_omega, "Nakagami Ω", scaled=True),
    "rayleigh_sigma": Statistic(partial(_fitted, LAWS["rayleigh_mle"], "sigma"), "Rayleigh sigma", scaled=True),
    "hk_log10_alpha": Statistic(xu.log10_alpha, "HK log10 alpha"),
    "hk_alpha": Statistic(lambda sums: 10 ** xu.log10_alpha(sums), "HK alpha"),
    "hk_k": Statistic(xu.k, "HK k"),
    "hk_kappa": Statistic(lambda sums: xu.k(sums) ** 2 / 2, "HK kappa"),
    "hk_sigma": Statistic(xu.sigma, "HK sigma", scaled=True),
    "hk_eps": Statistic(lambda sums: xu.k(sums) * xu.sigma(sums), "HK eps", scaled=True),
    "hk_at_bound": Statistic(xu.at_bound, "HK estimate on a bound"),
    "hk_rsk_log10_alpha": Statistic(lambda sums: rsk.estimate(sums)["log10_alpha"], "HK log10 alpha (RSK)"),
    "hk_rsk_k": Statistic(lambda sums: rsk.estimate(sums)["k"], "HK k (RSK)"),
    "hk_rsk_at_bound": Statistic(lambda sums: rsk.estimate(sums)["at_bound"], "RSK estimate on a bound"),
}
"""Add an entry to give a statistic of your own a name."""


def catalogue() -> dict[str, Statistic]:
    """`STATISTICS`, and `<law>_<parameter>` for the laws' other parameters."""
    fitted = {
        f"{name}_{parameter}": Statistic(
            partial(_fitted, law, parameter), f"{name} {parameter}".replace("_", " "), scaled=True
        )
        for name, law in LAWS.items()
        for parameter in (*law.parameters, *["at_bound"] * law.bounded)
        if not name.endswith("_mle")
    }
    return fitted | STATISTICS


def lookup(names: str | Iterable[str], exponent: float = 1.0) -> dict[str, Statistic]:
    """The named statistics, once the names and the exponent have been checked."""
    if not 0 < exponent <= 8:
        raise InputError(f"the exponent must be above 0 and at most 8, not {exponent}")
    names = [names] if isinstance(names, str) else list(names)
    known = STATISTICS if STATISTICS.keys() >= set(names) else catalogue()
    for name in names:
        if name not in known:
            raise unknown("parameter", name, known)
    return {name: known[name] for name in names}


def blank(values: Tensor, where: Tensor) -> Tensor:
    """NaN, or false for a flag, in place of the values `where` there is no estimate."""
    return values.masked_fill(where, torch.nan if values.is_floating_point() else 0)
