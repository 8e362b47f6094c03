"""Special functions and quadratures that torch lacks, batched and for any device."""

from collections.abc import Callable
from functools import cache

import numpy as np
import torch
from torch import Tensor

from qusnet.stats.batching import AtOnce

_BESSEL_NODES = 40
_BESSEL_DEPTH = 27.0  # the integrand is followed down to exp(-this) of its peak
_NEGLIGIBLE = -60  # exp(this) adds nothing beside the peak, and exp is slow where it underflows
_BESSEL_VALUES = AtOnce(1 << 12, times_on_gpu=256)
_LEAST_SQUARE = 1e-30  # stands in for a distance of zero, where the circle passes through eps


def log_bessel_k(order: Tensor, x: Tensor) -> Tensor:
    """ln K_order(x) for any real order and x > 0, where K itself may overflow.

    K is the integral of exp(-x cosh t) cosh(order t) over t > 0. The midpoint rule converges geometrically on it.
    """
    order, x = torch.broadcast_tensors(order.abs(), x)
    size = _BESSEL_VALUES.items(x.device)
    batches = zip(order.flatten().split(size), x.flatten().split(size), strict=True)
    return torch.cat([_log_k(*batch) for batch in batches]).view(x.shape)


def _log_k(order: Tensor, x: Tensor) -> Tensor:
    """For (n,) arguments."""
    # The exponent order t - x cosh t is greatest where x sinh t = order.
    curvature = torch.hypot(order, x)
    peak = ((order + curvature) / x).log()
    top = order * peak - curvature

    # Between `start` and `stop` lies all of the integrand that is within the depth of its peak.
    reach = _BESSEL_DEPTH / curvature
    start = (peak - reach - (2 * reach).sqrt()).clamp(min=0)
    stop = peak + (1 + reach).acosh()
    step = (stop - start) / _BESSEL_NODES
    midpoints = torch.arange(_BESSEL_NODES, dtype=x.dtype, device=x.device)[:, None] + 0.5
    t = torch.addcmul(start, midpoints, step)  # (nodes, n), as is all that follows, so it works in place

    exp_t = t.exp()
    decay = exp_t.add_(exp_t.reciprocal()).mul_(-x / 2).sub_(top)  # -x cosh t, less the top
    order_t = t.mul_(order)
    rising = (decay + order_t).clamp_(min=_NEGLIGIBLE).exp_()
    falling = decay.sub_(order_t).clamp_(min=_NEGLIGIBLE).exp_()
    total = rising.add_(falling).sum(0)
    return top + (total * step / 2).log()


@cache
def _legendre(count: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Gauss-Legendre nodes and weights on (0, 1), float64."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return torch.tensor((nodes + 1) / 2).to(device), torch.tensor(weights / 2).to(device)


def circle(x: Tensor, eps: Tensor, nodes: int, crowding: int) -> tuple[Tensor, Tensor]:
    """(..., nodes) squared distances from the point `eps` to a circle of radius x, and (nodes,) averaging weights.

    The points crowd on the near side, where integrands peak: their angle is pi place^crowding.
    """
    place, weight = _legendre(nodes, x.device)
    # The law of cosines, in a form that does not cancel: (x - eps)^2 + 4 x eps sin^2(angle / 2).
    chord_squared = (4 * (torch.pi / 2 * place**crowding).sin() ** 2).to(x.dtype)
    squares = torch.addcmul(((x - eps) ** 2)[..., None], (x * eps)[..., None], chord_squared)
    weights = weight * crowding * place ** (crowding - 1)
    return squares, weights.to(x.dtype)


def offset_cdf(
    survival: Callable[[Tensor], Tensor], x: Tensor, eps: Tensor, nodes: int = 96, crowding: int = 3
) -> Tensor:
    """P(|eps + D| <= x) for an isotropic complex D, given P(|D|^2 > s) as a function of s on a new last axis.

    Green's theorem turns the integral over the disc into one along its rim. Subtracting the nearest point's value
    removes the peak there.
    """
    squares, weights = circle(x, eps, nodes, crowding)
    nearest = survival(((x - eps) ** 2)[..., None])  # (..., 1)
    # Twice the angle that the rim sweeps as seen from eps, for each unit of the angle about its centre.
    sweep = 1 + ((x - eps) * (x + eps))[..., None] / squares.clamp(min=_LEAST_SQUARE)
    along_rim = (nearest - survival(squares)) * sweep
    # If eps is inside, so is the whole disc about it that reaches the nearest point.
    inner_disc = (x > eps) * (1 - nearest[..., 0])
    return inner_disc + along_rim @ weights / 2
