"""Every statistic and map by name."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from qusnet.errors import InputError, unknown
from qusnet.quantities import ALPHA, QUANTITIES, Quantity, quantity_of
from qusnet.stats import moments, rsk, xu
from qusnet.stats.laws import LAWS, Law
from qusnet.stats.sums import Sums

_GREATEST_EXPONENT = 8


@dataclass(frozen=True)
class Statistic:
    """A function of `Sums`, which also takes the exponent if `of_powers`.

    Attributes:
        label: For a statistic that `qusnet.quantities` does not list.
        scaled: Whether its values stay float64, as those that change with gain must; others are like the samples.
    """

    function: Callable[..., Tensor]
    label: str = ""
    of_powers: bool = False
    scaled: bool = False

    def __call__(self, sums: Sums, exponent: float = 1.0) -> Tensor:
        values = self.function(sums, exponent) if self.of_powers else self.function(sums)
        if self.scaled or not values.is_floating_point():
            return values
        return values.to(sums.dtype)


def _fitted(law: Law, parameter: str, sums: Sums) -> Tensor:
    return law.fit(sums)[parameter]


_OF_POWERS = {"snr": moments.snr, "skewness": moments.skewness, "kurtosis": moments.kurtosis}
_OF_SUMS: dict[str, Callable[[Sums], Tensor]] = {
    "entropy": moments.entropy,
    "t_statistic": moments.t_statistic,
    "t_statistic_moment": partial(moments.t_statistic, moment=True),
    "x_statistic": moments.x_statistic,
    "u_statistic": moments.u_statistic,
    "nakagami_m": moments.nakagami_m,
    "nakagami_m_moment": moments.nakagami_m_moment,
    "nakagami_omega": moments.nakagami_omega,
    "rayleigh_sigma": partial(_fitted, LAWS["rayleigh_mle"], "sigma"),
    ALPHA: xu.log10_alpha,
    "hk_alpha": lambda sums: 10 ** xu.log10_alpha(sums),
    "hk_k": xu.k,
    "hk_kappa": lambda sums: xu.k(sums) ** 2 / 2,
    "hk_sigma": xu.sigma,
    "hk_eps": lambda sums: xu.k(sums) * xu.sigma(sums),
    "hk_at_bound": xu.at_bound,
    "hk_rsk_log10_alpha": lambda sums: rsk.estimate(sums)["log10_alpha"],
    "hk_rsk_k": lambda sums: rsk.estimate(sums)["k"],
    "hk_rsk_at_bound": lambda sums: rsk.estimate(sums)["at_bound"],
}
STATISTICS: dict[str, Statistic] = {
    name: Statistic(function, of_powers=name in _OF_POWERS, scaled=QUANTITIES[name].gain_power != 0)
    for name, function in (_OF_POWERS | _OF_SUMS).items()
}
"""Add an entry to give a statistic of your own a name."""


def catalogue() -> dict[str, Statistic]:
    """`STATISTICS`, and `<law>_<parameter>` for the laws' other parameters."""
    fitted = {}
    for name, law in LAWS.items():
        if name.endswith("_mle"):  # another estimator for a law that is already listed
            continue
        results = [*law.parameters, "at_bound"] if law.bounded else law.parameters
        for result in results:
            fitted[f"{name}_{result}"] = Statistic(partial(_fitted, law, result), scaled=True)
    return fitted | STATISTICS


def lookup(names: str | Iterable[str], exponent: float = 1.0) -> dict[str, Statistic]:
    """The named statistics, once the names and the exponent have been checked."""
    if not 0 < exponent <= _GREATEST_EXPONENT:
        raise InputError(f"the exponent must be above 0 and at most {_GREATEST_EXPONENT}, not {exponent}")
    names = [names] if isinstance(names, str) else list(names)
    known = STATISTICS if STATISTICS.keys() >= set(names) else catalogue()  # which is built anew for each call
    for name in names:
        if name not in known:
            raise unknown("parameter", name, known)
    return {name: known[name] for name in names}


def described(name: str) -> Quantity:
    """A name's entry in the table of quantities, or what a user's own statistic says of itself."""
    label = STATISTICS[name].label if name in STATISTICS else ""
    return Quantity(label) if label else quantity_of(name)


def blank(values: Tensor, where: Tensor) -> Tensor:
    """NaN, or false for a flag, in place of the values `where` there is no estimate."""
    return values.masked_fill(where, torch.nan if values.is_floating_point() else 0)
