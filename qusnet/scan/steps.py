"""Steps in brightness that run straight across every line: those of gain control, and the seams of focal zones."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from qusnet.scan.cell import Cell

_GROUPS = 3  # of lines, each of which must show a step
_FEWEST_CELLS = 4  # across a group
_SIDE_CELLS = 4  # on either side of a step, over which its size is taken
_SIGNIFICANT = 5.0  # deviations of what speckle gives
_LEAST_IN_GROUP = 0.5  # of the mean size
_ABRUPT = 0.6  # the share of a step that lies within a cell of it; a slope or a slanting border has less
_STAIRCASE = 2  # more steps one way than the other; a flat layer of tissue has as many each way
_DEVIATION_OVER_MEDIAN = 1.48
_ZERO_LEVEL = 1e-2  # of the mean amplitude: what a sample of zero counts as before the logarithm


class Steps(NamedTuple):
    """Their (depth,) amplitude `gain`, and whether they form a staircase, which only a scanner makes."""

    gain: Tensor
    is_staircase: bool


def _rises(profile: Tensor, side: int) -> Tensor:
    """(groups, depth): the mean of `side` samples from each one on, less that of as many before; 0 near the ends."""
    means = functional.avg_pool1d(profile, side, stride=1)
    return functional.pad(means[:, side:] - means[:, :-side], (side, side - 1))


def gain_steps(envelope: Tensor, cell: Cell) -> Steps:
    """Of (frames, depth, lines) envelopes in which NaN marks no echo."""
    _, depth, lines = envelope.shape
    side = round(_SIDE_CELLS * cell.depth)
    if depth < 4 * side or lines < _GROUPS * _FEWEST_CELLS * cell.lines:
        return Steps(torch.ones(depth, device=envelope.device), is_staircase=False)

    logs = envelope[:, :, :: max(int(cell.lines / 2), 1)].clamp(min=envelope.nanmean() * _ZERO_LEVEL).log().float()
    # Changes are averaged and then summed, so that lines which start or end make no step.
    changes = torch.stack([group.nanmean((0, 2)) for group in logs.diff(dim=1).tensor_split(_GROUPS, 2)])
    profile = functional.pad(changes.nan_to_num().cumsum(1), (1, 0))  # (groups, depth)
    by_group = _rises(profile, side)
    slope = by_group.mean(0).median()
    by_group = by_group - slope
    rise = by_group.mean(0)
    near = max(round(cell.depth), 1)
    sudden = _rises(profile, near).mean(0) - slope * near / side

    size = rise.abs()
    is_step = size > _SIGNIFICANT * _DEVIATION_OVER_MEDIAN * size[side:-side].median()
    is_step &= (by_group / rise > _LEAST_IN_GROUP).all(0) & (sudden / rise > _ABRUPT)
    sharpness = (rise + sudden).abs()
    is_step &= sharpness == functional.max_pool1d(sharpness[None], 2 * side + 1, stride=1, padding=side)[0]
    steps = torch.where(is_step, rise, 0)
    level = steps.cumsum(0)
    return Steps((level - level.median()).exp(), is_staircase=abs(int(steps.sign().sum())) >= _STAIRCASE)
