"""Drawing from the HK posterior by sequential Monte Carlo.

Particles start spread over the prior. The likelihood is brought in a few samples' worth at a time, until it has the
weight of the region's effective samples. After each addition the particles are resampled, then moved apart again.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from qusnet.stats.hk_likelihood import Bins, mean_log_likelihood
from qusnet.stats.interpolation import Range
from qusnet.stats.intervals import Estimate

_PARTICLES = 192
_MOVES = 4  # after each resampling, and again before any draw is kept
_KEPT_MOVES = 6  # each gives one draw of every particle
_TRIAL_DECADES, _TRIALS = 8, 64  # the additions that are tried, as fractions of the samples that remain
_ALL_USED = 1 - 1e-9  # allows for rounding in the sum of the additions
_SHORTEST_STEP, _STEP_SPREAD = 0.15, 0.85  # a step is from 0.15 to 1 times the difference of two particles
_LEAST_K_SQUARED = 1e-6  # keeps ln eps finite at k = 0

# The prior on ln rms is uniform about the samples' own, which is 0, and wider for fewer samples.
_RMS_MARGIN, _RMS_MARGIN_OF_ONE_SAMPLE, _WIDEST_RMS_MARGIN = 0.1, 25, 2

# An opinion is a Student's t, whose heavy tails let enough samples overrule it.
_OPINION_FREEDOM, _OPINION_95_PERCENT = 4, 2.132

LOG10_ALPHA, K, LOG_RMS = range(3)
"""The columns of a particle."""


@dataclass(frozen=True)
class Prior:
    """Uniform within limits.

    Attributes:
        k: Its part below 0 is the chance that there is no coherent part at all.
        k_per_root_alpha: The limits of `k`, and a particle's column, are of k / sqrt(alpha).
        opinion: log10 alpha and its 90% interval from another source, which then weighs on that parameter.
    """

    log10_alpha: Range
    k: Range
    k_per_root_alpha: bool = False
    opinion: Estimate | None = None

    def log_weight(self, particles: Tensor) -> Tensor:
        """(regions, particles), but for a constant."""
        log10_alpha = particles[..., LOG10_ALPHA]
        if self.opinion is None:
            return torch.zeros_like(log10_alpha)
        centre, low, high = self.opinion
        margin = torch.where(log10_alpha < centre, centre - low, high - centre)
        score = (log10_alpha - centre) / margin * _OPINION_95_PERCENT
        return -(_OPINION_FREEDOM + 1) / 2 * (score.square() / _OPINION_FREEDOM).log1p()

    def bounds(self, samples: Tensor) -> tuple[Tensor, Tensor]:
        """The least and greatest (regions, 1, 3) particles, given (regions,) effective samples."""
        limits = torch.tensor([self.log10_alpha, self.k, (0, 0)], dtype=torch.float32, device=samples.device)
        low, high = (limit.repeat(len(samples), 1, 1) for limit in limits.T)
        margin = (_RMS_MARGIN + _RMS_MARGIN_OF_ONE_SAMPLE / samples.sqrt()).clamp(max=_WIDEST_RMS_MARGIN)
        low[:, 0, LOG_RMS] = -margin
        high[:, 0, LOG_RMS] = margin
        return low, high

    def with_plain_k(self, particles: Tensor) -> Tensor:
        log10_alpha, k, log_rms = particles.unbind(2)
        if self.k_per_root_alpha:
            k = k * 10 ** (log10_alpha / 2)
        return torch.stack([log10_alpha, k.clamp(min=0), log_rms], 2)


class _Swarm:
    """The (regions, particles, 3) particles of a batch. Methods act on the regions whose numbers they are given."""

    def __init__(self, bins: Bins, samples: Tensor, prior: Prior, nodes: int) -> None:
        self.bins, self.samples, self.prior, self.nodes = bins, samples, prior, nodes
        self.device = samples.device
        self.random = torch.Generator().manual_seed(0)
        self.low, self.high = prior.bounds(samples)
        fractions = torch.quasirandom.SobolEngine(3, scramble=True, seed=0).draw(_PARTICLES)
        self.particles = torch.lerp(self.low, self.high, fractions.to(self.device))
        self.scores = self._score(self.particles, slice(None))  # (regions, particles)
        self.used = torch.zeros_like(samples)  # the samples' worth of likelihood that has been brought in

    def _score(self, particles: Tensor, regions: Tensor | slice) -> Tensor:
        """Per sample. The prior's weight is shared out among the samples, and so comes in with them."""
        likelihood = mean_log_likelihood(self.prior.with_plain_k(particles), self.bins.of(regions), self.nodes)
        return likelihood + self.prior.log_weight(particles) / self.samples[regions, None]

    def add_samples(self, regions: Tensor) -> None:
        """Give the likelihood more weight, and resample at even steps of the particles' cumulative weight."""
        scores = self.scores[regions]
        more = _next_addition(scores, remaining=self.samples[regions] - self.used[regions])
        self.used[regions] += more
        cumulative = (more[:, None] * scores).softmax(1).cumsum(1)
        places = (torch.arange(_PARTICLES, device=self.device) + 0.5) / _PARTICLES
        chosen = torch.searchsorted(cumulative, places.double().repeat(len(regions), 1)).clamp(max=_PARTICLES - 1)
        self.particles[regions] = self.particles[regions[:, None], chosen]
        self.scores[regions] = self.scores[regions[:, None], chosen]

    def move(self, regions: Tensor, turn: int) -> None:
        """A Metropolis step along the difference of two other particles.

        The data fix either the rms or, at small alpha, eps. Turns alternate between coordinates that straighten each
        of those ridges.
        """
        first = torch.randperm(_PARTICLES, generator=self.random).to(self.device)
        second = torch.randperm(_PARTICLES, generator=self.random).to(self.device)
        length, chance = torch.rand(2, _PARTICLES, generator=self.random).to(self.device)
        length = _SHORTEST_STEP + _STEP_SPREAD * length[:, None]

        def stepped(particles: Tensor) -> Tensor:
            return particles + length * (particles[:, first] - particles[:, second])

        here = self.particles[regions]
        if turn % 2 == 0:
            trial = stepped(here)
        else:
            trial = stepped(here + self._rms_to_eps(here))
            trial -= self._rms_to_eps(trial)

        low, high, old_score = self.low[regions], self.high[regions], self.scores[regions]
        inside = ((trial >= low) & (trial <= high)).all(2)
        score = self._score(trial.clamp(low, high), regions)
        accepted = inside & (chance.log() < (score - old_score) * self.used[regions, None])
        self.particles[regions] = torch.where(accepted[..., None], trial, here)
        self.scores[regions] = torch.where(accepted, score, old_score)

    def _rms_to_eps(self, particles: Tensor) -> Tensor:
        """What to add to particles to turn ln rms into ln eps, where (eps / rms)^2 = k^2 / (2 + k^2)."""
        k_squared = self.prior.with_plain_k(particles)[..., K, None] ** 2 + _LEAST_K_SQUARED
        log_ratio = (k_squared / (2 + k_squared)).log() / 2
        return functional.pad(log_ratio, (LOG_RMS, 0))


def _next_addition(scores: Tensor, remaining: Tensor) -> Tensor:
    """The most further samples, up to (regions,) `remaining`, that leave half the particles effective."""
    fractions = torch.logspace(-_TRIAL_DECADES, 0, _TRIALS, device=scores.device, dtype=scores.dtype)
    trials = remaining[:, None] * fractions
    weights = (trials[..., None] * scores[:, None]).softmax(2)  # (regions, trials, particles)
    effective_particles = 1 / weights.square().sum(2)
    smallest = trials[:, :1]
    return torch.where(effective_particles >= _PARTICLES / 2, trials, smallest).amax(1)


def posterior_draws(bins: Bins, samples: Tensor, prior: Prior, nodes: int) -> Tensor:
    """(regions, draws, 3) particles with plain k, given each region's float64 effective `samples`.

    All regions use the same random numbers, so none depends on its batch.
    """
    swarm = _Swarm(bins, samples, prior, nodes)
    every_region = torch.arange(len(samples), device=samples.device)
    unfinished = every_region
    while len(unfinished) > 0:
        swarm.add_samples(unfinished)
        for turn in range(_MOVES):
            swarm.move(unfinished, turn)
        unfinished = unfinished[swarm.used[unfinished] < samples[unfinished] * _ALL_USED]

    swarm.random.manual_seed(1)  # how many numbers have been drawn so far depends on the batch's slowest region
    draws = []
    for turn in range(_MOVES + _KEPT_MOVES):
        swarm.move(every_region, turn)
        if turn >= _MOVES:
            draws.append(swarm.particles.clone())
    return prior.with_plain_k(torch.cat(draws, 1))
