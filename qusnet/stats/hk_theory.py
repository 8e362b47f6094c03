"""Population statistics of the homodyned-K (HK) law, by quadrature over its gamma variable.

A = |eps + sigma sqrt(Z / alpha) (N1 + j N2)| with Z ~ Gamma(alpha, 1); k = eps / sigma and g = alpha k^2 / 2.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import special
from torch import Tensor

from qusnet.stats.interpolation import Table2D
from qusnet.stats.moments import solve_nakagami_m

ALPHA_RANGE = (0.1, 100.0)
"""What every estimator and table of alpha spans."""
LOG10_ALPHA_RANGE = (-1.0, 2.0)

# Both grids are whole multiples of one step, so that g / Z falls on a third such grid.
_STEP = 0.02
_STEPS_PER_Z = 2
_LOG_G = np.arange(-1250, 700) * _STEP
_LOG_Z = np.arange(-1500, 300, _STEPS_PER_Z) * _STEP
_DEEPEST_DECAY = 300  # exp(-this) is as good as zero, and smaller numbers would slow the matrix product down
_SERIES_FROM = 1e4  # g / Z, above which a Rician moment and its coherent limit nearly cancel

_M_ALPHAS, _M_KS = 151, 201
_M_ROOT_K_RANGE = (0.0, 2.0)  # the table of m is even in sqrt(k)


def _ratios() -> NDArray:
    """Every value that g / Z takes on the two grids, in rising order."""
    count = len(_LOG_G) + _STEPS_PER_Z * (len(_LOG_Z) - 1)
    return np.exp(_LOG_G[0] - _LOG_Z[-1] + _STEP * np.arange(count))


def _expectation(alpha: NDArray, of_ratio: NDArray, of_z: NDArray | float = 1) -> NDArray:
    """(alphas, gs) values of E[f(g / Z) h(Z)], given f at each of `_ratios()` and h on `_LOG_Z`."""
    log_density = alpha[:, None] * _LOG_Z - np.exp(_LOG_Z) - special.gammaln(alpha)[:, None]  # of ln Z
    weights = _STEPS_PER_Z * _STEP * np.exp(np.maximum(log_density, -_DEEPEST_DECAY)) * of_z  # (alphas, zs)
    by_falling_z = torch.from_numpy(of_ratio).unfold(0, len(_LOG_G), _STEPS_PER_Z)  # (zs, gs)
    return (torch.from_numpy(weights).flip(1) @ by_falling_z).numpy()


def pure_k_u(alpha: NDArray) -> NDArray:
    """U at k = 0."""
    return special.digamma(alpha) - np.log(alpha) - np.euler_gamma


class XUCurves(NamedTuple):
    """Each is (alphas, points), with k rising from 0 along a row."""

    k: NDArray
    x: NDArray
    u: NDArray


def xu_curves(alpha: NDArray) -> XUCurves:
    """X = (2 alpha + E[(1 - Z) exp(-g / Z)]) / (g + alpha) and U = ln(g / (g + alpha)) + E[E1(g / Z)]."""
    ratios = np.minimum(_ratios(), _DEEPEST_DECAY)
    g = np.exp(_LOG_G)
    column = alpha[:, None]
    k = np.sqrt(2 * g / column)
    x = (2 * column + _expectation(alpha, np.exp(-ratios), 1 - np.exp(_LOG_Z))) / (g + column)
    u = -np.log1p(column / g) + _expectation(alpha, special.exp1(ratios))
    return XUCurves(
        k=np.hstack([np.zeros_like(column), k]),
        x=np.hstack([1 + 1 / column, x]),
        u=np.hstack([pure_k_u(column), u]),
    )


def amplitude_moments(alpha: NDArray, k: NDArray, order: float) -> NDArray:
    """(alphas, ks) values of E[A^v] for sigma = 1 and v = `order`.

    E[A^v] = k^v + E[Gamma(1 + v/2) (2 Z / alpha)^(v/2) 1F1(-v/2; 1; -g / Z) - k^v]: a Rician moment less its coherent
    limit, which vanishes as Z does.
    """
    from scipy.interpolate import CubicSpline  # slow to import, and seldom needed

    ratios, half = _ratios(), order / 2
    capped = np.minimum(ratios, _SERIES_FROM)
    exact = special.gamma(1 + half) * special.hyp1f1(-half, 1, -capped) - capped**half
    series = ratios**half * (half**2 / ratios + (half * (half - 1) / ratios) ** 2 / 2)
    excess = np.where(ratios < _SERIES_FROM, exact, series)
    diffuse = (2 / alpha[:, None]) ** half * _expectation(alpha, excess, np.exp(half * _LOG_Z))  # (alphas, gs)

    log_g = np.log(np.maximum(alpha[:, None] * k**2 / 2, np.exp(_LOG_G[0])))  # (alphas, ks)
    at_ks = np.stack([CubicSpline(_LOG_G, row)(at) for row, at in zip(diffuse, log_g, strict=True)])
    pure_k = (2 / alpha) ** half * special.gamma(1 + half) * special.poch(alpha, half)
    return np.where(k > 0, at_ks + k**order, pure_k[:, None])


@cache
def _m_table(device: torch.device) -> Table2D:
    curves = xu_curves(np.logspace(*LOG10_ALPHA_RANGE, _M_ALPHAS))
    ks = np.linspace(*_M_ROOT_K_RANGE, _M_KS) ** 2
    us = np.stack([np.interp(ks, k, u) for k, u in zip(curves.k, curves.u, strict=True)])
    m = solve_nakagami_m(-torch.from_numpy(us))
    return Table2D(m.float().to(device), rows=LOG10_ALPHA_RANGE, columns=_M_ROOT_K_RANGE)


def limit_m(log10_alpha: Tensor, k: Tensor) -> Tensor:
    """What the maximum-likelihood Nakagami m tends to on HK samples, for alpha in 0.1-100 and k up to 4."""
    return _m_table(k.device).at(log10_alpha, k.sqrt())
