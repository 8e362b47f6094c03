"""The XU estimator of the HK parameters (Destrempes, Poree and Cloutier 2013), by table.

At a given X, U runs from its value at the largest feasible alpha to its value at the smallest. The table's rows are
values of X and its columns are fractions of that range, both crowded where Rayleigh speckle makes the inverse steep.
"""

from functools import cache

import numpy as np
import torch
from torch import Tensor

from qusnet.stats.hk_theory import ALPHA_RANGE, xu_curves
from qusnet.stats.kernels.fuse import fused, helper, index_of
from qusnet.stats.moments import u_statistic, x_statistic
from qusnet.stats.sums import Sums, shared

_KNEE = 1 + 1 / ALPHA_RANGE[1]  # above this X, the largest feasible alpha has k = 0
_PER_UNIT, _BELOW, _ABOVE = 512, 511, 467
_ROWS, _COLUMNS = _BELOW + _ABOVE + 1, 256
_HEAD = 3  # each row starts with its X, its least U and its greatest U
_WIDTH = _HEAD + _COLUMNS


@cache
def _tables() -> dict[str, np.ndarray]:
    """Flat tables of log10 alpha, of k sqrt(X), and of the column's fraction of the range."""
    root = np.arange(-_BELOW, _ABOVE + 1) / _PER_UNIT
    x = _KNEE * (1 + root * abs(root)) / (1 - root * abs(root))
    log_alpha = np.linspace(np.log10(ALPHA_RANGE[0]), np.log10(ALPHA_RANGE[1]), 451)
    curves = [curve[:, ::-1] for curve in xu_curves(10**log_alpha)]
    # (rows, alphas), from the largest alpha down. k^2 is nearly linear in X where k is small.
    k2 = np.stack([np.interp(x, xs, ks**2) for ks, xs, _ in zip(*curves, strict=True)], 1)[:, ::-1]
    u = np.stack([np.interp(x, xs, us) for _, xs, us in zip(*curves, strict=True)], 1)[:, ::-1]
    log_alpha = log_alpha[::-1]

    top = 1 / np.maximum(x - 1, 1 / ALPHA_RANGE[1])
    pure_u = torch.from_numpy(top).digamma().numpy() - np.log(top) - np.euler_gamma
    fraction = np.linspace(0, 1, _COLUMNS)
    tables = {name: np.empty((_ROWS, _WIDTH)) for name in ("log10_alpha", "k", "fraction")}
    for row in range(_ROWS):
        feasible = log_alpha < np.log10(top[row]) - 1e-3
        least_u, least_k2 = (pure_u[row], 0) if row >= _BELOW else (u[row, 0], k2[row, 0])
        us = np.maximum.accumulate(np.r_[least_u, u[row, feasible]])
        wanted = least_u + fraction**4 * (us[-1] - least_u)
        values = {
            "log10_alpha": np.interp(wanted, us, np.r_[np.log10(top[row]), log_alpha[feasible]]),
            "k": np.sqrt(np.interp(wanted, us, np.r_[least_k2, k2[row, feasible]]) * x[row]),
            "fraction": fraction,
        }
        for name, table in tables.items():
            table[row] = np.r_[x[row], least_u, us[-1], values[name]]
    return tables


@cache
def _table(name: str, device: torch.device, dtype: torch.dtype) -> Tensor:
    return torch.from_numpy(_tables()[name].ravel()).to(device, dtype)


@helper
def _between(table: Tensor, index: Tensor, step: int, weight: Tensor) -> Tensor:
    return table[index] + (table[index + step] - table[index]) * weight


@helper
def _unit(value: Tensor) -> Tensor:
    """Clamp to [0, 1], keeping NaN."""
    return torch.where(value < 0, 0.0, torch.where(value > 1, 1.0, value))


def _xu_formula(x: Tensor, u: Tensor, table: Tensor) -> Tensor:
    ratio = (x - _KNEE) / (x + _KNEE)
    root = torch.sqrt(abs(ratio))
    row = index_of(torch.where(ratio < 0, -root, root) * _PER_UNIT + _BELOW, _ROWS - 2) * _WIDTH
    down = _unit((x - table[row]) / (table[row + _WIDTH] - table[row]))
    least = _between(table, row + 1, _WIDTH, down)
    greatest = _between(table, row + 2, _WIDTH, down)
    position = torch.sqrt(torch.sqrt(_unit((u - least) / (greatest - least)))) * (_COLUMNS - 1)
    column = index_of(position, _COLUMNS - 2)
    upper = _between(table, row + _HEAD + column, 1, position - column)
    return upper + (_between(table, row + _HEAD + column + _WIDTH, 1, position - column) - upper) * down


_interpolate = fused(_xu_formula)


@shared
def _look_up(sums: Sums, name: str) -> Tensor:
    x = x_statistic(sums)
    return _interpolate(x, u_statistic(sums), _table(name, x.device, x.dtype))


@shared
def _beyond_table(sums: Sums) -> Tensor:
    """X so large that even k = 0 needs an alpha below the range."""
    return x_statistic(sums) >= 1 + 1 / ALPHA_RANGE[0]


def log10_alpha(sums: Sums) -> Tensor:
    return _look_up(sums, "log10_alpha").masked_fill(_beyond_table(sums), np.log10(ALPHA_RANGE[0]))


@shared
def k(sums: Sums) -> Tensor:
    """The amplitude ratio eps / sigma."""
    return (_look_up(sums, "k") * x_statistic(sums).rsqrt()).masked_fill_(_beyond_table(sums), 0)


def sigma(sums: Sums) -> Tensor:
    """The diffuse amplitude, float64, in the samples' unit."""
    return (sums.logs[0] / (2 + k(sums) ** 2)).sqrt() * sums.scale


def at_bound(sums: Sums) -> Tensor:
    """True where no HK law within the range has this X and U, so that the estimate lies on a bound."""
    fraction = _look_up(sums, "fraction")
    return (fraction <= 0) | (fraction >= 1 - 1e-6) | _beyond_table(sums)
