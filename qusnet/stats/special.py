"""Special functions that torch lacks, batched and for any device."""

from collections.abc import Callable
from functools import cache

import numpy as np
import torch
from torch import Tensor

_BESSEL_NODES = 40
_BESSEL_DEPTH = 27.0  # the integrand is followed down to exp(-this) of its peak
_AT_ONCE = 1 << 12


def log_bessel_k(order: Tensor, x: Tensor) -> Tensor:
    """ln K_order(x) for any real order and x > 0, where K itself may overflow.

    K is the integral of exp(-x cosh t) cosh(order t) over t > 0. The midpoint rule converges geometrically on it.
    """
    order, x = torch.broadcast_tensors(order.abs(), x)
    size = _AT_ONCE * (256 if x.is_cuda else 1)
    return torch.cat(
        [_log_k(*pair) for pair in zip(order.flatten().split(size), x.flatten().split(size), strict=True)]
    ).view(x.shape)


def _log_k(order: Tensor, x: Tensor) -> Tensor:
    curvature = torch.hypot(order, x)
    peak, reach = ((order + curvature) / x).log(), _BESSEL_DEPTH / curvature
    start = (peak - reach - (2 * reach).sqrt()).clamp(min=0)
    step = (peak + (1 + reach).acosh() - start) / _BESSEL_NODES
    t = torch.addcmul(start, torch.arange(_BESSEL_NODES, dtype=x.dtype, device=x.device)[:, None] + 0.5, step)
    top = order * peak - curvature
    rising = t.exp()
    decay = rising.add_(rising.reciprocal()).mul_(-x / 2).sub_(top)
    t *= order
    total = (decay + t).clamp_(min=-60).exp_().add_(decay.sub_(t).clamp_(min=-60).exp_()).sum(0)
    return top + (total * step / 2).log()


@cache
def legendre(count: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Gauss-Legendre nodes and weights on (0, 1), float64."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return torch.tensor((nodes + 1) / 2).to(device), torch.tensor(weights / 2).to(device)


def circle(x: Tensor, eps: Tensor, nodes: int, crowding: int) -> tuple[Tensor, Tensor]:
    """Squared distances from the point `eps` to a circle of radius x, on a new last axis, and averaging weights.

    The points crowd on the near side, as the given power of the angle.
    """
    place, weight = legendre(nodes, x.device)
    chord = (4 * (torch.pi / 2 * place**crowding).sin() ** 2).to(x.dtype)
    return torch.addcmul(((x - eps) ** 2)[..., None], (x * eps)[..., None], chord), (
        weight * crowding * place ** (crowding - 1)
    ).to(x.dtype)


def offset_cdf(
    survival: Callable[[Tensor], Tensor], x: Tensor, eps: Tensor, nodes: int = 96, crowding: int = 3
) -> Tensor:
    """P(|eps + D| <= x) for an isotropic complex D, given P(|D|^2 > s) as a function of s on a new last axis.

    Green's theorem turns the integral over the disc into one along its rim. Subtracting the nearest point's value
    removes the peak there.
    """
    squares, weights = circle(x, eps, nodes, crowding)
    nearest = survival(((x - eps) ** 2)[..., None])
    along = (nearest - survival(squares)) * (1 + ((x - eps) * (x + eps))[..., None] / squares.clamp(min=1e-30))
    return (x > eps) * (1 - nearest[..., 0]) + along @ weights / 2


class Inverse:
    """The inverse of a positive, monotonic function between two positive limits, by table."""

    def __init__(self, function: Callable[[Tensor], Tensor], low: float, high: float) -> None:
        self._function, self._limits = function, (low, high)
        self._tables: dict[torch.device, tuple[Tensor, Tensor]] = {}

    def __call__(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """The arguments that give `values`, and where they had to be clamped to a limit."""
        if values.device not in self._tables:
            arguments = torch.linspace(np.log(self._limits[0]), np.log(self._limits[1]), 1 << 14, dtype=torch.float64)
            results, order = self._function(arguments.exp()).log().sort()
            self._tables[values.device] = (results.to(values.device), arguments[order].to(values.device))
        results, arguments = self._tables[values.device]
        wanted = values.double().log().contiguous()
        above = torch.searchsorted(results, wanted).clamp(1, len(results) - 1)
        share = (wanted - results[above - 1]) / (results[above] - results[above - 1])
        return torch.lerp(arguments[above - 1], arguments[above], share.clamp(0, 1)).exp(), (share < 0) | (share > 1)
