"""Effective scatterers per cubic millimetre: alpha over the volume of the beam."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from qusnet.mapping.flags import Flag, as_bits
from qusnet.mapping.pipeline import Chunk, MapSource
from qusnet.quantities import ALPHA, DENSITY, ENDINGS, FLAGS, is_uncounted
from qusnet.scan.scan import Scan
from qusnet.simulate.sheet import Sheet
from qusnet.simulate.sheet_match import matched
from qusnet.simulate.volumes import beam_volumes
from qusnet.stats.sums import Estimates

NEEDS_PROBE = f"{DENSITY} needs the beam's volume: give a probe (--probe), or a cohort with a probe column"
_MOST_COUNTED = 1.6  # log10 alpha. A bound above it is where the estimators end, and rules out no number of scatterers
_LEAST_COUNTED = -0.7  # log10 alpha. Networks end a little below it, however few the scatterers
# 90% margins in log10 of a beam's volume. Without RF the attenuation is assumed, and without a phase the pulse too.
_MARGINS = {"rf": 0.1, "iq": 0.17, "envelope": 0.22}


class Density(NamedTuple):
    """Per cubic millimetre, with its 90% interval. Where one end is infinite or zero, `value` is the other."""

    value: Tensor
    low: Tensor
    high: Tensor


class ScanBeam:
    """The beam that made a scan.

    Attributes:
        sheet: The probe, fitted to the scan.
        volumes: (depth, lines) in cubic millimetres.
        margin: Of their log10, at 90%. It grows with any difference between the probe's speckle and the scan's.
    """

    def __init__(self, scan: Scan, sheet: Sheet) -> None:
        match = matched(sheet, scan)
        _, rows, lines = scan.shape
        assert scan.geometry.depth_step
        depths = scan.geometry.start_depth + np.arange(rows) * scan.geometry.depth_step
        self.sheet = match.sheet
        self.volumes = torch.from_numpy(beam_volumes(self.sheet.probe, depths, lines))
        self.margin = math.hypot(_MARGINS[scan.signal], *np.log10(match.mismatch))


def density_of(log10_alpha: Tensor, low: Tensor, high: Tensor, volume: Tensor, margin: float) -> Density:
    """From log10 alpha with its bounds, and the beam's volume with its `margin`."""
    value = log10_alpha - volume.log10()
    below, above = (((bound - log10_alpha).square() + margin**2).sqrt() for bound in (low, high))
    least, greatest = 10 ** (value - below), 10 ** (value + above)
    is_too_developed, is_too_sparse = high > _MOST_COUNTED, log10_alpha < _LEAST_COUNTED
    return Density(
        value=torch.where(is_too_developed, least, torch.where(is_too_sparse, greatest, 10**value)),
        low=least.masked_fill(is_too_sparse & ~is_too_developed, 0),
        high=greatest.masked_fill(is_too_developed, math.inf),
    )


class DensitySource(MapSource):
    """The density from a source of alpha with its interval, after that source's own maps if they are `kept`."""

    def __init__(self, of_alpha: MapSource, beam: ScanBeam, kept: bool = True) -> None:
        self._of_alpha, self.beam = of_alpha, beam
        self.names = (*(of_alpha.names if kept else ()), *(DENSITY + ending for ending in ENDINGS))
        self.title, self.prefix = of_alpha.title, of_alpha.prefix
        self.cost, self.footprint = of_alpha.cost, of_alpha.footprint

    def maps(self, chunk: Chunk) -> Estimates:
        maps = self._of_alpha.maps(chunk)
        alpha, low, high = (maps[ALPHA + ending] for ending in ENDINGS)
        volumes = self.beam.volumes[:: chunk.stride[1], :: chunk.stride[2]].to(alpha.device)
        density = density_of(alpha, low, high, volumes, self.beam.margin)
        flags = as_bits({Flag.UNCOUNTED: is_uncounted(density.low, density.high)}) | maps.get(FLAGS, 0)
        return maps | {DENSITY + ending: each for ending, each in zip(ENDINGS, density, strict=True)} | {FLAGS: flags}
