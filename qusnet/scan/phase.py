"""Making the phase of a complex (frames, depth, lines) signal change slowly, so that it can be interpolated."""

import torch
from torch import Tensor
from torch.nn import functional

from qusnet.scan.signal import intensity_of, magnitude, smooth

_CENTROID_CELLS = 12  # deviation of the smoothing along depth: speckle averages out, and attenuation's shift does not
_PAIR_OF_BANDS = 96  # samples along depth
_MOST_PAIRS = 8
_CLEARLY_BETTER = 0.02  # in mean cosine; on a tie the lines are left as they are
_TINY = 1e-30  # keeps padding from dividing by zero


def _compressed(signal: Tensor) -> Tensor:
    """The signal with its phase kept and its amplitude square-rooted, so that no bright echo dominates a sum."""
    return signal * intensity_of(signal).add_(_TINY).rsqrt_().sqrt_()


def _turned_back(phase: Tensor) -> Tensor:
    return torch.polar(torch.ones_like(phase), -phase)


def demodulate(signal: Tensor, cell_depth: float) -> Tensor:
    """Shift a complex signal to baseband at its local spectral centroid; `cell_depth` is in samples."""
    tame = _compressed(signal)
    lag_one = (tame[:, 1:] * tame[:, :-1].conj()).sum(2)  # (frames, depth - 1)
    turns = smooth(lag_one, _CENTROID_CELLS * cell_depth).angle()  # radians per sample
    phase = functional.pad(turns.double().cumsum(1), (1, 0))
    phase = phase.remainder(2 * torch.pi).to(turns.dtype)  # (frames, depth)
    return signal * _turned_back(phase)[:, :, None]


def _steps_by_band(signal: Tensor) -> Tensor:
    """(frames, bands, lines - 1) complex coherence of neighbouring lines, in an even number of bands of depth."""
    tame = _compressed(signal)
    pairs = min(max(signal.shape[1] // _PAIR_OF_BANDS, 1), _MOST_PAIRS)
    products = (tame[:, :, 1:] * tame[:, :, :-1].conj()).tensor_split(2 * pairs, 1)
    return torch.stack([band.sum(1) / (magnitude(band).sum(1) + _TINY) for band in products], 1)


def align_lines(signal: Tensor) -> Tensor:
    """Remove the phase steps between neighbouring lines, which scanners may scramble.

    The common step always goes. Each pair's own goes only in frames whose upper and lower halves agree on it, since
    otherwise it is the speckle's and carries information. A slanting reflector has a step of its own, so bands of depth
    count alike however bright they are, and those that oppose the rest are left out.
    """
    if signal.shape[2] < 2:
        return signal
    bands = _steps_by_band(signal)
    common = bands.sum((1, 2)).angle()[:, None]  # (frames, 1)
    upper, lower = (half.sum(1).angle() for half in bands.chunk(2, 1))  # (frames, lines - 1)
    with_each_other = (upper - lower).cos().mean(1, keepdim=True)
    with_common = ((upper - common).cos() + (lower - common).cos()).mean(1, keepdim=True) / 2

    rough = bands.sum(1).angle()
    support = (bands.angle() - rough[:, None]).cos().clamp(min=0)
    own = (bands * support).sum(1).angle()  # (frames, lines - 1)

    steps = torch.where(with_each_other > with_common + _CLEARLY_BETTER, own, common)
    phase = functional.pad(steps.cumsum(1), (1, 0))  # (frames, lines)
    return signal * _turned_back(phase)[:, None, :]
