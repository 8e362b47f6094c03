"""The power of the receiver's noise at each depth, told from a frame itself.

Gain control makes noise change with depth, but all lines share it, so it shows most in a depth's darkest speckle.
That speckle is noise as far as it is less correlated than echoes are. Tensors are (frames, rows, columns) over blocks.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from qusnet.scan.blocks import closed, greatest_around, running_median, sums_around
from qusnet.scan.coherence import TINY, EchoLikeness, Pairs
from qusnet.scan.signal import intensity_of

BLOCK_CELLS = (1.5, 1.5)
WINDOW = (5, 3)
"""Blocks, or 34 cells: the smallest patch that can be told from a gap between sparse scatterers."""
_WINDOW_CELLS = WINDOW[0] * WINDOW[1] * BLOCK_CELLS[0] * BLOCK_CELLS[1]
_POOLED_ROWS = (5, 1)
_STEADY_ROWS = 15  # over which a depth's echoes set the standard, so that an interface does not
_DARK_POWER = 2  # a window 3 dB above the darkest counts a quarter
_BRIGHT_QUANTILE = 0.85
_LEAST_DILUTION = 0.3
_LOUDEST = 1.5  # of the darkest speckle's power, which is uncertain by that much
_SIGNIFICANCE = 1.5  # standard errors by which a correlation must fall short, on top of the ranges below

# Each is a range over which the share of noise rises from 0 to 1.
_FINER_THAN_ANY_ECHO = (1.45, 2.2)  # ratio of cells along depth. Attenuation alone narrows a band by up to 1.5
_FINER_THAN_BESIDE = (1.2, 1.8)  # ratio of cells' areas, against the echoes at that depth
_ENVELOPE_CAUTION = 1.2  # on those ratios: in an envelope, sparse scatterers look this much finer than speckle
_LEAST_TELLING = 0.35  # a correlation of echoes below this cannot be told from none
_ALIKE_ACROSS = 0.62  # more than this says nothing against darker speckle, since layers and fibres have far more

_SEGMENT_CELLS = 12
_SHORTEST_SEGMENT = 32
_FLOOR_LINES = 24
_FLOOR_QUANTILE = 0.1  # of the frequencies
_FLOOR_BINS = 5
_FLOOR_BIAS = 1.3  # by which the least of such uncertain values falls short
_OUT_OF_BAND = 0.03  # of the spectrum's peak, at any depth
_RF_BAND = (0.03, 0.47)  # cycles per sample within which the analytic signal is whole


class _Speckle(NamedTuple):
    """Of some of each row's windows; all are (frames, rows, 1)."""

    down: Tensor
    across: Tensor
    cells: Tensor


def _pooled(down: Tensor, across: Tensor, weights: Tensor) -> _Speckle:
    """The weighted means of windows' correlations."""
    sums = torch.stack([down * weights, across * weights, weights]).sum(3, keepdim=True)
    total_down, total_across, total = sums_around(sums.flatten(0, 1), _POOLED_ROWS).unflatten(0, (3, -1))
    windows = (total / (_POOLED_ROWS[0] * WINDOW[1])).clamp(min=1)  # that do not overlap
    return _Speckle(total_down / (total + TINY), total_across / (total + TINY), windows * _WINDOW_CELLS)


def _ramp(values: Tensor, limits: tuple[float, float]) -> Tensor:
    return ((values - limits[0]) / (limits[1] - limits[0])).clamp(0, 1)


def _fineness(correlation: Tensor, of_echoes: Tensor, cells: Tensor) -> Tensor:
    """How many times shorter than the echoes' a cell surely is, for Gaussian spectra; at least 1."""
    at_most = correlation + _SIGNIFICANCE * (1 - of_echoes.square()) / (2 * cells).sqrt()
    ratio = at_most.clamp(TINY, 1).log() / of_echoes.clamp(TINY, 0.999).log()
    return (ratio * (of_echoes > _LEAST_TELLING)).clamp(min=1).sqrt()


def _standard(correlation: Tensor, at_most: float) -> Tensor:
    return correlation.minimum(running_median(correlation, _STEADY_ROWS, 1)).clamp(max=at_most)


def _noise_share(dark: _Speckle, bright: _Speckle, echoes: EchoLikeness, is_complex: bool) -> Tensor:
    """(frames, rows, 1): how much of the darkest speckle's power is noise."""
    than_any = _fineness(dark.down, torch.full_like(dark.down, echoes.down), dark.cells)
    than_beside = _fineness(dark.down, _standard(bright.down, echoes.down), dark.cells)
    if is_complex:
        than_beside = than_beside * _fineness(dark.across, _standard(bright.across, _ALIKE_ACROSS), dark.cells)
    else:  # whose low correlations are too uncertain to judge the lines by
        than_any, than_beside = than_any / _ENVELOPE_CAUTION, than_beside / _ENVELOPE_CAUTION
    return _ramp(than_any, _FINER_THAN_ANY_ECHO).maximum(_ramp(than_beside, _FINER_THAN_BESIDE))


def noise_power(power: Tensor, down: Pairs, across: Pairs, echoes: EchoLikeness, white: Tensor) -> Tensor:
    """(frames, rows, 1).

    Args:
        power: Each window's mean, or NaN where it has too few samples.
        down: The blocks' pairs, as is `across`.
        white: (frames, rows, 1) power of the part of the noise that is known to be white.
    """
    correlations = down.around(WINDOW).correlation, across.around(WINDOW).correlation
    darkest = power.nan_to_num(torch.inf).amin(2, keepdim=True)
    dark_weights = ((darkest / power) ** _DARK_POWER).nan_to_num()
    bright_weights = (power / power.nanquantile(_BRIGHT_QUANTILE, 2, keepdim=True)).clamp(max=1).nan_to_num()
    dark, bright = _pooled(*correlations, dark_weights), _pooled(*correlations, bright_weights)
    dark_power = (power.nan_to_num() * dark_weights).sum(2, keepdim=True) / (dark_weights.sum(2, keepdim=True) + TINY)

    # White noise dilutes a correlation by its share. Only what that leaves unexplained points to more noise.
    white = white.minimum(dark_power)
    rest = dark_power - white
    dilution = (rest / (dark_power + TINY)).clamp(min=_LEAST_DILUTION)
    dark = dark._replace(down=dark.down / dilution, across=dark.across / dilution)
    noise = white + rest * _noise_share(dark, bright, echoes, down.is_complex)

    # Noise changes slowly, so it also lies where a pocket is too narrow for a window, or a layer hides it.
    # What is louder than a depth's darkest speckle is not its noise, but distortion of brighter echoes nearby.
    nearby = closed(greatest_around(noise, (WINDOW[0], 1)), (_STEADY_ROWS, 1))
    return torch.where(nearby < _LOUDEST * dark_power, nearby.minimum(dark_power), noise)


def white_floor(signal: Tensor, cell_depth: float, is_rf: bool, rows: int) -> Tensor:
    """(frames, rows, 1) power of white noise as strong as the spectrum's faintest part, at even steps of depth.

    That sees noise far below the echoes, but too little of any that a filter has narrowed.
    """
    frames, depth, lines = signal.shape
    size = max(round(_SEGMENT_CELLS * cell_depth), _SHORTEST_SEGMENT)
    if size > depth or not signal.is_complex():
        return signal.real.new_zeros(frames, rows, 1)
    segments = signal[:, :, :: lines // _FLOOR_LINES + 1].unfold(1, size, size)  # (frames, segments, lines, size)
    taper = torch.blackman_window(size, device=signal.device)
    spectra = intensity_of(torch.fft.fft(segments * taper)) / taper.square().sum()
    if is_rf:
        spectra = spectra[..., round(_RF_BAND[0] * size) : round(_RF_BAND[1] * size)] / 2  # it fills half the bins
    typical = spectra.median(2).values / math.log(2)  # the mean of exponential values, whatever a wire adds to a few
    typical = functional.avg_pool1d(typical, _FLOOR_BINS, stride=1)
    floor = _FLOOR_BIAS * typical.quantile(_FLOOR_QUANTILE, 2)  # (frames, segments)
    floor = -closed(-floor[..., None], (3, 1))[..., 0]  # a clipped echo's harmonics stay out of the next segment
    # Where echoes fill the band, as in sparingly sampled IQ, its faintest part is not noise.
    has_room = (floor < _OUT_OF_BAND * typical.amax(2)).any(1, keepdim=True)
    return functional.interpolate((floor * has_room + TINY).log()[:, None], rows, mode="linear").exp().mT
