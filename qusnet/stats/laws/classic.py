"""The nine laws of the lymph-node study, with its estimators, and maximum-likelihood Rayleigh and Nakagami."""

import math
from functools import partial

import torch
from torch import Tensor, distributions

from qusnet.stats import moments
from qusnet.stats.laws.base import Law
from qusnet.stats.likelihood import condensed
from qusnet.stats.newton import Objective, maximise
from qusnet.stats.special import Inverse
from qusnet.stats.sums import Estimates, PatchSums, Sums

gamma = partial(distributions.Gamma, validate_args=False)
_normal = partial(distributions.Normal, validate_args=False)


def _uniform(model: Tensor) -> Tensor:
    return torch.rand(model.shape, dtype=model.dtype, device=model.device).clamp_(min=2.0**-54)


def _log_mean_and_deviation(sums: Sums) -> tuple[Tensor, Tensor]:
    mean, variance = moments.mean_and_variance(sums, 0.0)
    return mean + sums.scale.log(), variance.sqrt()


class Rayleigh(Law):
    """Fitted through the mean amplitude."""

    name, parameters = "rayleigh", ("sigma",)

    def _log_pdf(self, x: Tensor, sigma: Tensor) -> Tensor:
        return (x / sigma**2).log() - (x / sigma) ** 2 / 2

    def _cdf(self, x: Tensor, sigma: Tensor) -> Tensor:
        return -(-((x / sigma) ** 2) / 2).expm1()

    def _draw(self, sigma: Tensor) -> Tensor:
        return sigma * (-2 * _uniform(sigma).log()).sqrt()

    def _fit(self, sums: Sums) -> Estimates:
        return {"sigma": math.sqrt(2 / math.pi) * sums.powers(1.0)[0] * sums.scale}


class RayleighMLE(Rayleigh):
    name = "rayleigh_mle"

    def _fit(self, sums: Sums) -> Estimates:
        return {"sigma": (moments.nakagami_omega(sums) / 2).sqrt()}


class Normal(Law):
    name, parameters, signed, positive_support = "normal", ("mu", "sigma"), ("mu",), False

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
    name, positive_support = "lognormal", True

    def _log_pdf(self, x: Tensor, mu: Tensor, sigma: Tensor) -> Tensor:
        return super()._log_pdf(x.log(), mu, sigma) - x.log()

    def _cdf(self, x: Tensor, mu: Tensor, sigma: Tensor) -> Tensor:
        return super()._cdf(x.log(), mu, sigma)

    def _draw(self, mu: Tensor, sigma: Tensor) -> Tensor:
        return super()._draw(mu, sigma).exp()

    def _fit(self, sums: Sums) -> Estimates:
        return dict(zip(self.parameters, _log_mean_and_deviation(sums), strict=True))


class Nakagami(Law):
    """Fitted by Greenwood and Durand's formula, which is within 0.02% of the maximum likelihood."""

    name, parameters = "nakagami", ("m", "omega")

    def _log_pdf(self, x: Tensor, m: Tensor, omega: Tensor) -> Tensor:
        return gamma(m, m).log_prob(x**2 / omega) + (2 * x / omega).log()

    def _cdf(self, x: Tensor, m: Tensor, omega: Tensor) -> Tensor:
        return torch.special.gammainc(m, m * x**2 / omega)

    def _draw(self, m: Tensor, omega: Tensor) -> Tensor:
        return (gamma(m, m).sample() * omega).sqrt()

    def _fit(self, sums: Sums) -> Estimates:
        y = -moments.u_statistic(sums)
        return {
            "m": torch.where(y < 17, moments.greenwood_durand(y), moments.nakagami_m(sums)),
            "omega": moments.nakagami_omega(sums),
        }


class NakagamiMLE(Nakagami):
    name = "nakagami_mle"

    def _fit(self, sums: Sums) -> Estimates:
        return {"m": moments.nakagami_m(sums), "omega": moments.nakagami_omega(sums)}


class Weibull(Law):
    name, parameters, bounded = "weibull", ("shape", "scale"), True
    _shape_of = Inverse(lambda shape: (1 + 2 / shape).lgamma() - 2 * (1 + 1 / shape).lgamma(), 0.1, 50)

    def _log_pdf(self, x: Tensor, shape: Tensor, scale: Tensor) -> Tensor:
        return (shape / x).log() + shape * (x / scale).log() - (x / scale) ** shape

    def _cdf(self, x: Tensor, shape: Tensor, scale: Tensor) -> Tensor:
        return -(-((x / scale) ** shape)).expm1()

    def _draw(self, shape: Tensor, scale: Tensor) -> Tensor:
        return scale * (-_uniform(scale).log()) ** (1 / shape)

    def _fit(self, sums: Sums) -> Estimates:
        mean, variance = moments.mean_and_variance(sums, 1.0)
        shape, at_bound = self._shape_of((variance / mean**2).log1p())
        return {"shape": shape, "scale": mean * sums.scale / (1 + 1 / shape).lgamma().exp(), "at_bound": at_bound}


class Loglogistic(Law):
    name, parameters, signed = "loglogistic", ("mu", "sigma"), ("mu",)

    def _log_pdf(self, x: Tensor, mu: Tensor, sigma: Tensor) -> Tensor:
        z = ((x.log() - mu) / sigma).abs()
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

    name, parameters = "gamma", ("a", "b")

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

    name, parameters, signed = "gev", ("k", "mu", "sigma"), ("k", "mu")
    positive_support, bounded = False, True
    _limits = ((-1.0, -20.0, -20.0), (3.0, 20.0, 5.0))  # k; mu and ln sigma in standard deviations

    @staticmethod
    def _away_from_zero(k: Tensor) -> Tensor:
        return torch.where(k.abs() < 1e-30, 1e-30, k)

    def _gumbel(self, x: Tensor, k: Tensor, mu: Tensor, sigma: Tensor) -> Tensor:
        """The standard Gumbel value with the same cdf; infinite outside the support."""
        k = self._away_from_zero(k)
        return (x - mu).mul_(k / sigma).clamp_(min=-1).log1p_().div_(k)

    def _log_pdf(self, x: Tensor, k: Tensor, mu: Tensor, sigma: Tensor) -> Tensor:
        value = self._gumbel(x, k, mu, sigma)
        return (-(1 + k) * value - (-value).exp() - sigma.log()).masked_fill_(value.isinf(), -torch.inf)

    def _cdf(self, x: Tensor, k: Tensor, mu: Tensor, sigma: Tensor) -> Tensor:
        return (-(-self._gumbel(x, k, mu, sigma)).exp()).exp()

    def _draw(self, k: Tensor, mu: Tensor, sigma: Tensor) -> Tensor:
        k = self._away_from_zero(k)
        return mu + sigma * (-k * (-_uniform(k).log()).log()).expm1() / k

    def _fit(self, sums: Sums) -> Estimates:
        return sums.each(self._fit_patches)

    def _objective(self, samples: Tensor, weights: Tensor) -> Objective:
        def objective(rows: Tensor, trials: Tensor) -> Tensor:
            values, at_once = [], max((1 << 17) // samples.shape[1] // trials.shape[1], 1)
            for part, points in zip(rows.split(at_once), trials.split(at_once), strict=True):
                k, mu, log_sigma = points[..., None].unbind(2)
                value = self._gumbel(samples[part, None], k, mu, log_sigma.exp())
                weight = weights[part, :, None]
                values.append(-(1 + k) * (value @ weight) - value.neg_().exp_() @ weight - log_sigma)
            return torch.cat(values)[..., 0]

        return objective

    def _fit_patches(self, patches: PatchSums) -> Estimates:
        mean, variance = moments.mean_and_variance(patches, 1.0)
        mean = (mean * patches.scale)[:, None]
        deviation = (variance.sqrt() * patches.scale)[:, None]
        samples = (patches.rows - mean) / deviation
        exact = self._objective(samples.nan_to_num(), ~samples.isnan() / patches.count[:, None])
        sigma = math.sqrt(6) / math.pi  # the Gumbel law of unit variance
        start = samples.new_tensor([0, -0.5772 * sigma, math.log(sigma)]) + 0 * deviation
        low, high = samples.new_tensor(self._limits)

        if samples.shape[1] > 4096:  # condensed samples take the search most of the way
            nodes, weights = condensed(patches.standardised.float())
            rough = self._objective(((nodes * patches.rms[:, None] - mean) / deviation) * (weights != 0), weights)
            near = maximise(rough, start, low, high, 60)
            start = torch.where(
                exact(torch.arange(len(near), device=near.device), near[:, None]).isfinite(), near, start
            )
        points = maximise(exact, start, low, high, 60)
        return {
            "k": points[:, 0],
            "mu": mean[:, 0] + points[:, 1] * deviation[:, 0],
            "sigma": points[:, 2].exp() * deviation[:, 0],
            "at_bound": ((points <= low) | (points >= high)).any(1),
        }


class GeneralizedGamma(Law):
    """Shapes a and c, and scale b, from the moments of ln A. A positive skewness of ln A has no fit and is flagged."""

    name, parameters, bounded = "generalized_gamma", ("a", "b", "c"), True
    _a_of = Inverse(lambda a: -a.polygamma(2) / torch.special.zeta(2, a) ** 1.5, 0.1, 50)

    def _log_pdf(self, x: Tensor, a: Tensor, b: Tensor, c: Tensor) -> Tensor:
        return (c / x).log() + a * c * (x / b).log() - (x / b) ** c - a.lgamma()

    def _cdf(self, x: Tensor, a: Tensor, b: Tensor, c: Tensor) -> Tensor:
        return torch.special.gammainc(a, (x / b) ** c)

    def _draw(self, a: Tensor, b: Tensor, c: Tensor) -> Tensor:
        return b * gamma(a, 1).sample() ** (1 / c)

    def _fit(self, sums: Sums) -> Estimates:
        skewness = moments.skewness(sums, 0.0)
        a, at_bound = self._a_of(skewness.abs())
        c = (torch.special.zeta(2, a) / moments.mean_and_variance(sums, 0.0)[1]).sqrt()
        b = sums.powers(1.0)[0] * sums.scale * (a.lgamma() - (a + 1 / c).lgamma()).exp()
        return {"a": a, "b": b, "c": c, "at_bound": at_bound | (skewness > 0)}
