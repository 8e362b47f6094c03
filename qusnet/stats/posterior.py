"""The full-likelihood posterior of the HK parameters of a whole region.

The likelihood is that of the counts between about 30 order statistics, which keeps nearly all the information and has
no singularity. It is tempered by the effective number of samples, and explored by sequential Monte Carlo.
"""

import math
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional

from qusnet.arrays import Array, like, row_sort
from qusnet.errors import InputError
from qusnet.stats.correlation import effective_samples
from qusnet.stats.laws.scattering import k_log_survival
from qusnet.stats.patches import checked_patches
from qusnet.stats.special import offset_cdf

Range = tuple[float, float]

MIN_SAMPLES = 16
_BINS, _PARTICLES, _MOVES, _FINAL_MOVES = 32, 192, 4, 10
_MANY_SAMPLES = 10_000  # from here on, the likelihood needs a finer quadrature
_LOG_RADIUS = (-16.0, 4.5)


@cache
def _survival_table(device: torch.device) -> Tensor:
    """P(|D| > r) of the diffuse part, over log10 alpha in [-1, 2] and ln r."""
    radius = torch.linspace(*_LOG_RADIUS, 2048, dtype=torch.float64).exp()
    return (
        k_log_survival(radius, torch.logspace(-1, 2, 160, dtype=torch.float64)[:, None])
        .exp()
        .float()
        .to(device)[None, None]
    )


def _bins(ordered: Tensor, count: Tensor) -> tuple[Tensor, Tensor]:
    """Edges, crowded in the tails and never between equal samples; and each bin's share of the samples."""
    rank = (torch.arange(1, _BINS, device=ordered.device) * (math.pi / 2 / _BINS)).sin() ** 2 * count[:, None]
    below = torch.searchsorted(ordered, ordered.gather(1, (rank.long() - 1).clamp(min=0)), right=True)
    below = torch.minimum(below, torch.searchsorted(ordered, ordered.gather(1, count.long()[:, None] - 1)))
    edges = (ordered.gather(1, below - 1) + ordered.gather(1, below)) / 2
    return edges.float(), functional.pad(below / count[:, None], (1, 0)).diff(
        dim=1, append=torch.ones_like(count)[:, None]
    )


def _mean_log_likelihood(particles: Tensor, edges: Tensor, shares: Tensor, nodes: int) -> Tensor:
    """(regions, particles, 3) values of log10 alpha, k and ln rms -> (regions, particles)."""
    log10_alpha, k, log_rms = particles[..., None].unbind(2)

    def survival(square: Tensor) -> Tensor:
        places = square.new_empty(*square.shape, 2)
        places[..., 0] = (square.clamp(min=1e-20).log_() - sum(_LOG_RADIUS)) / (_LOG_RADIUS[1] - _LOG_RADIUS[0])
        places[..., 1] = ((log10_alpha - 0.5) / 1.5)[..., None]
        table = _survival_table(square.device).expand(len(square), -1, -1, -1)
        return functional.grid_sample(table, places.flatten(1, 2), padding_mode="border", align_corners=True).view(
            square.shape
        )

    cdf = offset_cdf(survival, edges[:, None] * (2 + k**2).sqrt() / log_rms.exp(), k, nodes, crowding=2)
    probability = functional.pad(cdf, (1, 0)).diff(dim=2, append=torch.ones_like(k))
    return (probability.clamp(min=1e-9).log().double() * shares[:, None]).sum(2)


def _next_weight(scores: Tensor, remaining: Tensor) -> Tensor:
    """The most further samples, up to `remaining`, that leave half the particles effective."""
    trials = remaining[:, None] * torch.logspace(-8, 0, 64, device=scores.device, dtype=scores.dtype)
    effective = 1 / (trials[..., None] * scores[:, None]).softmax(2).square().sum(2)
    return torch.where(effective >= _PARTICLES / 2, trials, trials[:, :1]).amax(1)


def _absolute(particles: Tensor, per_root_alpha: bool) -> Tensor:
    """Particles with k itself in the middle column, which may hold k / sqrt(alpha)."""
    log10_alpha, k, log_rms = particles.unbind(2)
    return torch.stack([log10_alpha, k * 10 ** (log10_alpha / 2), log_rms], 2) if per_root_alpha else particles


def _towards_eps(particles: Tensor, per_root_alpha: bool) -> Tensor:
    """What turns the last column from ln rms into ln eps."""
    square = _absolute(particles, per_root_alpha)[..., 1:2] ** 2 + 1e-6
    return functional.pad((square / (2 + square)).log() / 2, (2, 0))


def _explore(
    edges: Tensor, shares: Tensor, samples: Tensor, prior: tuple[Range, Range], per_root_alpha: bool
) -> Tensor:
    """(regions, draws, 3) posterior draws. All regions use the same random numbers, so none depends on its batch."""
    device, random = edges.device, torch.Generator().manual_seed(0)
    low, high = edges.new_tensor([*prior, (0, 0)]).T[:, None, None].repeat(1, len(edges), 1, 1)
    high[:, 0, 2] = (0.1 + 25 / samples.sqrt()).clamp(max=2)
    low[:, 0, 2] = -high[:, 0, 2]
    particles = torch.lerp(low, high, torch.quasirandom.SobolEngine(3, True, 0).draw(_PARTICLES).to(device))
    nodes = 14 if samples.max() < _MANY_SAMPLES else 36
    scores = _mean_log_likelihood(_absolute(particles, per_root_alpha), edges, shares, nodes)
    used = torch.zeros_like(samples)

    def move(rows: Tensor, by_eps: bool) -> None:
        """A Metropolis step along the difference of two other particles.

        The data fix either the rms or, at small alpha, eps.
        Steps alternate between coordinates that straighten each ridge.
        """
        first, second = (torch.randperm(_PARTICLES, generator=random).to(device) for _ in range(2))
        length, chance = torch.rand(2, _PARTICLES, generator=random).to(device)
        here = particles[rows]
        trial = here + _towards_eps(here, per_root_alpha) * by_eps
        trial = trial + (0.15 + 0.85 * length[:, None]) * (trial[:, first] - trial[:, second])
        trial -= _towards_eps(trial, per_root_alpha) * by_eps
        inside = ((trial >= low[rows]) & (trial <= high[rows])).all(2)
        score = _mean_log_likelihood(
            _absolute(trial.clamp(low[rows], high[rows]), per_root_alpha), edges[rows], shares[rows], nodes
        )
        accepted = inside & (chance.log() < (score - scores[rows]) * used[rows, None])
        particles[rows] = torch.where(accepted[..., None], trial, here)
        scores[rows] = torch.where(accepted, score, scores[rows])

    everyone = rows = torch.arange(len(edges), device=device)
    while len(rows):
        more = _next_weight(scores[rows], samples[rows] - used[rows])
        used[rows] += more
        places = ((torch.arange(_PARTICLES, device=device) + 0.5) / _PARTICLES).double().repeat(len(rows), 1)
        chosen = torch.searchsorted((more[:, None] * scores[rows]).softmax(1).cumsum(1), places).clamp(
            max=_PARTICLES - 1
        )
        particles[rows], scores[rows] = particles[rows[:, None], chosen], scores[rows[:, None], chosen]
        for step in range(_MOVES):
            move(rows, step % 2 == 1)
        rows = rows[used[rows] < samples[rows] * (1 - 1e-9)]
    random.manual_seed(1)
    draws = []
    for step in range(_FINAL_MOVES):
        move(everyone, step % 2 == 1)
        draws.append(particles.clone())
    return _absolute(torch.cat(draws[_MOVES:], 1), per_root_alpha)


def posterior_of(
    standardised: Tensor,
    effective: Tensor,
    log10_alpha: Range = (-1, 2),
    k: Range = (0, 3),
    k_per_root_alpha: bool = False,
) -> dict[str, Tensor]:
    """Medians and 90% intervals for (regions, n) samples of unit mean square, NaN where absent."""
    count = (~standardised.isnan()).sum(1).double()
    edges, shares = _bins(row_sort(standardised.nan_to_num(torch.inf)), count)
    quantiles = edges.new_empty(3, len(edges), 3)
    for tier in (effective < _MANY_SAMPLES, effective >= _MANY_SAMPLES):
        for rows in tier.nonzero()[:, 0].split(1024 if edges.is_cuda else 4) if tier.any() else ():
            draws = _explore(edges[rows], shares[rows], effective[rows].double(), (log10_alpha, k), k_per_root_alpha)
            quantiles[:, rows] = draws.quantile(edges.new_tensor([0.5, 0.05, 0.95]), 1)
    return {
        f"{name}{suffix}": quantiles[row, :, column].double()
        for column, name in enumerate(("hk_log10_alpha", "hk_k"))
        for row, suffix in enumerate(("", "_low", "_high"))
    }


def hk_posterior(
    regions: Array,
    mask: Array | None = None,
    log10_alpha: Range = (-1, 2),
    k: Range = (0, 3),
    k_per_root_alpha: bool = False,
) -> dict[str, Array]:
    """Posterior medians and 90% intervals of the HK parameters, from the full likelihood.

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
    if not (-1 <= log10_alpha[0] < log10_alpha[1] <= 2 and 0 <= k[0] <= k[1] <= 10):
        raise InputError("the prior needs rising limits, within [-1, 2] for log10_alpha and [0, 10] for k")
    sums, shape = checked_patches(regions, mask)
    if sums.count.min() < MIN_SAMPLES:
        raise InputError(f"a posterior needs at least {MIN_SAMPLES} samples in each region")
    effective = torch.stack([effective_samples(region.view(shape)) for region in sums.standardised])
    results = {
        **posterior_of(sums.standardised, effective, log10_alpha, k, k_per_root_alpha),
        "effective_samples": effective,
    }
    return {name: like(regions, values) for name, values in results.items()}
