"""Independent homodyned-K samples, and scenes in which their parameters follow random shapes."""

from dataclasses import dataclass, field

import torch
from torch import Tensor

from qusnet.batch import Batch
from qusnet.scan.signal import magnitude
from qusnet.simulate import shapes
from qusnet.simulate.random import Streams
from qusnet.stats.hk_theory import limit_m

Range = tuple[float, float]


def hk_samples(streams: Streams, log10_alpha: Tensor, k: Tensor) -> Tensor:
    """Complex samples with sigma = 1 for (batch, ...) parameters; their magnitude is the envelope."""
    alpha = 10**log10_alpha
    return k + (streams.gamma(alpha) / alpha).sqrt() * streams.complex_normal(tuple(alpha.shape[1:]))


def spread(layout: Tensor, limits: Range) -> Tensor:
    """Map values within [0, 1] onto `limits`."""
    return limits[0] + layout * (limits[1] - limits[0])


@dataclass(frozen=True)
class HKScenes:
    """Envelopes of independent samples, with separate shapes for alpha, sigma and k. The defaults are the paper's.

    A batch holds `signal`, `sampling` and the true maps `hk_log10_alpha`, `hk_k`, `hk_sigma` and `nakagami_m`.
    """

    shape: tuple[int, int] = (256, 128)
    log10_alpha: Range = (-0.3, 1.3)
    log10_sigma: Range = (0.0, 0.602)
    k: Range = (0.0, 0.0)
    layouts: dict[str, float] = field(default_factory=lambda: {"blobs": 1.0})
    group: int = 1

    def __call__(self, streams: Streams) -> Batch:
        def scene(name: str, limits: Range) -> Tensor:
            layouts = self.layouts if limits[0] != limits[1] else {"uniform": 1.0}
            return spread(shapes.layout(streams.child(name), (self.shape[0], self.shape[1]), layouts), limits)

        log10_alpha = scene("alpha", self.log10_alpha)
        sigma = 10 ** scene("sigma", self.log10_sigma)
        k = scene("k", self.k)
        return {
            "signal": magnitude(hk_samples(streams, log10_alpha, k)) * sigma,
            "sampling": torch.ones(len(streams), 2, device=streams.device),
            "hk_log10_alpha": log10_alpha,
            "hk_k": k,
            "hk_sigma": sigma,
            "nakagami_m": limit_m(log10_alpha, k),
        }


@dataclass(frozen=True)
class HKPatches:
    """Patches of independent HK samples; `label` is 1 for those whose alpha is drawn from the `dense` range."""

    shape: tuple[int, int] = (32, 16)
    sparse: Range = (1.0, 4.0)
    dense: Range = (10.0, 40.0)
    k: Range = (0.0, 0.0)
    group: int = 1

    def __call__(self, streams: Streams) -> Batch:
        label = streams.chance(0.5)
        alpha = torch.where(label, streams.log_uniform(*self.dense), streams.log_uniform(*self.sparse))
        samples = hk_samples(
            streams, alpha.log10()[:, None, None].expand(-1, *self.shape), streams.uniform(*self.k, (1, 1))
        )
        return {
            "signal": magnitude(samples),
            "sampling": torch.ones(len(streams), 2, device=streams.device),
            "label": label.float(),
        }
