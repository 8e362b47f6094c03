"""The full-likelihood posterior of the HK parameters of a whole region.

The likelihood is that of `hk_likelihood`. It is tempered by the effective number of samples, and explored by
`hk_particles`.
"""

import torch
from torch import Tensor

from qusnet.arrays import Array, like
from qusnet.errors import InputError
from qusnet.quantities import ALPHA, HIGH, LOW
from qusnet.stats.batching import AtOnce
from qusnet.stats.correlation import effective_samples
from qusnet.stats.hk_likelihood import binned
from qusnet.stats.hk_particles import LOG10_ALPHA, K, Prior, posterior_draws
from qusnet.stats.hk_theory import LOG10_ALPHA_RANGE
from qusnet.stats.interpolation import Range
from qusnet.stats.patches import checked_patches
from qusnet.stats.sums import Estimates

MIN_SAMPLES = 16
_GREATEST_K = 10  # that a prior may reach
_MANY_SAMPLES = 10_000  # from here on, the likelihood needs a finer quadrature
_COARSE_NODES, _FINE_NODES = 14, 36
_REGIONS = AtOnce(4, times_on_gpu=256)
_COLUMNS = {ALPHA: LOG10_ALPHA, "hk_k": K}
_QUANTILES = {"": 0.5, LOW: 0.05, HIGH: 0.95}  # by the ending of their names


def draws_of(standardised: Tensor, effective: Tensor, prior: Prior) -> Tensor:
    """(regions, draws, 3) particles, for (regions, n) samples of unit mean square, NaN where absent.

    `effective` is each region's `effective_samples`.
    """
    bins = binned(standardised)
    by_region: dict[int, Tensor] = {}
    tiers = {_COARSE_NODES: effective < _MANY_SAMPLES, _FINE_NODES: effective >= _MANY_SAMPLES}
    for nodes, in_tier in tiers.items():
        if not in_tier.any():
            continue
        for regions in in_tier.nonzero()[:, 0].split(_REGIONS.items(standardised.device)):
            draws = posterior_draws(bins.of(regions), effective[regions].double(), prior, nodes)
            by_region.update(zip(regions.tolist(), draws, strict=True))
    return torch.stack([by_region[region] for region in range(len(standardised))])


def _quantiles(draws: Tensor) -> Estimates:
    """(regions,) medians and 90% intervals."""
    quantiles = draws.quantile(draws.new_tensor(list(_QUANTILES.values())), dim=1)
    estimates = {}
    for name, column in _COLUMNS.items():
        for ending, values in zip(_QUANTILES, quantiles, strict=True):
            estimates[name + ending] = values[:, column].double()
    return estimates


def _check_prior(log10_alpha: Range, k: Range) -> None:
    least, greatest = LOG10_ALPHA_RANGE
    alpha_fits = least <= log10_alpha[0] < log10_alpha[1] <= greatest
    k_fits = 0 <= k[0] <= k[1] <= _GREATEST_K
    if not (alpha_fits and k_fits):
        raise InputError(
            f"the prior needs rising limits, within [{least:g}, {greatest:g}] for log10_alpha "
            f"and [0, {_GREATEST_K}] for k"
        )


def hk_posterior(
    regions: Array,
    mask: Array | None = None,
    log10_alpha: Range = (-1, 2),
    k: Range = (0, 3),
    k_per_root_alpha: bool = False,
) -> dict[str, Array]:
    """Posterior medians and 90% intervals of the HK parameters, from the full likelihood.

    The samples are taken as they are. For a region of a scan use `measure`, which corrects them first.

    Args:
        regions: (n,) envelope samples, or (regions, ...) with each region's samples in their spatial layout, from which
            their correlation is measured.
        mask: True for the samples to use; it broadcasts against `regions`.
        log10_alpha: Limits of the uniform prior, within -1 and 2.
        k: Limits of the uniform prior on eps / sigma.
        k_per_root_alpha: Put that prior on eps / (sigma sqrt(alpha)), which some papers call k.
            Results stay eps / sigma.

    Returns:
        (regions,) values of `hk_log10_alpha` and `hk_k`, each also with `_low` and `_high`, and `effective_samples`.
    """
    _check_prior(log10_alpha, k)
    sums, shape = checked_patches(regions, mask)
    if sums.count.min() < MIN_SAMPLES:
        raise InputError(f"a posterior needs at least {MIN_SAMPLES} samples in each region")
    effective = torch.stack([effective_samples(region.view(shape)) for region in sums.standardised])
    results = _quantiles(draws_of(sums.standardised, effective, Prior(log10_alpha, k, k_per_root_alpha)))
    results["effective_samples"] = effective
    return {name: like(regions, values) for name, values in results.items()}
