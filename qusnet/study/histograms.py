"""Histograms of samples, beside the densities of the laws fitted to them."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qusnet.stats.laws import LAWS
from qusnet.study.fitting import Fit
from qusnet.study.records import FittedRegion

_LAST_PERCENTILE = 99.7  # a long tail would squeeze the rest into a few bins
_ENVELOPE_BINS, _ENVELOPE_POINTS = 60, 200
_SHAPE_BINS, _SHAPE_POINTS = 12, 100
_BEST_SHOWN = 4


class Example(NamedTuple):
    """A region with its (n,) envelope samples."""

    region: FittedRegion
    samples: NDArray


class Curve(NamedTuple):
    """A fitted law's `density` at `x`."""

    fit: Fit
    x: NDArray
    density: NDArray


@dataclass(frozen=True)
class Histogram:
    """(bins,) `heights` as a density, between (bins + 1,) `edges`."""

    edges: NDArray
    heights: NDArray
    curves: list[Curve]


def envelope_histogram(example: Example) -> Histogram:
    """With the region's best fits, and Rayleigh's for comparison."""
    samples = example.samples
    edges = np.linspace(0, np.percentile(samples, _LAST_PERCENTILE), _ENVELOPE_BINS + 1)
    width = edges[1]
    counts, _ = np.histogram(samples, edges)
    x = np.linspace(width / 4, edges[-1], _ENVELOPE_POINTS)  # some densities are infinite at 0
    shown = [fit for fit in example.region.fits if fit.rank <= _BEST_SHOWN or fit.family == "rayleigh"]
    curves = [_curve(fit, x) for fit in shown if math.isfinite(fit.ks)]
    return Histogram(edges, counts / len(samples) / width, curves)


def shape_histogram(values: NDArray, fit: Fit) -> Histogram:
    """Of one parameter over regions, with the law that was fitted to it."""
    known = values[~np.isnan(values)]
    heights, edges = np.histogram(known, _SHAPE_BINS, density=True)
    x = np.linspace(known.min(), known.max(), _SHAPE_POINTS)
    return Histogram(edges, heights, [_curve(fit, x)])


def _curve(fit: Fit, x: NDArray) -> Curve:
    return Curve(fit, x, LAWS[fit.family].pdf(x, **fit.parameters))
