"""A region's scatterer density: a network's alpha for the region alone, over the beam's volume there.

The posterior is not used. Below an alpha of about 0.5, scatterers leave the HK law, and its alpha reads twice too high.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

import torch
from torch import Tensor

from qusnet.mapping.model import Model
from qusnet.mapping.networks import NetworkSource
from qusnet.mapping.scatterers import ScanBeam, density_of
from qusnet.scan.scan import Scan
from qusnet.simulate.sheet import Sheet
from qusnet.stats.intervals import Estimate
from qusnet.study.measuring.estimates import NO_ECHO, Measured
from qusnet.study.measuring.opinion import shipped_maps

LOWER_BOUND = "lower bound: too developed to count"
UPPER_BOUND = "upper bound: too sparse to count"
_SMALL_WIDENING = 1.4  # of the margins of a small region, which a network draws towards the middle of its range


class Counter(NamedTuple):
    """What a scan's scatterers are counted with. `of_alpha` is the `model`'s source for that scan."""

    beam: ScanBeam
    model: Model
    of_alpha: NetworkSource


def counting_model(models: Mapping[str, Model]) -> tuple[str, Model]:
    """The first of the user's that gives alpha with an interval, or else `maps`; with its short name."""
    able = (each for each in models.items() if each[1].counts_scatterers)
    return next(able, None) or ("maps", shipped_maps())


def counter_of(scan: Scan, probe: Sheet, models: Mapping[str, Model]) -> Counter:
    name, model = counting_model(models)
    return Counter(ScanBeam(scan, probe), model, model.source(scan, name))


@dataclass
class RegionCount:
    """Gathers some frames of one region."""

    is_small: bool
    alphas: list[Estimate] = field(default_factory=list)
    log10_volumes: list[float] = field(default_factory=list)

    def add(self, log10_alpha: Estimate, volumes: Tensor) -> None:
        """The mean over a frame's samples, and the beam's volumes at them in cubic millimetres."""
        if math.isfinite(log10_alpha.value):
            self.alphas.append(log10_alpha)
            self.log10_volumes.append(float(volumes.log10().mean()))

    def density(self, counter: Counter) -> Measured:
        """Frames share the network's errors, so more of them do not narrow the interval."""
        if not self.alphas:
            return NO_ECHO
        value, low, high = torch.tensor(self.alphas).mean(0)
        if self.is_small:
            low, high = (value + _SMALL_WIDENING * (bound - value) for bound in (low, high))
        volume = torch.tensor(10 ** fmean(self.log10_volumes))
        estimate = Estimate(*map(float, density_of(value, low, high, volume, counter.beam.margin)))
        if math.isinf(estimate.high):
            return Measured(estimate, LOWER_BOUND)
        if not estimate.low:
            return Measured(estimate, UPPER_BOUND)
        return Measured(estimate, f"{counter.of_alpha.title} over the beam's volume")
