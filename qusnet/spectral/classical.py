"""The classical estimators of attenuation, in a window around each block. Results are (frames, rows, 1, columns).

They take the speed of sound for its usual value, and are NaN where too little of a window has a usable band.
"""

from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from qusnet.spectral.blocks import LOSS_PER_ROW, TINY, in_decibels
from qusnet.spectral.lines import Line, least_squares
from qusnet.spectral.ratio import Ratio
from qusnet.spectral.windows import Window

_FEWEST_BINS = 2.0  # that a window must be worth, if they were usable all over it
_LEAST_WEIGHT = 1e-3  # of a bin that counts as one


def _row_numbers(ratio: Ratio) -> Tensor:
    """(rows, 1, 1), from the middle one so that their squares keep their precision."""
    rows = ratio.power.shape[1]
    return torch.arange(rows, device=ratio.power.device)[:, None, None] - rows / 2


def _steady(ratio: Ratio) -> Ratio:
    """With each bin at one frequency all the way down. Its drift with depth would pass for a change of loss."""
    weights = ratio.weights.sum(3, keepdim=True) + TINY
    frequency = (ratio.frequency * weights).sum(1, keepdim=True) / weights.sum(1, keepdim=True)
    return ratio._replace(frequency=frequency, loss=ratio.loss * (frequency / ratio.frequency))


def spectral_difference(ratio: Ratio, window: Window) -> Tensor:
    """The fall of the ratio with depth, fitted as proportional to frequency. A change of backscatter misleads it."""
    ratio = _steady(ratio)
    weights = window.across(ratio.weights)
    decibels = ratio.decibels(window.across(ratio.power * ratio.weights) / (weights + TINY))
    row = _row_numbers(ratio)
    total = window.down(weights)
    middle = window.down(weights * row) / (total + TINY)

    def moment(values: Tensor) -> Tensor:
        """Of each bin: the weighted sum of the values times the rows' distance from the window's middle."""
        return window.down(weights * values * row) - middle * window.down(weights * values)

    fall = (ratio.frequency * moment(decibels)).sum(2, keepdim=True)
    leverage = (ratio.frequency.square() * moment(row)).sum(2, keepdim=True)
    is_known = leverage > _FEWEST_BINS * window.blocks * window.rows**2 / 12
    return torch.where(is_known, -fall / (LOSS_PER_ROW * leverage), torch.nan)


class LogDifference(NamedTuple):
    """The ratio in a window's near half over that in its far half, for each unit of loss between the two.

    Attributes:
        line: Through that spectrum. Its slope is the attenuation, and its intercept the change of backscatter.
        scatter: (frames, 1, 1, 1) variance of a bin about its line, times its weight.
    """

    line: Line
    scatter: Tensor

    @property
    def is_known(self) -> Tensor:
        return self.line.weight > _FEWEST_BINS


def log_differences(ratio: Ratio, window: Window) -> LogDifference:
    """A bin that is usable all over its window has a weight of 1."""
    ratio, halves = _steady(ratio), []
    across, power = window.across(ratio.weights), window.across(ratio.power * ratio.weights)
    for part in ((0, 0.5), (0.5, 1)):
        half = replace(window, part=part)
        total = half.down(across) + TINY
        loss, row = (half.down(across * values) / total for values in (ratio.loss, _row_numbers(ratio)))
        halves.append((total / half.blocks, in_decibels(half.down(power) / total) - loss, row))
    (near_share, near, near_row), (far_share, far, far_row) = halves

    distance = (far_row - near_row).clamp(min=1)
    weights = 2 * near_share * far_share / (near_share + far_share + TINY) * (2 * distance / window.rows).square()
    values, frequency = (near - far) / (LOSS_PER_ROW * distance), ratio.frequency
    line = least_squares(values, frequency, weights)
    squares = (weights * (values - line.at(frequency)).square()).sum(2, keepdim=True)
    bins = (weights > _LEAST_WEIGHT).sum(2, keepdim=True)
    scatter = (
        (squares / bins).masked_fill(bins == 0, torch.nan).flatten(1).nanmedian(1).values.nan_to_num()
    )  # whatever borders add to some windows
    return LogDifference(line, scatter[:, None, None, None])


def log_difference(ratio: Ratio, window: Window) -> Tensor:
    """The slope along frequency alone. A change of backscatter leaves it right, but one of scatterer size does not."""
    fit = log_differences(ratio, window)
    return torch.where(fit.is_known, fit.line.slope, torch.nan)
