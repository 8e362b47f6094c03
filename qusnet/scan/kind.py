"""Telling RF, envelopes and pictures apart, and finding the depth axis."""

import numpy as np
from numpy.typing import NDArray

from qusnet.errors import InputError

_OSCILLATING = -0.2  # RF's autocorrelation along depth dips well below this, half a cycle away


def _scaled(frame: NDArray) -> NDArray:
    values = np.nan_to_num(frame.astype(np.float64), posinf=0, neginf=0)
    return values / (np.abs(values).max() or 1)


def _correlation(values: NDArray, axis: int) -> NDArray:
    """Autocorrelation of the signs about each line's median, which no bright echo can dominate."""
    lines = np.moveaxis(values, axis, -1).reshape(-1, values.shape[axis])
    lines = _scaled(lines[:: len(lines) // 64 + 1, :8192])
    echoes = np.ma.masked_equal(lines, 0)  # zeros may be padding
    signs = np.sign(echoes - np.ma.median(echoes, 1, keepdims=True)).filled(0)
    products = np.fft.irfft((np.abs(np.fft.rfft(signs, 2 * signs.shape[1])) ** 2).sum(0))
    return products[: min(max(signs.shape[1] // 8, 2), 64)] / (products[0] or 1)


def oscillation(values: NDArray, axis: int) -> float:
    """How strongly real data oscillate along an axis: 0 if they do not, up to 1."""
    dip = float(_correlation(values, axis).min()) if values.shape[axis] >= 16 else 0
    return -dip if dip < _OSCILLATING else 0.0


def _thinned(frame: NDArray) -> NDArray:
    """Without its oversampling along depth, where differences grow in proportion to distance."""
    while len(frame) >= 96:
        lines = _scaled(frame[:, :: frame.shape[1] // 16 + 1])
        if np.abs(lines[1:] - lines[:-1]).mean() >= 0.22 * np.abs(lines[6:] - lines[:-6]).mean():
            break
        frame = frame[::2]
    return frame


def is_compressed(frame: NDArray) -> bool:
    """Whether a real (depth, lines) frame is a log-compressed picture.

    Linear speckle has a long bright tail, and its logarithm a long dark one. A smoothed picture has neither, but
    varies far less about its local mean than any speckle.
    """
    frame = _thinned(_thinned(frame).T).T
    height, width = min(frame.shape[0], 48), min(frame.shape[1], 12)
    rows, columns = frame.shape[0] // height, frame.shape[1] // width
    tiles = (
        frame[: rows * height, : columns * width]
        .reshape(rows, height, columns, width)
        .swapaxes(1, 2)
        .reshape(-1, height * width)
    )
    tiles = _scaled(tiles[:: len(tiles) // 256 + 1])
    tiles = tiles[
        (tiles.std(1) > 0)
        & ((tiles == tiles.min(1, keepdims=True)).mean(1) < 0.2)
        & ((tiles == tiles.max(1, keepdims=True)).mean(1) < 0.05)
    ]
    if tiles.size < 256:
        return False
    skewness = np.median((((tiles - tiles.mean(1, keepdims=True)) / tiles.std(1, keepdims=True)) ** 3).mean(1))
    eight_bit = frame.min() >= 0 and frame.max() <= 255 and bool((frame == frame.round()).all())
    return bool(
        skewness < -0.08 - 8 / np.sqrt(tiles.size)
        or np.median(tiles.mean(1) / tiles.std(1)) > (3.5 if eight_bit else 7)
    )


def refuse_picture(frame: NDArray) -> None:
    if is_compressed(frame):
        raise InputError(
            "the data are a log-compressed picture (B-mode), whose statistics are the scanner's processing and not the "
            "tissue's; export RF, IQ or a linear envelope"
        )


def guess_signal(frame: NDArray) -> str:
    """``rf``, ``iq`` or ``envelope`` for a (depth, lines) frame."""
    if frame.dtype.kind == "c":
        return "iq"
    if oscillation(frame, 0):
        return "rf"
    refuse_picture(frame)
    if not (frame < 0).any():
        return "envelope"
    values = _scaled(frame)
    if abs(values.mean()) < values.std() / 2 and _correlation(values, 0)[1] < 0.3:  # noise alone
        return "rf"
    raise InputError(
        "the data have negative values but do not oscillate along depth, so they are neither RF nor an envelope; "
        "check depth_axis, or give signal=rf, or signal=iq for I and Q on a last axis of 2"
    )


def guess_depth_axis(sample: NDArray, shape: tuple[int, ...], customary: int | None) -> int:
    """The depth axis of an array of `shape`, from a `sample` of it and the axis that its format customarily uses."""
    default = len(shape) - 2 if customary is None else customary
    if sample.dtype.kind != "c":
        strengths = [oscillation(sample, axis) for axis in range(sample.ndim)]
        if max(strengths):
            return default if strengths[default] > 0.6 * max(strengths) else int(np.argmax(strengths))
    longest, runner_up = int(np.argmax(shape)), sorted(shape)[-2]
    if shape[default] * (1 if customary is None else 2) >= shape[longest]:
        return default
    # A long first axis of three may as well be a cine's frames.
    if (
        customary is None
        and shape[longest] >= 2 * runner_up
        and not (len(shape) == 3 and longest == 0 and shape[2] >= 8)
    ):
        return longest
    raise InputError(
        f"cannot tell which axis of the {' x '.join(map(str, shape))} array is depth, {default} or {longest}; "
        "give depth_axis (--depth-axis)"
    )
