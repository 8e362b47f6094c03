"""The XU estimator of the HK parameters (Destrempes, Poree and Cloutier 2013), by table.

At a given X, U runs from its value at the largest feasible alpha to its value at the smallest. The table's rows are
values of X and its columns are fractions of that range, both crowded where Rayleigh speckle makes the inverse steep.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from qusnet.stats.hk_theory import ALPHA_RANGE, LOG10_ALPHA_RANGE, pure_k_u, xu_curves
from qusnet.stats.kernels.fuse import fused, helper, index_of
from qusnet.stats.moments import u_statistic, x_statistic
from qusnet.stats.sums import Sums, shared

_LEAST_ALPHA, _GREATEST_ALPHA = ALPHA_RANGE
_LEAST_LOG10_ALPHA = LOG10_ALPHA_RANGE[0]

# Rows are even in the signed square root of (X - knee) / (X + knee). They reach from X near 0 to X near 11, which is
# that of the least alpha at k = 0.
_KNEE = 1 + 1 / _GREATEST_ALPHA  # above this X, the largest feasible alpha has k = 0
_PER_UNIT = 512  # rows per unit of that root
_BELOW, _ABOVE = 511, 467  # rows on either side of the knee
_ROWS = _BELOW + _ABOVE + 1
_COLUMNS = 256  # even in the fourth root of U's fraction of its range
_HEAD = 3  # each row starts with its X, its least U and its greatest U
_WIDTH = _HEAD + _COLUMNS

_ALPHAS = 451  # at which the theory is evaluated
_CLEARANCE = 1e-3  # in log10 alpha, between the largest feasible alpha and the next that is used
_LAST_COLUMN = 1 - 1e-6  # allows for rounding


class _Contour(NamedTuple):
    """The HK laws that share one X, from the largest feasible alpha down, along which U rises."""

    log10_alpha: NDArray
    k_squared: NDArray
    u: NDArray


def _contours(xs: NDArray) -> list[_Contour]:
    log10_alpha = np.linspace(*LOG10_ALPHA_RANGE, _ALPHAS)
    curves = xu_curves(10**log10_alpha)
    k_squared, u = np.empty((2, len(xs), _ALPHAS))
    for index in range(_ALPHAS):
        # X falls with k, so the curves are read backwards. k^2 is nearly linear in X where k is small.
        rising_x = curves.x[index, ::-1]
        k_squared[:, index] = np.interp(xs, rising_x, curves.k[index, ::-1] ** 2)
        u[:, index] = np.interp(xs, rising_x, curves.u[index, ::-1])

    largest_alpha = 1 / np.maximum(xs - 1, 1 / _GREATEST_ALPHA)  # since X = 1 + 1 / alpha at k = 0
    pure_u = pure_k_u(largest_alpha)
    contours = []
    for row, top in enumerate(np.log10(largest_alpha)):
        if row >= _BELOW:
            top_k_squared, top_u = 0, pure_u[row]
        else:
            top_k_squared, top_u = k_squared[row, -1], u[row, -1]
        feasible = np.flatnonzero(log10_alpha < top - _CLEARANCE)[::-1]
        contour = _Contour(
            log10_alpha=np.r_[top, log10_alpha[feasible]],
            k_squared=np.r_[top_k_squared, k_squared[row, feasible]],
            u=np.maximum.accumulate(np.r_[top_u, u[row, feasible]]),  # interpolation needs it never to fall
        )
        contours.append(contour)
    return contours


@cache
def _tables() -> dict[str, NDArray]:
    """(rows, width) tables of log10 alpha, of k sqrt(X), and of how far across the table the column is.

    k grows without bound as X nears 0, but k sqrt(X) does not.
    """
    root = np.arange(-_BELOW, _ABOVE + 1) / _PER_UNIT
    ratio = root * abs(root)
    xs = _KNEE * (1 + ratio) / (1 - ratio)
    fraction = np.linspace(0, 1, _COLUMNS)
    tables = {name: np.empty((_ROWS, _WIDTH)) for name in ("log10_alpha", "k", "fraction")}
    for row, (x, contour) in enumerate(zip(xs, _contours(xs), strict=True)):
        least_u, greatest_u = contour.u[0], contour.u[-1]
        us = least_u + fraction**4 * (greatest_u - least_u)
        head = [x, least_u, greatest_u]
        tables["log10_alpha"][row] = np.r_[head, np.interp(us, contour.u, contour.log10_alpha)]
        tables["k"][row] = np.r_[head, np.sqrt(np.interp(us, contour.u, contour.k_squared) * x)]
        tables["fraction"][row] = np.r_[head, fraction]
    return tables


@cache
def _table(name: str, device: torch.device, dtype: torch.dtype) -> Tensor:
    return torch.from_numpy(_tables()[name].ravel()).to(device, dtype)


@helper
def _between(table: Tensor, index: Tensor, step: int, weight: Tensor) -> Tensor:
    """From the entry at `index` towards the one that is `step` further on."""
    return table[index] + (table[index + step] - table[index]) * weight


@helper
def _unit(value: Tensor) -> Tensor:
    """Clamp to [0, 1], keeping NaN."""
    return torch.where(value < 0, 0.0, torch.where(value > 1, 1.0, value))


def _xu_formula(x: Tensor, u: Tensor, table: Tensor) -> Tensor:
    """Bilinear interpolation in a flattened table."""
    # `row` is where the table's row before X starts, and `down` is how far X lies towards the next.
    ratio = (x - _KNEE) / (x + _KNEE)
    root = torch.sqrt(abs(ratio))
    row = index_of(torch.where(ratio < 0, -root, root) * _PER_UNIT + _BELOW, _ROWS - 2) * _WIDTH
    down = _unit((x - table[row]) / (table[row + _WIDTH] - table[row]))
    # The range of U at this X gives the column.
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
    return x_statistic(sums) >= 1 + 1 / _LEAST_ALPHA


def log10_alpha(sums: Sums) -> Tensor:
    return _look_up(sums, "log10_alpha").masked_fill(_beyond_table(sums), _LEAST_LOG10_ALPHA)


@shared
def k(sums: Sums) -> Tensor:
    """The amplitude ratio eps / sigma."""
    return (_look_up(sums, "k") * x_statistic(sums).rsqrt()).masked_fill_(_beyond_table(sums), 0)


def sigma(sums: Sums) -> Tensor:
    """The diffuse amplitude, float64, in the samples' unit, from <I> = sigma^2 (2 + k^2)."""
    intensity, _ = sums.logs
    return (intensity / (2 + k(sums) ** 2)).sqrt() * sums.scale


def at_bound(sums: Sums) -> Tensor:
    """True where no HK law within the range has this X and U, so that the estimate lies on a bound."""
    fraction = _look_up(sums, "fraction")
    return (fraction <= 0) | (fraction >= _LAST_COLUMN) | _beyond_table(sums)
