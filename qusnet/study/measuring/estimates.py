"""A region's quantities from its pooled samples: the HK parameters by their posterior, and the rest by bootstrap."""

from collections.abc import Callable, Iterable
from functools import cached_property, partial
from typing import NamedTuple

import torch
from torch import Tensor

from qusnet.mapping.windows import is_shape
from qusnet.quantities import ALPHA
from qusnet.stats.catalogue import lookup
from qusnet.stats.correlation import influence_on_x
from qusnet.stats.hk_particles import Prior
from qusnet.stats.hk_theory import LOG10_ALPHA_RANGE
from qusnet.stats.intervals import UNKNOWN, Estimate
from qusnet.stats.posterior import MIN_SAMPLES, draws_of
from qusnet.stats.resampling import Bootstrap
from qusnet.stats.sums import PatchSums
from qusnet.study.measuring.speckle import Speckle

ESTIMATORS = ("best", "posterior", "xu")
"""Of the HK parameters: the posterior that starts from the `maps` model, that of the samples alone, or XU."""
_K_PRIOR = (-2.0, 3.0)  # k is 0 with a chance of 2 in 5, as in most tissue, and otherwise up to 3
_RAISED_BY_COHERENCE = (ALPHA, "hk_alpha")  # where a weak coherent part goes unseen
_COHERENT_WEIGHT = 6  # of draws with k above 0, for the lower bounds of those: k is then 0 with a chance of 1 in 10
_OF_THE_LAW = 0.013  # deviation in log10 alpha that no number of samples removes: scatterers only nearly follow HK
_MEDIAN_AND_BOUNDS = (0.5, 0.05, 0.95)


class Measured(NamedTuple):
    """A quantity with its 90% interval, how it was found, and how many independent samples that rests on."""

    estimate: Estimate
    method: str
    effective_samples: float = float("nan")


NO_ECHO = Measured(UNKNOWN, "none: too few echoes")


class _Draws(NamedTuple):
    """(draws,) from the posterior."""

    log10_alpha: Tensor
    k: Tensor
    rms: Tensor

    @property
    def sigma(self) -> Tensor:
        return self.rms / (2 + self.k**2).sqrt()


_OF_DRAWS: dict[str, Callable[[_Draws], Tensor]] = {
    ALPHA: lambda draws: draws.log10_alpha,
    "hk_alpha": lambda draws: 10**draws.log10_alpha,
    "hk_k": lambda draws: draws.k,
    "hk_kappa": lambda draws: draws.k**2 / 2,
    "hk_sigma": lambda draws: draws.sigma,
    "hk_eps": lambda draws: draws.k * draws.sigma,
}


def needs_opinion(names: Iterable[str], estimator: str) -> bool:
    return estimator == "best" and any(name in _OF_DRAWS for name in names)


def has_statistics(speckle: Speckle) -> bool:
    return len(speckle.flat) >= MIN_SAMPLES and bool(speckle.bright.min() < speckle.bright.max())


class Estimator:
    """Of one region that `has_statistics`. `opinion` is the `maps` model's log10 alpha, if that is to count."""

    def __init__(
        self, speckle: Speckle, estimator: str = "best", opinion: Estimate | None = None, exponent: float = 1.0
    ) -> None:
        self._speckle, self._estimator, self._opinion, self._exponent = speckle, estimator, opinion, exponent

    def __call__(self, name: str) -> Measured:
        if name in _OF_DRAWS and self._estimator != "xu":
            return self._of_posterior(name)
        statistic = partial(lookup(name)[name], exponent=self._exponent)
        bootstrap = self._of_flat if is_shape(name) else self._of_bright
        estimate, effective = bootstrap.of(statistic, self._speckle.effective_samples)
        return Measured(estimate, "XU" if name in _OF_DRAWS else "pooled samples", effective)

    @cached_property
    def _of_flat(self) -> Bootstrap:
        return Bootstrap(self._speckle.flat)

    @cached_property
    def _of_bright(self) -> Bootstrap:
        return Bootstrap(self._speckle.bright)

    @cached_property
    def _effective_for_alpha(self) -> float:
        return self._speckle.effective_samples(influence_on_x)

    @cached_property
    def _draws(self) -> _Draws:
        """Their rms is the samples' own with its uncertainty, since flattening has taken that from the likelihood."""
        flat, bright = PatchSums(self._speckle.flat[None]), self._speckle.bright
        prior = Prior(LOG10_ALPHA_RANGE, _K_PRIOR, opinion=self._opinion)
        draws = draws_of(flat.standardised, bright.new_tensor([self._effective_for_alpha]), prior)
        log10_alpha, k, _ = draws[0].double().unbind(1)

        power = bright.square()
        relative_error = power.std() / power.mean() / self._speckle.effective_samples(torch.square) ** 0.5
        of_power, of_law = torch.randn(2, len(k), generator=torch.Generator().manual_seed(0)).to(k)
        return _Draws(
            log10_alpha=(log10_alpha + _OF_THE_LAW * of_law).clamp(*LOG10_ALPHA_RANGE),
            k=k,
            rms=(power.mean() * (relative_error * of_power).exp()).sqrt(),
        )

    def _of_posterior(self, name: str) -> Measured:
        values = _OF_DRAWS[name](self._draws)
        estimate = Estimate(*values.quantile(values.new_tensor(_MEDIAN_AND_BOUNDS), interpolation="nearest").tolist())
        if name in _RAISED_BY_COHERENCE:
            weighted = values.repeat_interleave(torch.where(self._draws.k > 0, _COHERENT_WEIGHT, 1))
            estimate = estimate._replace(low=min(estimate.low, float(weighted.quantile(_MEDIAN_AND_BOUNDS[1]))))
        method = "posterior" if self._opinion is None else "posterior with maps"
        return Measured(estimate, method, self._effective_for_alpha)
