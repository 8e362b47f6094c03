"""Laws that come from models of scattering: Rician, K, homodyned K and Nakagami-generalised inverse Gaussian."""

import math

import torch
from torch import Tensor

from qusnet.stats import xu
from qusnet.stats.hk_theory import ALPHA_RANGE
from qusnet.stats.laws.base import Law
from qusnet.stats.laws.classic import gamma
from qusnet.stats.likelihood import Search
from qusnet.stats.special import circle, log_bessel_k, offset_cdf
from qusnet.stats.sums import Estimates, PatchSums, Sums


def _logs(low: float, high: float) -> tuple[float, float]:
    return math.log(low), math.log(high)


def _phasor_length(eps: Tensor | float, sigma: Tensor) -> Tensor:
    first, second = torch.randn(2, *sigma.shape, dtype=sigma.dtype, device=sigma.device)
    return torch.hypot(eps + sigma * first, sigma * second)


def rician_log_pdf(x: Tensor, eps: Tensor, sigma: Tensor) -> Tensor:
    return (x / sigma**2 * torch.special.i0e(x * eps / sigma**2)).log() - ((x - eps) / sigma) ** 2 / 2


def _rician_of(points: Tensor) -> tuple[Tensor, Tensor]:
    """eps and sigma from asinh(k). The maximum always has the samples' mean square, here 1."""
    k = points[..., 0].sinh()
    sigma = (2 + k**2).rsqrt()
    return k * sigma, sigma


class Rician(Law):
    name, parameters, may_vanish, bounded = "rician", ("eps", "sigma"), ("eps",), True
    _log_pdf = staticmethod(rician_log_pdf)
    _search = Search(lambda x, points: rician_log_pdf(x, *_rician_of(points)), [(0, math.asinh(200))], [400])

    def _cdf(self, x: Tensor, eps: Tensor, sigma: Tensor) -> Tensor:
        return offset_cdf(lambda square: (-square / 2).exp(), x / sigma, eps / sigma)

    def _draw(self, eps: Tensor, sigma: Tensor) -> Tensor:
        return _phasor_length(eps, sigma)

    def _fit(self, sums: Sums) -> Estimates:
        return sums.each(self._fit_patches)

    def _fit_patches(self, patches: PatchSums) -> Estimates:
        points, at_bound = self._search(patches)
        # The likelihood is flat to fourth order at eps = 0, so the search only approaches it.
        rayleigh = points < 0.05
        eps, sigma = _rician_of(points.masked_fill(rayleigh, 0))
        return {"eps": eps * patches.rms, "sigma": sigma * patches.rms, "at_bound": (at_bound | rayleigh)[:, 0]}


def k_log_pdf(x: Tensor, alpha: Tensor, sigma: Tensor) -> Tensor:
    rate = (2 * alpha).sqrt() / sigma
    return (2 * rate).log() + alpha * (rate * x / 2).log() + log_bessel_k(alpha - 1, rate * x) - alpha.lgamma()


def k_log_survival(x: Tensor, alpha: Tensor) -> Tensor:
    """ln P(A > x) for sigma = 1."""
    scaled = ((2 * alpha).sqrt() * x).clamp(min=1e-100)
    return (
        (math.log(2) + alpha * (scaled / 2).log() + log_bessel_k(alpha, scaled) - alpha.lgamma())
        .clamp(max=0)
        .masked_fill(x == 0, 0)
    )


class K(Law):
    """HK without a coherent part; the mean intensity is 2 sigma^2."""

    name, parameters, bounded = "k", ("alpha", "sigma"), True
    _log_pdf = staticmethod(k_log_pdf)
    _search = Search(
        lambda x, points: k_log_pdf(x, *points.exp().unbind(-1)), [_logs(*ALPHA_RANGE), (-1.35, 1.15)], [48, 63]
    )

    def _cdf(self, x: Tensor, alpha: Tensor, sigma: Tensor) -> Tensor:
        return -k_log_survival(x / sigma, alpha).expm1()

    def _draw(self, alpha: Tensor, sigma: Tensor) -> Tensor:
        return _phasor_length(0, sigma * gamma(alpha, alpha).sample().sqrt())

    def _fit(self, sums: Sums) -> Estimates:
        return sums.each(self._fit_patches)

    def _fit_patches(self, patches: PatchSums) -> Estimates:
        points, at_bound = self._search(patches)
        return {"alpha": points[:, 0].exp(), "sigma": points[:, 1].exp() * patches.rms, "at_bound": at_bound.any(1)}


class HK(Law):
    """Homodyned K, with k = eps / sigma, fitted by the XU estimator. The pdf is infinite at eps if alpha <= 1/2."""

    name, parameters, may_vanish, bounded = "hk", ("alpha", "k", "sigma"), ("k",), True

    def _log_pdf(self, x: Tensor, alpha: Tensor, k: Tensor, sigma: Tensor) -> Tensor:
        # The diffuse phasor's density in the plane, averaged around the circle of radius x.
        squares, weights = circle(x / sigma, k, 96, 4)
        radius = squares.sqrt()
        planar = k_log_pdf(radius, alpha[..., None], torch.ones_like(radius[..., :1])) - radius.log()
        return (planar + weights.log()).logsumexp(-1) + (x / sigma**2).log()

    def _cdf(self, x: Tensor, alpha: Tensor, k: Tensor, sigma: Tensor) -> Tensor:
        return offset_cdf(lambda square: k_log_survival(square.sqrt(), alpha[..., None]).exp(), x / sigma, k, 48)

    def _draw(self, alpha: Tensor, k: Tensor, sigma: Tensor) -> Tensor:
        return sigma * _phasor_length(k, gamma(alpha, alpha).sample().sqrt())

    def _fit(self, sums: Sums) -> Estimates:
        return {
            "alpha": 10 ** xu.log10_alpha(sums),
            "k": xu.k(sums),
            "sigma": xu.sigma(sums),
            "at_bound": xu.at_bound(sums),
        }


def nig_log_pdf(x: Tensor, m: Tensor, omega: Tensor, theta: Tensor, lam: Tensor) -> Tensor:
    q = lam + 2 * m * x**2 / omega
    constant = (
        math.log(2) + m * (m / omega).log() - theta / 2 * lam.log() - log_bessel_k(theta, lam.sqrt()) - m.lgamma()
    )
    return constant + (2 * m - 1) * x.log() + (theta - m) / 2 * q.log() + log_bessel_k(theta - m, q.sqrt())


def _nig_of(points: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The parameters from the logarithms of m, the mean intensity, theta and lam; omega would form a long ridge."""
    m, power, theta, lam = points.exp().unbind(-1)
    return (
        m,
        power / lam.sqrt() * (log_bessel_k(theta, lam.sqrt()) - log_bessel_k(theta + 1, lam.sqrt())).exp(),
        theta,
        lam,
    )


class NIG(Law):
    """Nakagami with power omega W, where W has density proportional to w^(theta - 1) exp(-(w + lam / w) / 2).

    The parameters are barely identifiable: very different ones fit a sample equally well.
    """

    name, parameters, bounded = "nig", ("m", "omega", "theta", "lam"), True
    _limits = (_logs(0.1, 20), (-2.0, 2.0), _logs(0.1, 100), _logs(1e-6, 1e4))
    _search = Search(
        lambda x, points: nig_log_pdf(x, *_nig_of(points)),
        _limits,
        steps=1 << 14,
        map_iterations=1,
        table_limits=(_limits[0], (0, 0), _limits[2], _logs(1e-4, 1e4)),
    )
    _log_pdf = staticmethod(nig_log_pdf)

    @staticmethod
    def _log_w(theta: Tensor, lam: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """Even steps of ln W across its law, on a new last axis, and their probabilities."""
        curvature = (theta**2 + lam).sqrt()
        peak, reach = (theta + curvature).log(), 30 / curvature
        low = peak - torch.minimum(reach + (2 * reach).sqrt(), (1 + 30 * (curvature + theta) / lam).acosh())
        steps = torch.linspace(0, 1, count, dtype=theta.dtype, device=theta.device)
        log_w = torch.lerp(low[..., None], (peak + (1 + reach).acosh())[..., None], steps)
        return log_w, (theta[..., None] * log_w - (log_w.exp() + lam[..., None] / log_w.exp()) / 2).softmax(-1)

    def _cdf(self, x: Tensor, m: Tensor, omega: Tensor, theta: Tensor, lam: Tensor) -> Tensor:
        log_w, weights = self._log_w(theta, lam, 128)
        return (torch.special.gammainc(m[..., None], (m * x**2 / omega)[..., None] / log_w.exp()) * weights).sum(-1)

    def _draw(self, m: Tensor, omega: Tensor, theta: Tensor, lam: Tensor) -> Tensor:
        # Rejection sampling of ln W, whose density is log-concave, from a uniform law over its span.
        shape, theta, lam = m.shape, theta.flatten(), lam.flatten()
        low, high = self._log_w(theta, lam, 2)[0].unbind(1)
        mode = theta + (theta**2 + lam).sqrt()
        w, pending = torch.full_like(low, torch.nan), mode.isfinite().nonzero()[:, 0]
        while len(pending):
            trial = torch.lerp(low[pending], high[pending], torch.rand_like(low[pending])).exp()
            peak = mode[pending]
            drop = theta[pending] * (trial / peak).log() - (trial - peak + lam[pending] * (1 / trial - 1 / peak)) / 2
            w[pending] = trial
            pending = pending[torch.rand_like(trial).log() > drop]
        return (gamma(m, m).sample() * omega * w.view(shape)).sqrt()

    def _fit(self, sums: Sums) -> Estimates:
        return sums.each(self._fit_patches)

    def _fit_patches(self, patches: PatchSums) -> Estimates:
        points, at_bound = self._search(patches)
        m, omega, theta, lam = _nig_of(points)
        return {"m": m, "omega": omega * patches.rms**2, "theta": theta, "lam": lam, "at_bound": at_bound.any(1)}
