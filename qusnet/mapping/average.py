"""The one way in which maps are averaged, over frames or over windows."""

import torch

from qusnet.stats.sums import Estimates


class Average:
    """A running mean of maps over their first axis that passes over NaN. Flags are united."""

    def __init__(self) -> None:
        self._totals: Estimates = {}
        self._counts: Estimates = {}

    def add(self, maps: Estimates) -> None:
        for name, values in maps.items():
            if values.is_floating_point():
                self._totals[name] = self._totals.get(name, 0) + values.nansum(0)
                self._counts[name] = self._counts.get(name, 0) + (~values.isnan()).sum(0, dtype=torch.int32)
                continue
            for layer in values:
                self._totals[name] = self._totals[name] | layer if name in self._totals else layer

    def result(self) -> Estimates:
        means = {name: self._totals[name] / count for name, count in self._counts.items()}
        return self._totals | means
