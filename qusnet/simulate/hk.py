"""Independent homodyned-K samples, and scenes in which their parameters follow random shapes."""

from dataclasses import dataclass, field

import torch
from torch import Tensor

from qusnet.batch import Batch
from qusnet.scan.signal import magnitude
from qusnet.simulate import shapes
from qusnet.simulate.random import PER_FRAME, Range, Streams
from qusnet.stats.hk_theory import limit_m


def hk_samples(streams: Streams, log10_alpha: Tensor, k: Tensor) -> Tensor:
    """Complex samples with sigma = 1 for (batch, ...) parameters; their magnitude is the envelope.

    They are k + sqrt(Z / alpha) (N1 + j N2), with Z from Gamma(alpha, 1) and standard normal N1 and N2.
    """
    alpha = 10**log10_alpha
    texture = (streams.gamma(alpha) / alpha).sqrt()
    return k + texture * streams.complex_normal(tuple(alpha.shape[1:]))


def independent_sampling(streams: Streams) -> Tensor:
    """The (batch, 2) `sampling` of independent samples: one per resolution cell."""
    return torch.ones(len(streams), 2, device=streams.device)


@dataclass(frozen=True)
class HKScenes:
    """Envelopes of independent samples, with separate shapes for alpha, sigma and k. The defaults are the paper's.

    A batch holds `signal`, `sampling` and the true maps `hk_log10_alpha`, `hk_k`, `hk_sigma` and `nakagami_m`.

    Attributes:
        layouts: The share of each of `shapes.KINDS`.
    """

    shape: tuple[int, int] = (256, 128)
    log10_alpha: Range = (-0.3, 1.3)
    log10_sigma: Range = (0.0, 0.602)
    k: Range = (0.0, 0.0)
    layouts: dict[str, float] = field(default_factory=lambda: {"blobs": 1.0})
    group: int = 1

    def __call__(self, streams: Streams) -> Batch:
        log10_alpha = self._scene(streams.child("alpha"), self.log10_alpha)
        sigma = 10 ** self._scene(streams.child("sigma"), self.log10_sigma)
        k = self._scene(streams.child("k"), self.k)
        return Batch(
            signal=magnitude(hk_samples(streams, log10_alpha, k)) * sigma,
            sampling=independent_sampling(streams),
            hk_log10_alpha=log10_alpha,
            hk_k=k,
            hk_sigma=sigma,
            nakagami_m=limit_m(log10_alpha, k),
        )

    def _scene(self, streams: Streams, limits: Range) -> Tensor:
        """(batch, depth, lines) values of one parameter."""
        low, high = limits
        layouts = {"uniform": 1.0} if low == high else self.layouts  # shapes that cannot be seen need not be drawn
        return shapes.spread(shapes.layout(streams, self.shape, layouts), limits)


@dataclass(frozen=True)
class HKPatches:
    """Patches of independent HK samples; `label` is 1 for those whose alpha is drawn from the `dense` range."""

    shape: tuple[int, int] = (32, 16)
    sparse: Range = (1.0, 4.0)
    dense: Range = (10.0, 40.0)
    k: Range = (0.0, 0.0)
    group: int = 1

    def __call__(self, streams: Streams) -> Batch:
        is_dense = streams.chance(0.5)
        alpha = torch.where(is_dense, streams.log_uniform(*self.dense), streams.log_uniform(*self.sparse))
        log10_alpha = alpha.log10()[:, None, None].expand(-1, *self.shape)
        k = streams.uniform(*self.k, PER_FRAME)
        return Batch(
            signal=magnitude(hk_samples(streams, log10_alpha, k)),
            sampling=independent_sampling(streams),
            label=is_dense.float(),
        )
