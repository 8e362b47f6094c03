"""What real samples say of themselves: RF, I and Q in turn, or a linear envelope."""

import numpy as np
from numpy.typing import NDArray

from qusnet.errors import InputError
from qusnet.scan.compression import refuse_picture, scaled

_OSCILLATING = -0.2  # RF's autocorrelation along depth dips well below this, half a cycle away
_ALTERNATING = 0.1  # how much better I correlates with the next I than with Q; in RF the order is reversed
_WHITE = 0.3  # neighbouring samples of noise alone correlate by less than this
_SHORTEST_LINE = 24  # samples; fewer give no autocorrelation to go by
_LINES_SAMPLED, _LONGEST_LINE, _MOST_LAGS = 64, 8192, 64  # bound the time that a huge frame takes

_BASELINE_DEGREE = 8
_FLAT_SHARE = 0.9  # of samples equal to their neighbours both ways; even coarsely rounded speckle has fewer


def _correlation(values: NDArray, axis: int) -> NDArray:
    """(lags,) autocorrelation of the signs about each line's median, which no bright echo can dominate."""
    lines = np.moveaxis(values, axis, -1).reshape(-1, values.shape[axis])
    lines = scaled(lines[:: len(lines) // _LINES_SAMPLED + 1, :_LONGEST_LINE])
    echoes = np.ma.masked_equal(lines, 0)  # zeros may be padding
    signs = np.sign(np.ma.filled(echoes - np.ma.median(echoes, 1, keepdims=True), 0))
    length = signs.shape[1]
    power = (np.abs(np.fft.rfft(signs, 2 * length)) ** 2).sum(0)
    products = np.fft.irfft(power)
    lags = min(max(length // 8, 2), _MOST_LAGS)
    return products[:lags] / (products[0] or 1)


def oscillation(values: NDArray, axis: int) -> float:
    """How strongly real data oscillate along an axis: 0 if they do not, up to 1."""
    if values.shape[axis] < _SHORTEST_LINE:
        return 0.0
    dip = float(_correlation(values, axis).min())
    return -dip if dip < _OSCILLATING else 0.0


def alternates(values: NDArray, axis: int) -> bool:
    """Whether samples resemble their second neighbours more than their first, as I and Q in turn do and RF cannot."""
    if values.shape[axis] < _SHORTEST_LINE:
        return False
    _, first, second = _correlation(values, axis)[:3]
    return bool(second - abs(first) > _ALTERNATING)


def _refuse_label_image(frame: NDArray) -> None:
    corner = frame[1:, 1:]
    flat = (corner == frame[:-1, 1:]) & (corner == frame[1:, :-1])
    if corner.any() and frame.min() == 0 and flat[corner != 0].mean() > _FLAT_SHARE:
        raise InputError("the data are flat regions, so a mask and not a scan; give a mask with --mask")


def _without_baseline(frame: NDArray) -> NDArray:
    """Less a smooth curve that all lines share, which gain control makes of the converter's offset."""
    values = scaled(frame)
    rows = np.arange(len(values))
    curve = np.polynomial.Chebyshev.fit(rows, values.mean(1), min(_BASELINE_DEGREE, len(rows) // 4))
    return values - curve(rows)[:, None]


def guess_signal(frame: NDArray) -> str:
    """``rf``, ``iq`` or ``envelope`` for a (depth, lines) frame."""
    if frame.dtype.kind == "c":
        return "iq"
    signed = bool((frame < 0).any())
    interleaved = signed and alternates(frame, 0)
    if not interleaved and oscillation(frame, 0):
        return "rf"
    if interleaved or (signed and alternates(frame, 1)):
        raise InputError("the samples look like I and Q in turn; give signal=iq (--signal) if so, and signal=rf if not")
    if signed and oscillation(_without_baseline(frame), 0):
        return "rf"
    refuse_picture(frame)
    if not signed:
        _refuse_label_image(frame)
        return "envelope"
    values = scaled(frame)
    noise_alone = abs(values.mean()) < values.std() / 2 and _correlation(values, 0)[1] < _WHITE
    if noise_alone:
        return "rf"
    raise InputError(
        "the data have negative values but do not oscillate along depth, so they are neither RF nor an envelope; "
        "check depth_axis, or give signal=rf, or signal=iq for I and Q stored as real numbers"
    )
