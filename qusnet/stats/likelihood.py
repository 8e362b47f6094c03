"""Maximum likelihood for laws without a closed-form estimate.

Once samples are condensed into weights on fixed nodes, scanning a whole table of laws is one matrix product. Newton's
method then refines the best.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from qusnet.arrays import row_argmax
from qusnet.stats.batching import AtOnce
from qusnet.stats.condense import Condensed, condensed, node_weights, nodes, occupied
from qusnet.stats.interpolation import Range
from qusnet.stats.newton import Objective, maximise, newton_step, stencil
from qusnet.stats.sums import PatchSums

LogDensity = Callable[[Tensor, Tensor], Tensor]
"""Takes amplitudes of unit mean square and points (..., parameters) that broadcast against them."""

_COARSE_NODES = 94  # for the scan, and for all of a window's search
_SCORES = AtOnce(1 << 20, times_on_gpu=256)
_LARGE_TABLE = 1000  # points, above which the scan is in single precision, for speed
_MOST_ITERATIONS = 100
_ON_BOUND = 1e-9  # allows for rounding


class _Table(NamedTuple):
    points: Tensor
    """(points, parameters)."""
    log_densities: Tensor
    """(points, nodes), float64."""
    for_scanning: Tensor
    """The same, in the precision of the scan."""


class Search:
    """Finds the point within bounds that maximises a `LogDensity` for each group.

    Args:
        limits: The bounds of each parameter.
        steps: Points along each axis of a regular table, or one number for that many quasi-random points.
        map_iterations: Newton iterations for the windows of a map. A regular table needs none, since its own
            neighbouring entries give a step. Patches and regions are always refined until they converge.
        table_limits: Limits of the table, if they are narrower than the bounds.
    """

    def __init__(
        self,
        log_density: LogDensity,
        limits: Sequence[Range],
        steps: Sequence[int] | int,
        map_iterations: int = 0,
        table_limits: Sequence[Range] | None = None,
    ) -> None:
        self.log_density = log_density
        self.steps = steps
        self.map_iterations = map_iterations
        self.limits = np.array(limits).T  # (2, parameters)
        self.table_limits = np.array(table_limits or limits).T
        self._tables: dict[torch.device, _Table] = {}

    def __call__(self, patches: PatchSums) -> tuple[Tensor, Tensor]:
        """(groups, parameters) best points, NaN for constant groups; and where a parameter lies on a bound."""
        samples = patches.standardised
        weights = node_weights(samples.float(), _COARSE_NODES).double()
        points = self._scan(weights)
        points[~patches.varies] = torch.nan

        low, high = points.new_tensor(self.limits)
        if not patches.in_map:
            points = maximise(self._objective(condensed(samples)), points, low, high, _MOST_ITERATIONS)
        elif self.map_iterations:
            points = maximise(self._objective(occupied(weights)), points, low, high, self.map_iterations)
        return points, (points <= low + _ON_BOUND) | (points >= high - _ON_BOUND)

    def _objective(self, samples: Condensed) -> Objective:
        def mean_log_density(groups: Tensor, trials: Tensor) -> Tensor:
            at_nodes = self.log_density(samples.amplitudes[groups, None], trials[:, :, None])  # (groups, trials, nodes)
            return (at_nodes * samples.weights[groups, None]).sum(2)

        return mean_log_density

    def _table(self, device: torch.device) -> _Table:
        if device not in self._tables:
            points = self._within_table(self._fractions().to(device))
            log_densities = self.log_density(nodes(_COARSE_NODES, device), points[:, None])
            for_scanning = log_densities.float() if len(points) > _LARGE_TABLE else log_densities
            self._tables[device] = _Table(points, log_densities, for_scanning)
        return self._tables[device]

    def _fractions(self) -> Tensor:
        """The table's (points, parameters) within the unit cube. In a regular table the last parameter runs fastest."""
        if isinstance(self.steps, int):
            return torch.quasirandom.SobolEngine(self.limits.shape[1]).draw(self.steps, dtype=torch.float64)
        axes = [torch.linspace(0, 1, count, dtype=torch.float64) for count in self.steps]
        return torch.cartesian_prod(*axes).view(-1, len(axes))

    def _within_table(self, fractions: Tensor) -> Tensor:
        low, high = fractions.new_tensor(self.table_limits)
        return torch.lerp(low, high, fractions)

    def _scan(self, weights: Tensor) -> Tensor:
        """(groups, nodes) weights -> the best (groups, parameters) that the table alone can give."""
        table = self._table(weights.device)
        at_once = _SCORES.items(weights.device, each=len(table.points))
        batches = weights.to(table.for_scanning.dtype).split(at_once)
        best = torch.cat([row_argmax(batch @ table.for_scanning.T) for batch in batches])
        if isinstance(self.steps, int):
            return table.points[best]
        return self._within_table(_between_entries(table.log_densities, self.steps, best, weights))


def _between_entries(log_densities: Tensor, steps: Sequence[int], best: Tensor, weights: Tensor) -> Tensor:
    """One Newton step from each group's `best` row of a regular table, as (groups, parameters) fractions of it."""
    size = len(steps)
    counts = best.new_tensor(steps)
    strides = best.new_tensor([math.prod(steps[axis + 1 :]) for axis in range(size)])
    place = best[:, None] // strides % counts  # (groups, parameters)
    centre = place.clamp(torch.ones_like(counts), counts - 2)  # with a neighbour on every side

    offsets = stencil(size, best.device).long()
    neighbours = ((centre + offsets[:, None]) * strides).sum(2)  # (offsets, groups) rows of the table
    values = [torch.linalg.vecdot(log_densities.index_select(0, rows), weights) for rows in neighbours]
    nowhere = torch.zeros_like(place, dtype=torch.bool)
    step = newton_step(torch.stack(values, 1), size, at_low=nowhere, at_high=nowhere)
    return (centre + step.clamp(-1, 1)) / (counts - 1)
