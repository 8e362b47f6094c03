"""Settling a stored array's axes. The user's word outranks the file's, and the file's outranks the samples'."""

from dataclasses import dataclass

import numpy as np

from qusnet.errors import InputError, sizes_text
from qusnet.scan.kind import alternates, oscillation
from qusnet.scan.layout import Container
from qusnet.scan.readers.reading import Reading
from qusnet.scan.stored import Stored, sample_of

_CLEARLY_LONGER = 2.0  # a frame seldom has this many times more lines than samples along depth
_CLEARLY_FINER = 1.5  # nor are its lines this much closer together than its samples
_NEARLY_AS_STRONG = 0.6  # a steered beam oscillates across lines too, and then the format's custom decides
_FEWEST_LINES = 8  # an axis shorter than this holds frames


@dataclass(frozen=True)
class StatedAxes:
    """What the user says of the stored array; None is unsaid. Negative axes count from the end."""

    signal: str | None = None
    depth_axis: int | None = None
    frame_axis: int | None = None
    iq_axis: int | None = None


def _within(axis: int | None, shape: tuple[int, ...]) -> int | None:
    if axis is not None and not -len(shape) <= axis < len(shape):
        raise InputError(f"an array of shape {shape} has no axis {axis}")
    return None if axis is None else axis % len(shape)


def find_iq_axis(array: Stored, reading: Reading, stated: StatedAxes) -> int | None:
    """The axis along which I and Q alternate, or None if the array needs no pairing."""
    axis = _within(stated.iq_axis, array.shape)
    unpaired = array.dtype.kind == "c" or stated.signal in ("rf", "envelope")
    if axis is not None and (unpaired or array.shape[axis] % 2):
        raise InputError(f"iq_axis needs real I and Q in turn along an axis of even length, unlike axis {axis} here")
    if unpaired or axis is not None:
        return axis
    if reading.iq_axis is not None:
        if stated.signal is None:
            _refuse_mislabelled_rf(array, reading)
        return reading.iq_axis
    return _iq_axis_from_samples(array) if stated.signal == "iq" else None


def _refuse_mislabelled_rf(array: Stored, reading: Reading) -> None:
    if reading.depth_axis is None or array.shape[-1] == 2:
        return
    sample = sample_of(array)
    if oscillation(sample, reading.depth_axis) and not alternates(sample, reading.depth_axis):
        raise InputError(
            "its header says I and Q, but its samples oscillate along depth as RF does; "
            "say which it is with signal=rf or signal=iq (--signal)"
        )


def _iq_axis_from_samples(array: Stored) -> int:
    sample = sample_of(array)
    fitting = [axis for axis, size in enumerate(array.shape) if size % 2 == 0 and alternates(sample, axis)]
    pairs = [axis for axis, size in enumerate(array.shape) if size == 2]
    fitting += pairs[-1:]
    if len(fitting) != 1:
        raise InputError(
            f"signal=iq needs complex data, or I and Q in turn along one axis, and the {sizes_text(array.shape)} array "
            "does not show which; give iq_axis (--iq-axis)"
        )
    return fitting[0]


def find_axes(array: Stored, reading: Reading, stated: StatedAxes) -> tuple[int | None, int, int]:
    """The (frames, depth, lines) axes of an array whose I and Q are already paired."""
    depth, frames = _within(stated.depth_axis, array.shape), _within(stated.frame_axis, array.shape)
    # The file's word stands unless the user has given that axis another job.
    if depth is None and reading.depth_axis != frames:
        depth = _within(reading.depth_axis, array.shape)
    if frames is None and reading.frame_axis != depth:
        frames = reading.frame_axis

    long_axes = [axis for axis, size in enumerate(array.shape) if size > 1 or array.ndim == 2]
    free = [axis for axis in long_axes if axis != frames]
    if len(long_axes) > 3 or len(free) < 2 or (len(free) == 3 and frames is not None and stated.frame_axis is not None):
        raise InputError(f"a scan has depth, lines and perhaps frames, but this array's shape is {array.shape}")
    if len(free) == 3:
        frames = None
    if depth is None:
        depth = _depth_axis(array, free, reading)
        reading.notes.append(f"axis {depth} of the {sizes_text(array.shape)} array is taken as depth")
    if depth not in free:
        raise InputError(f"axis {depth} of an array of shape {array.shape} cannot be depth")

    others = [axis for axis in free if axis != depth]
    if len(others) == 1:
        return frames, depth, others[0]
    frames, lines = _frames_and_lines(array.shape, depth, others, reading.container)
    reading.notes.append(f"axis {frames} is taken as frames")
    return frames, depth, lines


def _frames_and_lines(shape: tuple[int, ...], depth: int, others: list[int], container: Container) -> tuple[int, int]:
    """Frames come last after a leading depth, as in MATLAB, and else first, unless that leaves next to no lines."""
    first, last = others
    frames, lines = (last, first) if depth < first else (first, last)
    # With depth in the middle, MATLAB puts frames last and SciPy's `savemat` of a NumPy cine puts them first.
    could_be_either = container == "matlab" and first < depth < last
    if shape[lines] < shape[frames] and (could_be_either or shape[lines] < _FEWEST_LINES <= shape[frames]):
        return lines, frames
    return frames, lines


def _customary_depth_axis(free: list[int], container: Container) -> int:
    """MATLAB puts depth first, ITK last, and qusnet itself just before the lines."""
    return {"matlab": free[0], "itk": free[-1]}.get(container, free[-2])


def _depth_axis(array: Stored, free: list[int], reading: Reading) -> int:
    """Which of the `free` axes is depth, by the first of these that is clear: oscillation, spacing, length."""
    customary = _customary_depth_axis(free, reading.container)
    if array.dtype.kind != "c":
        sample = sample_of(array)
        strength = {axis: oscillation(sample, axis) for axis in free}
        strongest = max(free, key=strength.__getitem__)
        if strength[strongest]:
            return customary if strength[customary] > _NEARLY_AS_STRONG * strength[strongest] else strongest

    lengths = array.shape
    longest, runner_up = sorted(free, key=lambda axis: (-lengths[axis], axis != customary))[:2]
    finest = _finest_axis(reading, free)
    if finest is not None:
        if _CLEARLY_LONGER * lengths[finest] >= lengths[longest]:
            return finest
    elif reading.container == "matlab":  # whose custom no file has been seen to break
        if _CLEARLY_LONGER * lengths[customary] >= lengths[longest]:
            return customary
    elif customary == longest and reading.container != "hdf5":  # which MATLAB writes reversed
        return customary
    elif lengths[longest] >= _CLEARLY_LONGER * lengths[runner_up]:
        may_be_frames = len(free) == 3 and longest == free[0] and lengths[free[2]] >= _FEWEST_LINES
        if not may_be_frames:
            return longest
    raise InputError(
        f"cannot tell which axis of the {sizes_text(array.shape)} array is depth; give depth_axis (--depth-axis), "
        f"such as {min(longest, runner_up)} or {max(longest, runner_up)}"
    )


def _finest_axis(reading: Reading, free: list[int]) -> int | None:
    """The axis whose samples lie clearly closest together, if the file gives the spacing of at least two."""
    spacing = {axis: step for axis in free if reading.spacing and (step := reading.spacing[axis])}
    if len(spacing) < 2:
        return None
    finest, next_finest = np.sort(list(spacing.values()))[:2]
    return min(spacing, key=spacing.__getitem__) if next_finest >= _CLEARLY_FINER * finest else None
