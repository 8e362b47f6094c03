"""The HK likelihood of the counts between about 30 order statistics of a region.

It keeps nearly all the information of the samples and, unlike their density, has no singularity.
"""

import math
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from qusnet.arrays import row_sort
from qusnet.stats.hk_theory import LOG10_ALPHA_RANGE
from qusnet.stats.interpolation import Table2D
from qusnet.stats.laws.scattering import k_log_survival
from qusnet.stats.special import offset_cdf

_BINS = 32
_LOG_RADIUS = (-16.0, 4.5)  # the span of the table of the diffuse part, for sigma = 1
_TABLE_ALPHAS, _TABLE_RADII = 160, 2048
_LEAST_SQUARE = 1e-20  # below the table's span; it keeps the logarithm of a zero finite
_LEAST_PROBABILITY = 1e-9  # a difference of single-precision cdfs can come out as zero or less


class Bins(NamedTuple):
    edges: Tensor
    """(regions, bins - 1) float32 amplitudes. The outer bins are open."""
    shares: Tensor
    """(regions, bins) float64 shares of the samples."""

    def of(self, regions: Tensor | slice) -> "Bins":
        return Bins(self.edges[regions], self.shares[regions])


def binned(samples: Tensor) -> Bins:
    """Bins for (regions, n) samples, NaN where absent: crowded in the tails, and never parting equal samples."""
    count = (~samples.isnan()).sum(1, keepdim=True).double()
    ordered = row_sort(samples.nan_to_num(torch.inf))
    angles = torch.arange(1, _BINS, device=ordered.device) * (math.pi / 2 / _BINS)
    wanted_below = (angles.sin() ** 2 * count).long()  # (regions, edges) numbers of samples

    # An edge moves up past any samples that equal the last one below it, but stays below the greatest.
    last_below = ordered.gather(1, (wanted_below - 1).clamp(min=0))
    greatest = ordered.gather(1, count.long() - 1)
    below = torch.minimum(torch.searchsorted(ordered, last_below, right=True), torch.searchsorted(ordered, greatest))

    edges = (ordered.gather(1, below - 1) + ordered.gather(1, below)) / 2
    return Bins(edges.float(), _within_bins(below / count))


def _within_bins(cdf: Tensor) -> Tensor:
    """(..., bins - 1) probabilities below each edge -> (..., bins) probabilities."""
    return functional.pad(cdf, (1, 0)).diff(append=torch.ones_like(cdf[..., :1]))


@cache
def _survival_table(device: torch.device) -> Table2D:
    """P(|D|^2 > s) of the diffuse part D, by log10 alpha and ln s."""
    low, high = _LOG_RADIUS
    radius = torch.linspace(low, high, _TABLE_RADII, dtype=torch.float64).exp()
    alpha = torch.logspace(*LOG10_ALPHA_RANGE, _TABLE_ALPHAS, dtype=torch.float64)
    survival = k_log_survival(radius, alpha[:, None]).exp()
    return Table2D(survival.float().to(device), rows=LOG10_ALPHA_RANGE, columns=(2 * low, 2 * high))


def mean_log_likelihood(points: Tensor, bins: Bins, nodes: int) -> Tensor:
    """(regions, points, 3) values of log10 alpha, k and ln rms -> (regions, points) log-likelihoods per sample.

    `nodes` is the size of the quadrature behind each value of the cdf.
    """
    log10_alpha, k, log_rms = points[..., None].unbind(2)  # each (regions, points, 1)
    table = _survival_table(points.device)

    def survival(square: Tensor) -> Tensor:
        return table.at(log10_alpha[..., None], square.clamp(min=_LEAST_SQUARE).log_())

    edges_over_sigma = bins.edges[:, None] * (2 + k**2).sqrt() / log_rms.exp()  # since rms^2 = sigma^2 (2 + k^2)
    cdf = offset_cdf(survival, edges_over_sigma, k, nodes, crowding=2)  # (regions, points, edges)
    log_probability = _within_bins(cdf).clamp(min=_LEAST_PROBABILITY).log().double()
    return (log_probability * bins.shares[:, None]).sum(2)
