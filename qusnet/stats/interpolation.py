"""Reading tabulated functions by linear interpolation, on any device."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

Range = tuple[float, float]
"""The least and the greatest value."""

_INVERSE_KNOTS = 1 << 14


class Interpolated(NamedTuple):
    values: Tensor
    share: Tensor
    """How far along its interval each argument lies: below 0 before the table, and above 1 after it."""


def interpolate(arguments: Tensor, knots: Tensor, values: Tensor) -> Interpolated:
    """Like `numpy.interp`, for each row: (..., n) contiguous arguments, and (..., knots) rising knots and their values.

    Beyond the knots the end values hold. NaN gives NaN.
    """
    above = torch.searchsorted(knots, arguments).clamp(1, knots.shape[-1] - 1)
    below = above - 1
    start = knots.gather(-1, below)
    share = (arguments - start) / (knots.gather(-1, above) - start)
    return Interpolated(torch.lerp(values.gather(-1, below), values.gather(-1, above), share.clamp(0, 1)), share)


class Inverse:
    """The inverse of a positive, monotonic function between two positive limits, tabulated in logarithms."""

    def __init__(self, function: Callable[[Tensor], Tensor], low: float, high: float) -> None:
        self._function = function
        self._log_limits = (math.log(low), math.log(high))
        self._tables: dict[torch.device, tuple[Tensor, Tensor]] = {}

    def _table(self, device: torch.device) -> tuple[Tensor, Tensor]:
        """Logarithms of the function's results, in rising order, and of their arguments."""
        if device not in self._tables:
            log_arguments = torch.linspace(*self._log_limits, _INVERSE_KNOTS, dtype=torch.float64)
            log_results, order = self._function(log_arguments.exp()).log().sort()
            self._tables[device] = (log_results.to(device), log_arguments[order].to(device))
        return self._tables[device]

    def __call__(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """The float64 arguments that give `values`, and where they had to be clamped to a limit."""
        log_results, log_arguments = self._table(values.device)
        found = interpolate(values.double().log().flatten(), log_results, log_arguments)
        clamped = (found.share < 0) | (found.share > 1)
        return found.values.exp().view_as(values), clamped.view_as(values)


@dataclass(frozen=True)
class Table2D:
    """A function of two variables, tabulated at even steps of each.

    Attributes:
        values: (rows, columns).
        rows: The first variable in the first row and in the last.
        columns: The second variable in the first column and in the last.
    """

    values: Tensor
    rows: Range
    columns: Range

    def at(self, row: Tensor, column: Tensor) -> Tensor:
        """The function where the two variables, which broadcast, have these values. Beyond a range its edge holds."""
        shape = np.broadcast_shapes(row.shape, column.shape)
        places = self.values.new_empty(*shape, 2)  # filled in place, which is faster than stacking
        places[..., 0] = _centred(column, self.columns)
        places[..., 1] = _centred(row, self.rows)
        batch = shape[0] if len(shape) > 2 else 1  # a CPU's threads share out only this axis
        found = functional.grid_sample(
            self.values.expand(batch, 1, -1, -1),
            places.view(batch, 1, -1, 2),
            padding_mode="border",
            align_corners=True,
        )
        return found.view(shape)


def _centred(values: Tensor, limits: Range) -> Tensor:
    """From -1 at the first limit to 1 at the second."""
    low, high = limits
    return (values - (low + high) / 2).div_((high - low) / 2)
