"""The log difference of all windows at once, with total variation on its slope and its intercept.

That is the estimator of Coila and Lavarello (2018). Its weight follows from the scatter that the spectra show.
"""

import math

import torch
from torch import Tensor

from qusnet.spectral.blocks import TINY, kept
from qusnet.spectral.classical import log_differences
from qusnet.spectral.lines import Line
from qusnet.spectral.ratio import Ratio
from qusnet.spectral.windows import Window

_WEIGHT = 0.6  # times a window's error and its size in blocks; the least error on simulated frames lies near it
_STEPS = 20  # of the alternating direction method of multipliers
_TO_DATA, _TO_GRADIENT = 0.3, 1.0  # its penalties, for a data term whose curvature is 1; these converge fastest
_RELAXATION = 1.6  # times each step towards the data, which saves a third of the steps


@kept
def _differences(size: int, device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
    """The (size, size) matrix D of forward differences, and the eigenvectors (as rows) and eigenvalues of D'D."""
    place = torch.arange(size, device=device)
    identity = torch.eye(size, device=device)
    angles = place * (math.pi / size)
    cosines = (angles[:, None] * (place + 0.5)).cos()
    forward = identity[(place + 1).clamp(max=size - 1)] - identity
    return forward, cosines / cosines.norm(dim=1, keepdim=True), 2 - 2 * angles.cos()


def least_variation(line: Line, weight: Tensor, steps: int = _STEPS) -> Tensor:
    """(frames, 2, rows, columns) slopes s and intercepts i that minimise, with the lines' own fields,

        sum of line.weight ((s centre + i - level)^2 + spread^2 (s - slope)^2) / 2 + weight (TV(s) + TV(i)).

    `weight` is (frames, 1, 1, 1).
    """
    level, slope, centre, spread, certainty = (values.transpose(1, 2) for values in line)  # (frames, 1, rows, columns)
    _, _, rows, columns = level.shape
    down, down_basis, down_values = _differences(rows, level.device)
    across, across_basis, across_values = _differences(columns, level.device)
    smoothing = 1 / (_TO_DATA / _TO_GRADIENT + down_values[:, None] + across_values)

    # Each window's data term is a quadratic in two unknowns, whose matrix is inverted once.
    of_slope, mixed = certainty * (centre.square() + spread.square()) + _TO_DATA, certainty * centre
    of_intercept = certainty + _TO_DATA
    determinant = of_slope * of_intercept - mixed.square()
    diagonal, off_diagonal = torch.cat([of_intercept, of_slope], 1) / determinant, -mixed / determinant
    pull = certainty * torch.cat([centre * level + spread.square() * slope, level], 1)

    mean = (certainty * level / centre).sum((2, 3), keepdim=True) / (certainty.sum((2, 3), keepdim=True) + TINY)
    maps = torch.cat([mean, torch.zeros_like(mean)], 1).expand_as(pull)
    data_debt, gradient_debt = torch.zeros_like(pull), pull.new_zeros(2, *pull.shape)
    threshold = weight / _TO_GRADIENT
    least_square = threshold.square() + TINY
    for _ in range(steps):
        wanted = torch.add(pull, maps - data_debt, alpha=_TO_DATA)
        fitted = maps.lerp(torch.addcmul(diagonal * wanted, off_diagonal, wanted.flip(1)), _RELAXATION)
        gradient = torch.stack([down @ maps, maps @ across.T]) + gradient_debt
        gradient_debt = gradient * (gradient.square().sum(0).clamp(min=least_square).rsqrt() * threshold)
        shrunk = torch.sub(gradient, gradient_debt, alpha=2)
        data_debt += fitted
        target = torch.add(down.T @ shrunk[0] + shrunk[1] @ across, data_debt, alpha=_TO_DATA / _TO_GRADIENT)
        maps = down_basis.T @ (down_basis @ target @ across_basis.T * smoothing) @ across_basis
        data_debt -= maps
    return maps


def regularised(ratio: Ratio, window: Window) -> Tensor:
    fit = log_differences(ratio, window)
    typical = fit.line.weight.masked_fill(~fit.is_known, torch.nan).nanmean((1, 2, 3), keepdim=True).nan_to_num(1)
    error = (fit.scatter / typical).sqrt()
    weight = _WEIGHT * error * math.sqrt(window.blocks)
    maps = least_variation(fit.line._replace(weight=fit.line.weight / typical), weight)
    return torch.where(fit.is_known, maps[:, :1].transpose(1, 2), torch.nan)
