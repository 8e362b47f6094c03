"""How alike neighbouring samples are. Echoes have passed the probe's band and beam, and so are more alike than noise.

Tensors are (frames, depth, lines) and scaled near 1. Samples that are not valid are zero.
"""

import math
from typing import NamedTuple

from torch import Tensor
from torch.nn import functional

from qusnet.scan.blocks import run_sums, sums_around
from qusnet.scan.signal import intensity_of, magnitude

TINY = 1e-30
_LAGS = (1, 2, 3, 4, 6, 8, 11, 16, 22, 32, 45, 64)
_WANTED = 0.84  # at the first lag below this, echoes are still alike even where their band is half as wide again
_TILE = (24, 8)  # lags along depth, and lines: some 20 cells
_ECHO_QUANTILE = 0.85  # of the tiles, which holds wherever a sixth of a frame is tissue
_BRIGHTEST_SHARE = 0.1  # these are echoes even in a frame that is nearly all noise
_ECHO_SPREAD = 1.6  # the most by which one scan's cells differ, from its tissue to its reflectors
_ROUNDING = 1e-6
_MOST_LINES = 64
_SHORTEST_LINE = 4  # lags
_CORRELATION_RANGE = (0.25, 0.99)  # from a cell of one lag to one of twelve


class Pairs(NamedTuple):
    """Sums over some pairs of samples: of their `likeness`, and of the mean `power` of each pair.

    For a complex signal the likeness is the product of one with the other's conjugate, and for an envelope the
    difference between their intensities.
    """

    likeness: Tensor
    power: Tensor
    is_complex: bool

    def around(self, size: tuple[int, int]) -> "Pairs":
        return Pairs(sums_around(self.likeness, size), sums_around(self.power, size), self.is_complex)

    def across(self, width: int) -> "Pairs":
        return Pairs(run_sums(self.likeness, width, 2), run_sums(self.power, width, 2), self.is_complex)

    @property
    def correlation(self) -> Tensor:
        """The magnitude of the complex signal's. In developed speckle, <|I - I'|> / <I> is sqrt(1 - that^2)."""
        ratio = magnitude(self.likeness) / (self.power + TINY)
        return ratio if self.is_complex else (1 - ratio.square()).clamp(min=0).sqrt() * (self.power > 0)


def _pairs(signal: Tensor, intensity: Tensor, lag: int, axis: int, height: int) -> Pairs:
    """Of each sample and the one `lag` further along an axis, summed over runs of `height` rows."""
    length = signal.shape[axis] - lag
    first, second = intensity.narrow(axis, 0, length), intensity.narrow(axis, lag, length)
    if signal.is_complex():
        likeness = signal.narrow(axis, lag, length) * signal.narrow(axis, 0, length).conj()
    else:
        likeness = (first - second).abs_()
    power = first + second
    if intensity.amin() == 0:  # a pair counts only if both are there
        is_whole = (first > 0) & (second > 0)
        likeness, power = likeness * is_whole, power * is_whole
    likeness, power = run_sums(likeness, height, 1), run_sums(power, height, 1) / 2
    rows = -(-signal.shape[1] // height)
    missing = (0, signal.shape[2] - power.shape[2], 0, rows - power.shape[1])
    return Pairs(functional.pad(likeness, missing), functional.pad(power, missing), signal.is_complex())


def pairs_down(signal: Tensor, intensity: Tensor, lag: int, height: int) -> Pairs:
    """(frames, rows, lines), for rows of `height` samples."""
    return _pairs(signal, intensity, lag, axis=1, height=height)


def pairs_across(signal: Tensor, intensity: Tensor, height: int) -> Pairs:
    """Likewise for each line and the next, without the step of phase that a scanner may put between them."""
    pairs = _pairs(signal, intensity, lag=1, axis=2, height=height)
    if not pairs.is_complex:
        return pairs
    step = (pairs.likeness / (pairs.power + TINY)).sum(1, keepdim=True).sgn()
    return pairs._replace(likeness=pairs.likeness * step.conj())


class EchoLikeness(NamedTuple):
    """The correlation that a scan's echoes have `down` a line at some `lag`, and `across` from one line to the next."""

    lag: int
    down: float
    across: float

    @property
    def cell(self) -> tuple[float, float]:
        """Roughly, in samples: that of Gaussian echoes with these correlations."""
        return _gaussian_width(self.down, self.lag), _gaussian_width(self.across, 1)


def _gaussian_width(correlation: float, lag: int) -> float:
    held = min(max(correlation, _CORRELATION_RANGE[0]), _CORRELATION_RANGE[1])
    return lag * math.sqrt(math.log(4) / -math.log(held))


def _of_echoes(pairs: Pairs) -> float:
    """The median correlation of the tiles that are not far less correlated than the most correlated ones."""
    present = pairs.power > 0
    correlation, power = pairs.correlation[present], pairs.power[present]
    if not len(power):
        return 0.0
    brightest = power.topk(max(round(_BRIGHTEST_SHARE * len(power)), 1)).indices
    high = correlation.quantile(_ECHO_QUANTILE).maximum(correlation[brightest].median()).clamp(max=1)
    return float(correlation[correlation >= high ** (_ECHO_SPREAD**2) - _ROUNDING].median())


def echo_likeness(signal: Tensor, is_rf: bool) -> EchoLikeness:
    """At the lag that best tells them from noise."""
    _, depth, lines = signal.shape
    some_lines = signal[:, :, :: lines // _MOST_LINES + 1].contiguous()
    intensity = intensity_of(some_lines)
    lag, down = 1, 0.0
    for lag in _LAGS[is_rf:]:  # the analytic signal of white noise is correlated at a lag of 1
        down = _of_echoes(pairs_down(some_lines, intensity, lag, _TILE[0] * lag).across(_TILE[1]))
        if down < _WANTED or _SHORTEST_LINE * lag > depth:
            break
    some_rows = signal[:, ::lag].contiguous()
    across = _of_echoes(pairs_across(some_rows, intensity_of(some_rows), _TILE[0]).across(_TILE[1]))
    return EchoLikeness(lag, down, across)
