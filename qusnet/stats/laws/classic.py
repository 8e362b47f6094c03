"""The nine laws of the lymph-node study, with its estimators, and maximum-likelihood Rayleigh and Nakagami."""

import math
from functools import partial

import torch
from torch import Tensor, distributions

from qusnet.stats import moments
from qusnet.stats.interpolation import Inverse
from qusnet.stats.laws import gev
from qusnet.stats.laws.base import Law
from qusnet.stats.sums import Estimates, PatchSums, Sums

gamma = partial(distributions.Gamma, validate_args=False)
_normal = partial(distributions.Normal, validate_args=False)

_LEAST_UNIFORM = 2.0**-54  # half the step of a float64 draw; zero itself has no logarithm
_SHAPE_RANGE = (0.1, 50)  # of the shapes that are found by table; beyond it a fit is flagged


def _uniform(model: Tensor) -> Tensor:
    return torch.rand(model.shape, dtype=model.dtype, device=model.device).clamp_(min=_LEAST_UNIFORM)


def _mean_amplitude(sums: Sums) -> Tensor:
    """In units of `sums.scale`."""
    return sums.powers(1.0)[0]


def _log_mean_and_deviation(sums: Sums) -> tuple[Tensor, Tensor]:
    """Of ln A, in the samples' unit."""
    mean, variance = moments.mean_and_variance(sums, 0.0)
    return mean + sums.scale.log(), variance.sqrt()


class Rayleigh(Law):
    """Fitted through the mean amplitude."""

    name = "rayleigh"
    parameters = ("sigma",)

    def _log_pdf(self, x: Tensor, sigma: Tensor) -> Tensor:
        return (x / sigma**2).log() - (x / sigma) ** 2 / 2

    def _cdf(self, x: Tensor, sigma: Tensor) -> Tensor:
        return -(-((x / sigma) ** 2) / 2).expm1()

    def _draw(self, sigma: Tensor) -> Tensor:
        return sigma * (-2 * _uniform(sigma).log()).sqrt()

    def _fit(self, sums: Sums) -> Estimates:
        return {"sigma": math.sqrt(2 / math.pi) * _mean_amplitude(sums) * sums.scale}


class RayleighMLE(Rayleigh):
    name = "rayleigh_mle"

    def _fit(self, sums: Sums) -> Estimates:
        return {"sigma": (moments.nakagami_omega(sums) / 2).sqrt()}


class Normal(Law):
    name = "normal"
    parameters = ("mu", "sigma")
    signed = ("mu",)
    positive_support = False

    def _log_pdf(self, x: Tensor, mu: Tensor, sigma: Tensor) -> Tensor:
        return _normal(mu, sigma).log_prob(x)

    def _cdf(self, x: Tensor, mu: Tensor, sigma: Tensor) -> Tensor:
        return torch.special.ndtr((x - mu) / sigma)

    def _draw(self, mu: Tensor, sigma: Tensor) -> Tensor:
        return _normal(mu, sigma).sample()

    def _fit(self, sums: Sums) -> Estimates:
        mean, variance = moments.mean_and_variance(sums, 1.0)
        return {"mu": mean * sums.scale, "sigma": variance.sqrt() * sums.scale}


class Lognormal(Normal):
    name = "lognormal"
    positive_support = True

    def _log_pdf(self, x: Tensor, mu: Tensor, sigma: Tensor) -> Tensor:
        return super()._log_pdf(x.log(), mu, sigma) - x.log()

    def _cdf(self, x: Tensor, mu: Tensor, sigma: Tensor) -> Tensor:
        return super()._cdf(x.log(), mu, sigma)

    def _draw(self, mu: Tensor, sigma: Tensor) -> Tensor:
        return super()._draw(mu, sigma).exp()

    def _fit(self, sums: Sums) -> Estimates:
        mean, deviation = _log_mean_and_deviation(sums)
        return {"mu": mean, "sigma": deviation}


class Nakagami(Law):
    """Fitted by Greenwood and Durand's formula, which is within 0.02% of the maximum likelihood."""

    name = "nakagami"
    parameters = ("m", "omega")

    def _log_pdf(self, x: Tensor, m: Tensor, omega: Tensor) -> Tensor:
        return gamma(m, m).log_prob(x**2 / omega) + (2 * x / omega).log()

    def _cdf(self, x: Tensor, m: Tensor, omega: Tensor) -> Tensor:
        return torch.special.gammainc(m, m * x**2 / omega)

    def _draw(self, m: Tensor, omega: Tensor) -> Tensor:
        return (gamma(m, m).sample() * omega).sqrt()

    def _fit(self, sums: Sums) -> Estimates:
        y = -moments.u_statistic(sums)
        m = torch.where(y < moments.GREENWOOD_DURAND_LIMIT, moments.greenwood_durand(y), moments.nakagami_m(sums))
        return {"m": m, "omega": moments.nakagami_omega(sums)}


class NakagamiMLE(Nakagami):
    name = "nakagami_mle"

    def _fit(self, sums: Sums) -> Estimates:
        return {"m": moments.nakagami_m(sums), "omega": moments.nakagami_omega(sums)}


def _weibull_log_ratio(shape: Tensor) -> Tensor:
    """ln(E[A^2] / E[A]^2)."""
    return (1 + 2 / shape).lgamma() - 2 * (1 + 1 / shape).lgamma()


class Weibull(Law):
    """Fitted through the mean and variance."""

    name = "weibull"
    parameters = ("shape", "scale")
    bounded = True
    _shape_of = Inverse(_weibull_log_ratio, *_SHAPE_RANGE)

    def _log_pdf(self, x: Tensor, shape: Tensor, scale: Tensor) -> Tensor:
        return (shape / x).log() + shape * (x / scale).log() - (x / scale) ** shape

    def _cdf(self, x: Tensor, shape: Tensor, scale: Tensor) -> Tensor:
        return -(-((x / scale) ** shape)).expm1()

    def _draw(self, shape: Tensor, scale: Tensor) -> Tensor:
        return scale * (-_uniform(scale).log()) ** (1 / shape)

    def _fit(self, sums: Sums) -> Estimates:
        mean, variance = moments.mean_and_variance(sums, 1.0)
        shape, at_bound = self._shape_of((variance / mean**2).log1p())
        scale = mean * sums.scale / (1 + 1 / shape).lgamma().exp()
        return {"shape": shape, "scale": scale, "at_bound": at_bound}


class Loglogistic(Law):
    """ln A is logistic, with location mu and scale sigma; fitted through its mean and variance."""

    name = "loglogistic"
    parameters = ("mu", "sigma")
    signed = ("mu",)

    def _log_pdf(self, x: Tensor, mu: Tensor, sigma: Tensor) -> Tensor:
        z = ((x.log() - mu) / sigma).abs()  # the density is even in z, and this side cannot overflow
        return -z - 2 * (-z).exp().log1p() - (sigma * x).log()

    def _cdf(self, x: Tensor, mu: Tensor, sigma: Tensor) -> Tensor:
        return ((x.log() - mu) / sigma).sigmoid()

    def _draw(self, mu: Tensor, sigma: Tensor) -> Tensor:
        return (mu + sigma * _uniform(mu).logit()).exp()

    def _fit(self, sums: Sums) -> Estimates:
        mean, deviation = _log_mean_and_deviation(sums)
        return {"mu": mean, "sigma": deviation * math.sqrt(3) / math.pi}


class Gamma(Law):
    """Shape a and scale b."""

    name = "gamma"
    parameters = ("a", "b")

    def _log_pdf(self, x: Tensor, a: Tensor, b: Tensor) -> Tensor:
        return gamma(a, 1 / b).log_prob(x)

    def _cdf(self, x: Tensor, a: Tensor, b: Tensor) -> Tensor:
        return torch.special.gammainc(a, x / b)

    def _draw(self, a: Tensor, b: Tensor) -> Tensor:
        return gamma(a, 1 / b).sample()

    def _fit(self, sums: Sums) -> Estimates:
        mean, variance = moments.mean_and_variance(sums, 1.0)
        return {"a": mean**2 / variance, "b": variance / mean * sums.scale}


class GEV(Law):
    """Generalized extreme value. A positive k is the heavy-tailed side; SciPy's shape is -k."""

    name = "gev"
    parameters = ("k", "mu", "sigma")
    signed = ("k", "mu")
    positive_support = False
    bounded = True

    def _log_pdf(self, x: Tensor, k: Tensor, mu: Tensor, sigma: Tensor) -> Tensor:
        value = gev.to_gumbel(x, k, mu, sigma)
        return (-(1 + k) * value - (-value).exp() - sigma.log()).masked_fill_(value.isinf(), -torch.inf)

    def _cdf(self, x: Tensor, k: Tensor, mu: Tensor, sigma: Tensor) -> Tensor:
        value = gev.to_gumbel(x, k, mu, sigma)
        return torch.exp(-torch.exp(-value))

    def _draw(self, k: Tensor, mu: Tensor, sigma: Tensor) -> Tensor:
        value = -torch.log(-torch.log(_uniform(k)))
        return gev.from_gumbel(value, k, mu, sigma)

    def _fit_patches(self, patches: PatchSums) -> Estimates:
        return gev.maximum_likelihood(patches)


def _log_gamma_skewness(a: Tensor) -> Tensor:
    """The size of the skewness of ln A, which is negative. zeta(2, a) is the trigamma function."""
    return -a.polygamma(2) / torch.special.zeta(2, a) ** 1.5


class GeneralizedGamma(Law):
    """Shapes a and c, and scale b, from the moments of ln A. A positive skewness of ln A has no fit and is flagged."""

    name = "generalized_gamma"
    parameters = ("a", "b", "c")
    bounded = True
    _a_of = Inverse(_log_gamma_skewness, *_SHAPE_RANGE)

    def _log_pdf(self, x: Tensor, a: Tensor, b: Tensor, c: Tensor) -> Tensor:
        return (c / x).log() + a * c * (x / b).log() - (x / b) ** c - a.lgamma()

    def _cdf(self, x: Tensor, a: Tensor, b: Tensor, c: Tensor) -> Tensor:
        return torch.special.gammainc(a, (x / b) ** c)

    def _draw(self, a: Tensor, b: Tensor, c: Tensor) -> Tensor:
        return b * gamma(a, 1).sample() ** (1 / c)

    def _fit(self, sums: Sums) -> Estimates:
        skewness = moments.skewness(sums, 0.0)
        a, at_bound = self._a_of(skewness.abs())
        _, log_variance = moments.mean_and_variance(sums, 0.0)
        c = (torch.special.zeta(2, a) / log_variance).sqrt()
        b = _mean_amplitude(sums) * sums.scale * (a.lgamma() - (a + 1 / c).lgamma()).exp()
        return {"a": a, "b": b, "c": c, "at_bound": at_bound | (skewness > 0)}
