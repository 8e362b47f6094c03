"""Population statistics of the homodyned-K (HK) law, by quadrature over its gamma variable.

A = |eps + sigma sqrt(Z / alpha) (N1 + j N2)| with Z ~ Gamma(alpha, 1); k = eps / sigma and g = alpha k^2 / 2.
"""

from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import special
from torch import Tensor
from torch.nn import functional

from qusnet.stats.moments import solve_nakagami_m

ALPHA_RANGE = (0.1, 100.0)

_STEP = 0.02
LOG_G = np.arange(-1250, 700) * _STEP
"""The values of ln g on which expectations are tabulated."""
_LOG_Z = np.arange(-1500, 300, 2) * _STEP


def _expectation(alpha: NDArray, of_ratio: NDArray, of_z: NDArray | float = 1) -> NDArray:
    """(alphas, LOG_G) values of E[f(g / Z) h(Z)], given f at each of `_ratios()` and h on `_LOG_Z`."""
    logs = alpha[:, None] * _LOG_Z - np.exp(_LOG_Z) - special.gammaln(alpha)[:, None]
    weights = 2 * _STEP * np.exp(np.maximum(logs, -300)) * of_z  # smaller numbers would slow the product down
    return (torch.from_numpy(weights).flip(1) @ torch.from_numpy(of_ratio).unfold(0, len(LOG_G), 2)).numpy()


def _ratios() -> NDArray:
    """Every value that g / Z takes on the two grids, in rising order."""
    return np.exp(LOG_G[0] - _LOG_Z[-1] + _STEP * np.arange(len(LOG_G) + 2 * len(_LOG_Z) - 2))


def xu_curves(alpha: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """(alphas, 1 + LOG_G) values of k, X and U, starting from k = 0."""
    ratios, g, column = _ratios(), np.exp(LOG_G), alpha[:, None]
    decay = np.exp(-np.minimum(ratios, 300))
    x = (2 * column + _expectation(alpha, decay, 1 - np.exp(_LOG_Z))) / (g + column)
    u = -np.log1p(column / g) + _expectation(alpha, special.exp1(np.minimum(ratios, 300)))
    pure = (0 * column, 1 + 1 / column, special.digamma(column) - np.log(column) - np.euler_gamma)
    k, x, u = (np.hstack(pair) for pair in zip(pure, (np.sqrt(2 * g / column), x, u), strict=True))
    return k, x, u


def amplitude_moments(alpha: NDArray, k: NDArray, order: float) -> NDArray:
    """(alphas, ks) values of E[A^order] for sigma = 1."""
    ratios, half = _ratios(), order / 2
    # The Rician moment less its coherent limit, which vanishes as Z does. The series takes over where they cancel.
    near = np.minimum(ratios, 1e4)
    excess = np.where(
        ratios < 1e4,
        special.gamma(1 + half) * special.hyp1f1(-half, 1, -near) - near**half,
        ratios**half * (half**2 / ratios + (half * (half - 1) / ratios) ** 2 / 2),
    )
    diffuse = (2 / alpha[:, None]) ** half * _expectation(alpha, excess, np.exp(half * _LOG_Z))
    pure = (2 / alpha) ** half * special.gamma(1 + half) * special.poch(alpha, half)

    from scipy.interpolate import CubicSpline  # slow to import, and seldom needed

    log_g = np.log(np.maximum(alpha[:, None] * k**2 / 2, np.exp(LOG_G[0])))
    moments = np.stack([CubicSpline(LOG_G, row)(at) for row, at in zip(diffuse, log_g, strict=True)]) + k**order
    return np.where(k > 0, moments, pure[:, None])


_M_ROOT_K = 2.0  # the table of m is even in sqrt(k), up to this


@cache
def _m_table(device: torch.device) -> Tensor:
    ks, _, us = xu_curves(np.logspace(-1, 2, 151))
    wanted = np.linspace(0, _M_ROOT_K, 201) ** 2
    u = np.stack([np.interp(wanted, k, u) for k, u in zip(ks, us, strict=True)])
    return solve_nakagami_m(-torch.from_numpy(u)).float().to(device)


def limit_m(log10_alpha: Tensor, k: Tensor) -> Tensor:
    """What the maximum-likelihood Nakagami m tends to on HK samples, for alpha in 0.1-100 and k up to 4."""
    log10_alpha, k = torch.broadcast_tensors(log10_alpha, k)
    places = torch.stack([k.sqrt() * (2 / _M_ROOT_K) - 1, (log10_alpha - 0.5) / 1.5], -1).view(1, 1, -1, 2).float()
    return functional.grid_sample(
        _m_table(k.device)[None, None], places, padding_mode="border", align_corners=True
    ).view(k.shape)
