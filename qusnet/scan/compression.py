"""Telling a log-compressed picture from a linear envelope, by the statistics of its speckle."""

import numpy as np
from numpy.typing import NDArray

from qusnet.errors import InputError

_TILE = (48, 12)  # samples: several speckles each way, and little change in gain
_MOST_TILES = 256
_LEAST_SAMPLES = 256  # below this no statistic of the tiles means anything
_OVERSAMPLED = 0.22  # differences over one sample are a sixth of those over six on a smooth curve, and more on speckle
_MOST_BLACK, _MOST_WHITE = 0.2, 0.05  # shares of a tile at either end of the grey scale that leave its skewness usable
_LOG_SKEWNESS = -0.08  # Rayleigh speckle has +0.63 and its logarithm -1.14; a strong coherent part brings it to 0
_SKEWNESS_NOISE = 8.0  # over the root of the sample count: about three standard errors
_SMOOTH_8_BIT, _SMOOTH = 3.5, 7.0  # mean over deviation; speckle has 1.91, and more only with a strong coherent part
_DARK = 0.05  # share of black from which a picture's dark tail may have been cut off
_NEARLY_BLACK = 0.04  # of a tile's range; smoothing lifts black a little
_BORDER_CROSSINGS = 0.04  # into or out of black, per sample along depth; the border of padding has fewer
_DARK_TILE = (64, 24)  # larger, since the bright tail holds few samples
_TAIL_SHARES = np.array([1, 0.4, 0.05])  # of the lit part's upper portion: three quantiles that give its tail's shape
_LOGARITHMIC, _LINEARITY_NOISE = 0.55, 0.45  # halfway, less the scatter of one tile's linearity
_FEWEST_DARK_TILES = 3
_LEAST_LIT = 0.2  # share of a tile; less has no tail to go by
_LEAST_LEVELS = 16  # distinct values; a tile with fewer is a faint envelope, rounded


def scaled(frame: NDArray) -> NDArray:
    """In double precision, with a largest magnitude of 1, and 0 for what is not finite."""
    values = np.nan_to_num(frame.astype(np.float64), posinf=0, neginf=0)
    return values / (np.abs(values).max() or 1)


def _thinned(frame: NDArray) -> NDArray:
    """Without its oversampling along depth, where differences grow in proportion to distance."""
    while len(frame) >= 2 * _TILE[0]:
        lines = scaled(frame[:, :: frame.shape[1] // 16 + 1])
        over_one = np.abs(lines[1:] - lines[:-1]).mean()
        over_six = np.abs(lines[6:] - lines[:-6]).mean()
        if over_one >= _OVERSAMPLED * over_six:
            break
        frame = frame[::2]
    return frame


def _varied_tiles(frame: NDArray, size: tuple[int, int]) -> NDArray:
    """(tiles, height, width) pieces of a (depth, lines) frame, without those that are constant."""
    height, width = np.minimum(frame.shape, size)
    rows, columns = frame.shape[0] // height, frame.shape[1] // width
    grid = frame[: rows * height, : columns * width].reshape(rows, height, columns, width)
    tiles = grid.swapaxes(1, 2).reshape(-1, height, width)
    tiles = scaled(tiles[:: len(tiles) // _MOST_TILES + 1])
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


def _tail_length(quantiles: NDArray) -> float:
    low, middle, high = quantiles
    return float((high - middle) / (middle - low))


def _tail_linearity(tile: NDArray) -> float | None:
    """The length of a dark tile's bright tail: 1 for that of Rayleigh amplitudes, and 0 for that of their logarithm.

    Cutting off the dark tail leaves the bright one as it is, and sparse speckle only lengthens it. None if the tile is
    not dark, or cannot tell.
    """
    is_black = tile <= tile.min() + _NEARLY_BLACK * np.ptp(tile)
    black = is_black.mean()
    crossings = (is_black[1:] != is_black[:-1]).sum(0).mean()
    saturated = (tile == tile.max()).mean() > _TAIL_SHARES[-1] / 10
    is_dark = _DARK < black < 1 - _LEAST_LIT and crossings > _BORDER_CROSSINGS * len(tile)
    if not is_dark or saturated or len(np.unique(tile)) < _LEAST_LEVELS:
        return None
    above = _TAIL_SHARES * min(0.5, 0.8 * (1 - black))  # well clear of the black level
    found = np.quantile(tile, 1 - above)
    if found[1] == found[0]:
        return None
    rayleigh = np.sqrt(-np.log(above))
    logarithmic, linear = _tail_length(np.log(rayleigh)), _tail_length(rayleigh)
    return (_tail_length(found) - logarithmic) / (linear - logarithmic)


def _is_dark_picture(frame: NDArray) -> bool:
    """Whether the black level has cut off the long dark tail that gives other pictures away."""
    tiles = _varied_tiles(frame, _DARK_TILE)
    linearities = [linearity for tile in tiles if (linearity := _tail_linearity(tile)) is not None]
    if len(linearities) < max(len(tiles) / 3, _FEWEST_DARK_TILES):
        return False
    return bool(np.median(linearities) < _LOGARITHMIC - _LINEARITY_NOISE / np.sqrt(len(linearities)))


def is_compressed(frame: NDArray, dark_too: bool = True) -> bool:
    """Whether a real (depth, lines) frame is a picture. The signs of a dark one are weaker, and may be left out."""
    frame = _thinned(_thinned(frame).T).T
    tiles = _varied_tiles(frame, _TILE)
    if tiles.size < _LEAST_SAMPLES:
        return False
    eight_bit = frame.min() >= 0 and frame.max() <= 255 and bool((frame == frame.round()).all())
    return _has_picture_statistics(tiles, eight_bit) or (dark_too and _is_dark_picture(frame))


def refuse_picture(frame: NDArray, is_said_to_be_linear: bool = False) -> None:
    if not is_compressed(frame, dark_too=not is_said_to_be_linear):
        return
    is_certain = is_compressed(frame, dark_too=False)
    raise InputError(
        "the data are a log-compressed picture (B-mode), whose statistics are the scanner's processing and not the "
        "tissue's; export RF, IQ or a linear envelope" + ("" if is_certain else " (if it is one, give signal=envelope)")
    )
