"""Maximum likelihood for laws without a closed-form estimate.

Each group's samples are spread over a few fixed nodes, with the weights of cubic interpolation, so that a weighted sum
over the nodes equals the sum over the samples for any smooth log-density. Scanning a whole table of laws is then one
matrix product, and Newton's method refines the best.
"""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
import torch
from torch import Tensor

from qusnet.arrays import row_argmax
from qusnet.stats.newton import maximise, newton_step, stencil
from qusnet.stats.sums import PatchSums

LogDensity = Callable[[Tensor, Tensor], Tensor]
"""Takes amplitudes of unit mean square and points (..., parameters) that broadcast against them."""

_FIRST, _LAST = -9.0, 19.0  # the nodes' span, which covers amplitudes from 1e-32 to 1000
_COARSE, _FINE = 94, 1400
_SCORES_AT_ONCE = 1 << 20


def _warp(amplitude: Tensor) -> Tensor:
    """Nodes are even in this. They thin out towards zero, where log-densities are nearly linear in ln A."""
    log = amplitude.log() / 2
    return 2 * ((log.abs() + (log * log + 1).sqrt()).log().copysign(log) + (1 + amplitude).log())


@cache
def _nodes(count: int, device: torch.device) -> Tensor:
    log = torch.linspace(-100, 9, 1 << 19, dtype=torch.float64)
    return torch.tensor(np.exp(np.interp(np.linspace(_FIRST, _LAST, count), _warp(log.exp()), log))).to(device)


def node_weights(samples: Tensor, count: int) -> Tensor:
    """(groups, n) samples, NaN where absent -> (groups, count) weights that sum to 1."""
    share = samples * 0 + 1
    share = (share / share.nansum(1, keepdim=True)).nan_to_num_(0)
    position = ((_warp(samples) - _FIRST) * ((count - 1) / (_LAST - _FIRST))).nan_to_num_(1).clamp_(1, count - 2.001)
    first = position.long().sub_(1)
    t = position.sub_(position.floor())
    outer, inner = t * (t - 1) * share / 6, (t + 1) * (t - 2) * share / 2
    weights = samples.new_zeros(len(samples), count)
    for offset, weight in enumerate((outer * (2 - t), inner * (t - 1), -inner * t, outer * (t + 1))):
        weights[:, offset:].scatter_add_(1, first, weight)
    return weights


def _occupied(weights: Tensor) -> tuple[Tensor, Tensor]:
    """Only the nodes that carry weight, and their weights."""
    used = weights.abs().nan_to_num().topk(max(int((weights.nan_to_num() != 0).sum(1).max()), 1), sorted=False).indices
    return _nodes(weights.shape[1], weights.device)[used], weights.gather(1, used)


def condensed(samples: Tensor) -> tuple[Tensor, Tensor]:
    """A few hundred float64 nodes and weights for each group of samples, which have a mean square of 1."""
    return _occupied(node_weights(samples, _FINE).double())


class Search:
    """Finds the point within bounds that maximises a `LogDensity` for each group.

    Args:
        steps: Points along each axis of a regular table, or one number for that many quasi-random points.
        map_iterations: Newton iterations for the windows of a map. A regular table needs none, since its own
            neighbouring entries give a step. Patches and regions are always refined until they converge.
        table_limits: Limits of the table, if they are narrower than the bounds.
    """

    def __init__(
        self,
        log_density: LogDensity,
        limits: Sequence[tuple[float, float]],
        steps: Sequence[int] | int,
        map_iterations: int = 0,
        table_limits: Sequence[tuple[float, float]] | None = None,
    ) -> None:
        self.log_density, self.steps, self.map_iterations = log_density, steps, map_iterations
        self.limits = np.array(limits).T
        self.table_limits = np.array(table_limits or limits).T
        self._tables: dict[torch.device, tuple[Tensor, Tensor, Tensor]] = {}

    def _table(self, device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
        """(points, parameters), their (points, nodes) log-densities, and those again in the precision for scanning."""
        if device not in self._tables:
            if isinstance(self.steps, int):
                unit = torch.quasirandom.SobolEngine(self.limits.shape[1]).draw(self.steps, dtype=torch.float64)
            else:
                unit = torch.cartesian_prod(
                    *(torch.linspace(0, 1, count, dtype=torch.float64) for count in self.steps)
                ).view(-1, len(self.steps))
            points = self._within_table(unit.to(device))
            table = self.log_density(_nodes(_COARSE, device), points[:, None])
            self._tables[device] = (points, table, table.float() if len(points) > 1000 else table)
        return self._tables[device]

    def _scan(self, weights: Tensor) -> Tensor:
        points, table, quick = self._table(weights.device)
        at_once = max(_SCORES_AT_ONCE * (256 if weights.is_cuda else 1) // len(points), 1)
        best = torch.cat([row_argmax(part @ quick.T) for part in weights.to(quick.dtype).split(at_once)])
        if isinstance(self.steps, int):
            return points[best]
        counts = best.new_tensor(self.steps)
        strides = best.new_tensor([int(np.prod(self.steps[axis + 1 :])) for axis in range(len(counts))])
        place = best[:, None] // strides % counts
        centre = place.clamp(torch.ones_like(counts), counts - 2)
        neighbours = ((centre + stencil(len(counts), best.device).long()[:, None]) * strides).sum(2)
        around = torch.stack([torch.linalg.vecdot(table.index_select(0, rows), weights) for rows in neighbours], 1)
        unbound = torch.zeros_like(place, dtype=torch.bool)
        place = centre + newton_step(around, len(counts), unbound, unbound).clamp(-1, 1)
        return self._within_table(place / (counts - 1))

    def _within_table(self, fractions: Tensor) -> Tensor:
        low, high = fractions.new_tensor(self.table_limits)
        return torch.lerp(low, high, fractions)

    def __call__(self, patches: PatchSums) -> tuple[Tensor, Tensor]:
        """(groups, parameters) best points, NaN for constant groups; and where a parameter lies on a bound."""
        samples = patches.standardised
        weights = node_weights(samples.float(), _COARSE).double()
        points = self._scan(weights)
        points[~(patches.limits[:, 0] < patches.limits[:, 2])] = torch.nan
        low, high = points.new_tensor(self.limits)

        iterations = self.map_iterations if patches.in_map else 100
        if iterations:
            nodes, weights = _occupied(weights) if patches.in_map else condensed(samples)

            def objective(rows: Tensor, trials: Tensor) -> Tensor:
                return (self.log_density(nodes[rows, None], trials[:, :, None]) * weights[rows, None]).sum(2)

            points = maximise(objective, points, low, high, iterations)
        return points, ((points <= low + 1e-9) | (points >= high - 1e-9))
