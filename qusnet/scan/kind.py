"""What real samples say of themselves: RF, I and Q in turn, a linear envelope, or a log-compressed picture."""

import numpy as np
from numpy.typing import NDArray

from qusnet.errors import InputError

_OSCILLATING = -0.2  # RF's autocorrelation along depth dips well below this, half a cycle away
_ALTERNATING = 0.1  # how much better I correlates with the next I than with Q; in RF the order is reversed
_WHITE = 0.3  # neighbouring samples of noise alone correlate by less than this
_SHORTEST_LINE = 24  # samples; fewer give no autocorrelation to go by
_LINES_SAMPLED, _LONGEST_LINE, _MOST_LAGS = 64, 8192, 64  # bound the time that a huge frame takes

_FLAT_SHARE = 0.9  # of samples equal to their neighbours both ways; even coarsely rounded speckle has fewer

_TILE = (48, 12)  # samples: several speckles each way, and little change in gain
_MOST_TILES = 256
_LEAST_SAMPLES = 256  # below this no statistic of the tiles means anything
_OVERSAMPLED = 0.22  # differences over one sample are a sixth of those over six on a smooth curve, and more on speckle
_MOST_BLACK, _MOST_WHITE = 0.2, 0.05  # shares of a tile at either end of the grey scale that leave its skewness usable
_LOG_SKEWNESS = -0.08  # Rayleigh speckle has +0.63 and its logarithm -1.14; a strong coherent part brings it to 0
_SKEWNESS_NOISE = 8.0  # over the root of the sample count: about three standard errors
_SMOOTH_8_BIT, _SMOOTH = 3.5, 7.0  # mean over deviation; speckle has 1.91, and more only with a strong coherent part
_DARK_BLACK = (0.08, 0.9)  # the share of a tile that the black level cuts off in a dark picture
_DARK_CROSSINGS = 2.5  # per line of a tile; the border of padding is crossed at most twice
_DARK_PILE = 6.0  # how much fuller black is than a grey band as wide; speckle thins out towards zero instead
_DARK_SPREAD = 0.85  # deviation over mean of what is lit; sparse speckle, which also piles up near zero, exceeds 1
_DARK_LEVELS = 8  # a tile with fewer distinct values is a faint envelope, rounded


def _scaled(frame: NDArray) -> NDArray:
    values = np.nan_to_num(frame.astype(np.float64), posinf=0, neginf=0)
    return values / (np.abs(values).max() or 1)


def _correlation(values: NDArray, axis: int) -> NDArray:
    """(lags,) autocorrelation of the signs about each line's median, which no bright echo can dominate."""
    lines = np.moveaxis(values, axis, -1).reshape(-1, values.shape[axis])
    lines = _scaled(lines[:: len(lines) // _LINES_SAMPLED + 1, :_LONGEST_LINE])
    echoes = np.ma.masked_equal(lines, 0)  # zeros may be padding
    signs = np.sign(echoes - np.ma.median(echoes, 1, keepdims=True)).filled(0)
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


def _thinned(frame: NDArray) -> NDArray:
    """Without its oversampling along depth, where differences grow in proportion to distance."""
    while len(frame) >= 2 * _TILE[0]:
        lines = _scaled(frame[:, :: frame.shape[1] // 16 + 1])
        over_one = np.abs(lines[1:] - lines[:-1]).mean()
        over_six = np.abs(lines[6:] - lines[:-6]).mean()
        if over_one >= _OVERSAMPLED * over_six:
            break
        frame = frame[::2]
    return frame


def _varied_tiles(frame: NDArray) -> NDArray:
    """(tiles, height, width) pieces of a (depth, lines) frame, without those that are constant."""
    height, width = np.minimum(frame.shape, _TILE)
    rows, columns = frame.shape[0] // height, frame.shape[1] // width
    grid = frame[: rows * height, : columns * width].reshape(rows, height, columns, width)
    tiles = grid.swapaxes(1, 2).reshape(-1, height, width)
    tiles = _scaled(tiles[:: len(tiles) // _MOST_TILES + 1])
    return tiles[np.ptp(tiles, (1, 2)) > 0]


def _has_picture_statistics(tiles: NDArray, eight_bit: bool) -> bool:
    """Linear speckle has a long bright tail, and its logarithm a long dark one.

    A smoothed picture has neither, but varies far less about its local mean than any speckle.
    """
    values = tiles.reshape(len(tiles), -1)
    black = (values == values.min(1, keepdims=True)).mean(1)
    white = (values == values.max(1, keepdims=True)).mean(1)
    values = values[(black < _MOST_BLACK) & (white < _MOST_WHITE)]
    if values.size < _LEAST_SAMPLES:
        return False
    mean, deviation = values.mean(1, keepdims=True), values.std(1, keepdims=True)
    skewness = np.median((((values - mean) / deviation) ** 3).mean(1))
    if skewness < _LOG_SKEWNESS - _SKEWNESS_NOISE / np.sqrt(values.size):
        return True
    return bool(np.median(mean / deviation) > (_SMOOTH_8_BIT if eight_bit else _SMOOTH))


def _is_cut_off_at_black(tile: NDArray) -> bool:
    """Whether a (height, width) tile is log-compressed speckle whose dark tail lies below the black level."""
    black = tile == tile.min()
    crossings = (black[1:] != black[:-1]).sum(0).mean()
    if not _DARK_BLACK[0] < black.mean() < _DARK_BLACK[1] or crossings < _DARK_CROSSINGS:
        return False
    lit = tile[~black] - tile.min()
    levels = np.unique(lit)
    if len(levels) < _DARK_LEVELS:
        return False
    darkest_grey = np.count_nonzero(lit == levels[0])
    return bool(black.sum() > _DARK_PILE * darkest_grey and lit.std() < _DARK_SPREAD * lit.mean())


def is_compressed(frame: NDArray) -> bool:
    """Whether a real (depth, lines) frame is a log-compressed picture."""
    frame = _thinned(_thinned(frame).T).T
    tiles = _varied_tiles(frame)
    if tiles.size < _LEAST_SAMPLES:
        return False
    eight_bit = frame.min() >= 0 and frame.max() <= 255 and bool((frame == frame.round()).all())
    if _has_picture_statistics(tiles, eight_bit):
        return True
    black = (tiles == tiles.min((1, 2), keepdims=True)).mean((1, 2))
    dark_tiles = sum(_is_cut_off_at_black(tile) for tile in tiles[black > _DARK_BLACK[0]])
    return 3 * dark_tiles > len(tiles)


def refuse_picture(frame: NDArray) -> None:
    if is_compressed(frame):
        raise InputError(
            "the data are a log-compressed picture (B-mode), whose statistics are the scanner's processing and not the "
            "tissue's; export RF, IQ or a linear envelope"
        )


def _refuse_label_image(frame: NDArray) -> None:
    corner = frame[1:, 1:]
    flat = (corner == frame[:-1, 1:]) & (corner == frame[1:, :-1])
    if corner.any() and frame.min() == 0 and flat[corner != 0].mean() > _FLAT_SHARE:
        raise InputError("the data are flat regions, so a mask and not a scan; give a mask with --mask")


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
    refuse_picture(frame)
    if not signed:
        _refuse_label_image(frame)
        return "envelope"
    values = _scaled(frame)
    noise_alone = abs(values.mean()) < values.std() / 2 and _correlation(values, 0)[1] < _WHITE
    if noise_alone:
        return "rf"
    raise InputError(
        "the data have negative values but do not oscillate along depth, so they are neither RF nor an envelope; "
        "check depth_axis, or give signal=rf, or signal=iq for I and Q stored as real numbers"
    )
