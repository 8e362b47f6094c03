"""Maximising many small, smooth functions at once, within bounds."""

from collections.abc import Callable
from functools import cache
from itertools import combinations

import torch
from torch import Tensor

Objective = Callable[[Tensor, Tensor], Tensor]
"""Takes problem numbers (problems,) and points (problems, points, parameters); gives (problems, points) values."""

_STEP_LENGTHS = (1.0, 0.3, 0.08, 0.01)
_SETTLED = 1e-10  # after a step that gains this little, the next would gain about its square


@cache
def stencil(size: int, device: torch.device) -> Tensor:
    """(points, size) offsets for central differences: the centre, then each axis and pair, forwards and backwards."""
    axes = torch.eye(size, dtype=torch.float64)
    forwards = torch.stack([*axes, *(first + second for first, second in combinations(axes, 2))])
    return torch.cat([0 * axes[:1], forwards, -forwards]).to(device)


def newton_step(values: Tensor, size: int, at_low: Tensor, at_high: Tensor) -> Tensor:
    """An uphill step, in units of the offsets, from values on the `stencil`. Parameters that press on a bound stay."""
    forwards, backwards = values[:, 1:].chunk(2, 1)
    slope = (forwards - backwards)[:, :size] / 2
    bend = 2 * values[:, :1] - forwards - backwards
    curvature = torch.diag_embed(bend[:, :size])
    for column, (first, second) in enumerate(combinations(range(size), 2), size):
        curvature[:, first, second] = curvature[:, second, first] = (
            bend[:, column] - bend[:, first] - bend[:, second]
        ) / 2
    free = ~((at_low & (slope < 0)) | (at_high & (slope > 0))) & values.isfinite().all(1, keepdim=True)
    strengths, directions = torch.linalg.eigh(torch.where(free[:, :, None] & free[:, None], curvature, 0))
    along = (directions * torch.where(free, slope, 0)[:, :, None]).sum(1)
    return (directions * (along / strengths.abs().clamp(min=1e-14))[:, None]).sum(2) * free


def maximise(objective: Objective, start: Tensor, low: Tensor, high: Tensor, iterations: int) -> Tensor:
    """Newton's method on finite differences, from float64 (problems, parameters) points whose scale is about 1.

    A problem drops out once it stops improving, so its result does not depend on the others.
    """
    points, size = start.clone(), start.shape[1]
    rows = start.isfinite().all(1).nonzero()[:, 0]
    spacing = torch.full_like(start[:, :1], 2e-4)
    lengths = start.new_tensor(_STEP_LENGTHS)[:, None]
    for _ in range(iterations):
        if len(rows) == 0:
            break
        here, unit = points[rows], spacing[rows]
        values = objective(rows, here[:, None] + unit[:, None] * stencil(size, start.device))
        step = newton_step(values, size, here <= low, here >= high) * unit
        step /= (step.abs().amax(1, keepdim=True) / 2).clamp(min=1)
        trials = (here[:, None] + lengths * step[:, None]).clamp(low, high)
        best, choice = objective(rows, trials).nan_to_num(-torch.inf).max(1)
        gain = best - values[:, 0]
        points[rows] = torch.where(
            gain[:, None] > 0, trials[torch.arange(len(rows), device=start.device), choice], here
        )
        # Near the edge of a law's support the stencil itself can fall outside.
        cramped = ~values.isfinite().all(1) & (unit[:, 0] > 1e-6)
        spacing[rows[cramped]] /= 10
        rows = rows[(gain > _SETTLED) | cramped]
    return points
