"""The generalized extreme value law's relation to the Gumbel law, and its maximum likelihood."""

import math

import torch
from torch import Tensor

from qusnet.stats import moments
from qusnet.stats.condense import condensed
from qusnet.stats.newton import Objective, maximise
from qusnet.stats.sums import Estimates, PatchSums

_LEAST_K = 1e-30  # stands in for k = 0, the Gumbel law itself, at which the formulas divide by zero

# The search is over k, mu and ln sigma, for samples of zero mean and unit variance.
_LOW = (-1.0, -20.0, -20.0)  # below k = -1 the likelihood has no maximum
_HIGH = (3.0, 20.0, 5.0)
_GUMBEL_SIGMA = math.sqrt(6) / math.pi
_EULER = 0.5772
_START = (0, -_EULER * _GUMBEL_SIGMA, math.log(_GUMBEL_SIGMA))  # the Gumbel law of that mean and variance
_ITERATIONS = 60
_MANY_SAMPLES = 4096  # above this, condensed samples take the search most of the way
_TERMS_AT_ONCE = 1 << 17


def _away_from_zero(k: Tensor) -> Tensor:
    return torch.where(k.abs() < _LEAST_K, _LEAST_K, k)


def to_gumbel(x: Tensor, k: Tensor, mu: Tensor, sigma: Tensor) -> Tensor:
    """ln(1 + k (x - mu) / sigma) / k: the standard Gumbel value with the same cdf; infinite outside the support."""
    k = _away_from_zero(k)
    return (x - mu).mul_(k / sigma).clamp_(min=-1).log1p_().div_(k)


def from_gumbel(value: Tensor, k: Tensor, mu: Tensor, sigma: Tensor) -> Tensor:
    k = _away_from_zero(k)
    return mu + sigma * (k * value).expm1() / k


def _objective(samples: Tensor, weights: Tensor) -> Objective:
    """The mean of ln pdf = -(1 + k) g - exp(-g) - ln sigma, g being `to_gumbel`, for (groups, n) weighted samples."""

    def objective(groups: Tensor, trials: Tensor) -> Tensor:
        terms_per_group = samples.shape[1] * trials.shape[1]
        at_once = max(_TERMS_AT_ONCE // terms_per_group, 1)
        means = []
        for batch, points in zip(groups.split(at_once), trials.split(at_once), strict=True):
            k, mu, log_sigma = points[..., None].unbind(2)  # each (batch, trials, 1)
            gumbel = to_gumbel(samples[batch, None], k, mu, log_sigma.exp())  # (batch, trials, n)
            weight = weights[batch, :, None]
            mean_gumbel = gumbel @ weight
            mean_decay = gumbel.neg_().exp_() @ weight
            means.append(-(1 + k) * mean_gumbel - mean_decay - log_sigma)
        return torch.cat(means)[..., 0]

    return objective


def maximum_likelihood(patches: PatchSums) -> Estimates:
    """(groups,) values of `k`, `mu`, `sigma` and `at_bound`."""
    mean, variance = moments.mean_and_variance(patches, 1.0)
    mean = mean * patches.scale
    deviation = variance.sqrt() * patches.scale

    def standard(amplitudes: Tensor) -> Tensor:
        return (amplitudes - mean[:, None]) / deviation[:, None]

    samples = standard(patches.rows)
    exact = _objective(samples.nan_to_num(), weights=~samples.isnan() / patches.count[:, None])
    low, high = samples.new_tensor([_LOW, _HIGH])
    start = samples.new_tensor(_START) + 0 * deviation[:, None]  # NaN for a constant group, which is then skipped

    if samples.shape[1] > _MANY_SAMPLES:
        amplitudes, weights = condensed(patches.standardised.float())
        nodes = standard(amplitudes * patches.rms[:, None]) * (weights != 0)  # padding could lie outside the support
        near = maximise(_objective(nodes, weights), start, low, high, _ITERATIONS)
        every_group = torch.arange(len(near), device=near.device)
        supports_all = exact(every_group, near[:, None]).isfinite()
        start = torch.where(supports_all, near, start)

    points = maximise(exact, start, low, high, _ITERATIONS)
    k, mu, log_sigma = points.unbind(1)
    return {
        "k": k,
        "mu": mean + mu * deviation,
        "sigma": log_sigma.exp() * deviation,
        "at_bound": ((points <= low) | (points >= high)).any(1),
    }
