"""The mean of a map within a region, for quantities that only a window or a network defines."""

import math
from dataclasses import dataclass

from scipy import special
from torch import Tensor

from qusnet.quantities import Quantity
from qusnet.stats.intervals import UNKNOWN, Estimate


@dataclass
class MapMean:
    """Running sums of a map's values, which pass over NaN. `pixels` counts those too."""

    pixels: int = 0
    count: int = 0
    total: float = 0.0
    squares: float = 0.0

    def add(self, values: Tensor) -> None:
        known = values[~values.isnan()].double()
        self.pixels += values.numel()
        self.count += len(known)
        self.total += float(known.sum())
        self.squares += float(known.square().sum())

    @property
    def value(self) -> float:
        return self.total / self.count if self.count else math.nan

    def estimate(self, windows: float, quantity: Quantity, shared_margin: float = 0.0) -> Estimate:
        """With a 90% interval from the map's own scatter, for a region that is worth so many independent `windows`.

        The `shared_margin` is for errors that all the windows have in common.
        """
        if not self.count:
            return UNKNOWN
        variance = max(self.squares / self.count - self.value**2, 0)
        margin = float(special.stdtrit(max(windows, 1), 0.95)) * math.sqrt(variance / windows)
        margin = math.hypot(margin, shared_margin)
        least, greatest = quantity.answers
        return Estimate(self.value, max(self.value - margin, least), min(self.value + margin, greatest))
