"""The threaded, vectorised CPU twin of the CUDA kernels. `reference` documents each function.

The loops are written so that the compiler vectorises them: they select values instead of branching, and test for an
absent sample with ``value != value``. Nothing within them allocates, so scratch arrays are passed in.
"""

import numpy as np
import torch
from numba import njit, prange, uint64
from numpy.typing import NDArray
from torch import Tensor

from qusnet.stats.batching import ceil_div
from qusnet.stats.kernels.layout import (
    BINS,
    CHANNELS,
    COUNT,
    GREATEST,
    LEAST,
    LEAST_POSITIVE,
    LIMIT_COLUMNS,
    LOGS,
    PATCH_COLUMNS,
    PRESENT,
    TINY,
    WEIGHTED_LOG,
    RowSums,
    mean_dtype,
)
from qusnet.stats.kernels.scalar import OPTIONS, UNCOUNTED, from_ordinal, log, ordinal, threads

NAME = "numba"

_CHUNK = 1024  # samples handled at a time within a patch, to stay in the first-level cache
_LANES = 64  # rows are padded to a multiple of this, so that loops have no scalar tail
_TALLIES = 4  # interleaved copies of the histogram, which keep consecutive increments independent
_TOTAL = 2  # the row of `work` in which sliding sums gather; rows 0 and 1 take turns to hold the runs

_inner = njit(**UNCOUNTED)
_parallel = njit(parallel=True, cache=True, **OPTIONS)
_ceil_div = _inner(ceil_div)


def extremes(rows: Tensor) -> Tensor:
    out = torch.empty(len(rows), LIMIT_COLUMNS, dtype=torch.float64)
    with threads():
        _extremes(rows.numpy(), out.numpy())
    return out


def patch_sums(rows: Tensor, exponent: float, histogram: bool) -> RowSums:
    limits = torch.empty(len(rows), LIMIT_COLUMNS, dtype=torch.float64)
    sums = torch.zeros(len(rows), PATCH_COLUMNS, dtype=torch.float64)
    counts = torch.zeros(len(rows), BINS if histogram else 0, dtype=torch.int32)
    with threads() as parts:
        _patch_sums(rows.numpy(), float(exponent), parts, limits.numpy(), sums.numpy(), counts.numpy())
    return RowSums(limits, sums, counts)


def window_means(
    frames: Tensor,
    gain: Tensor,
    floor: Tensor,
    kind: int,
    exponent: float,
    window: tuple[int, int],
    stride: tuple[int, int],
) -> Tensor:
    count, depth, lines = frames.shape
    rows, columns = ceil_div(depth, stride[0]), ceil_div(lines, stride[1])
    out = torch.empty(CHANNELS[kind], count, rows, columns, dtype=mean_dtype(kind, frames.dtype))
    with threads() as workers:
        # Frames that cannot be shared out evenly are each split along depth.
        parts = 1 if count % workers == 0 else min(workers, rows)
        _window_means(
            frames.numpy(), gain.numpy(), floor.numpy(), kind, float(exponent), window, stride, parts, out.numpy()
        )
    return out


@_inner
def _row_extremes(row: NDArray, out: NDArray) -> None:
    """Floats are compared as the integers of their bits, since a minimum of floats does not vectorise."""
    real = row.dtype.type
    zero, infinite = ordinal(real(0)), ordinal(real(np.inf))
    least, least_positive, greatest, absent = infinite, infinite, zero, zero
    for index in range(len(row)):
        value = row[index]
        bits = ordinal(value + real(0))  # the sum turns -0.0 into 0.0
        least = min(least, bits if value == value else infinite)
        least_positive = min(least_positive, bits if value > 0 else infinite)
        greatest = max(greatest, bits if value > 0 else zero)
        absent = type(zero)(absent + (value != value))  # as wide as the samples, so that vectors stay full
    out[LEAST] = from_ordinal(least)
    out[LEAST_POSITIVE] = from_ordinal(least_positive)
    out[GREATEST] = from_ordinal(greatest)
    out[COUNT] = len(row) - absent


@_parallel
def _extremes(rows: NDArray, out: NDArray) -> None:
    for row in prange(len(rows)):
        _row_extremes(rows[row], out[row])


@_inner
def _bases(row: NDArray, gain: float, floor: float, exponent: float, out: NDArray) -> None:
    """The quantity whose powers are summed; zero for absent samples."""
    if exponent == 1:
        for index in range(len(row)):
            out[index] = row[index] * gain
    elif exponent == 0.5:
        for index in range(len(row)):
            out[index] = np.sqrt(row[index] * gain)
    elif exponent == 0:
        for index in range(len(row)):
            out[index] = log(max(row[index] * gain, floor))
    else:
        for index in range(len(row)):
            out[index] = (row[index] * gain) ** exponent
    for index in range(len(row)):
        out[index] = out[index] if row[index] == row[index] else 0


@_inner
def _add_sums(row: NDArray, gain: float, floor: float, bases: NDArray, sums: NDArray) -> None:
    """Add a chunk's terms to its patch's (PATCH_COLUMNS,) sums."""
    real = row.dtype.type
    power = logs = weighted = real(0)  # a chunk is short enough to sum in the samples' precision
    for index in range(len(row)):
        present = row[index] == row[index]
        amplitude = row[index] * gain if present else real(0)
        logarithm = real(2) * log(max(amplitude, floor))
        power += amplitude * amplitude
        logs += logarithm if present else real(0)
        weighted += amplitude * amplitude * logarithm
    first = second = third = fourth = 0.0
    for index in range(len(row)):
        base = np.float64(bases[index])
        square = base * base
        first += base
        second += square
        third += square * base
        fourth += square * square
    totals = (np.float64(power), np.float64(logs), np.float64(weighted), first, second, third, fourth)
    for column, total in enumerate(totals):
        sums[column] += total


@_inner
def _add_counts(row: NDArray, gain: float, low: float, bins: NDArray, tallies: NDArray) -> None:
    """Count a chunk's intensities, in bins from `low` to 1. `bins` is scratch."""
    real = row.dtype.type
    per_intensity = real(BINS) / (real(1) - low)
    for index in range(len(row)):
        amplitude = row[index] * gain
        position = (amplitude * amplitude - low) * per_intensity
        position = min(position, real(BINS - 1)) if position > 0 else real(0)
        bins[index] = np.int32(position if amplitude == amplitude else real(BINS))  # absent samples go to a spare bin
    whole = len(row) // _TALLIES * _TALLIES
    for index in range(0, whole, _TALLIES):
        for lane in range(_TALLIES):
            tallies[uint64(bins[uint64(index + lane)] * _TALLIES + lane)] += 1
    for index in range(whole, len(row)):
        tallies[bins[index] * _TALLIES] += 1


@njit(**OPTIONS)
def _patch_run(rows: NDArray, exponent: float, limits: NDArray, sums: NDArray, counts: NDArray) -> None:
    """One thread's share of `patch_sums`."""
    real = rows.dtype.type
    bases, bins = np.empty(_CHUNK, rows.dtype), np.empty(_CHUNK, np.uint32)
    tallies = np.empty(_TALLIES * (BINS + 1), np.int32)
    for row in range(len(rows)):
        _row_extremes(rows[row], limits[row])
        gain = real(1 / limits[row, GREATEST])
        floor = real(max(limits[row, LEAST_POSITIVE] * gain / 2, TINY))
        low = real(limits[row, LEAST]) * gain
        tallies[:] = 0
        for start in range(0, rows.shape[1], _CHUNK):
            chunk = rows[row, start : start + _CHUNK]
            _bases(chunk, gain, floor, exponent, bases)
            _add_sums(chunk, gain, floor, bases, sums[row])
            if counts.shape[1]:
                _add_counts(chunk, gain, low * low, bins, tallies)
        for index in range(_TALLIES * counts.shape[1]):
            counts[row, index // _TALLIES] += tallies[index]


@_parallel
def _patch_sums(rows: NDArray, exponent: float, parts: int, limits: NDArray, sums: NDArray, counts: NDArray) -> None:
    for part in prange(parts):
        first, last = len(rows) * part // parts, len(rows) * (part + 1) // parts
        _patch_run(rows[first:last], exponent, limits[first:last], sums[first:last], counts[first:last])


@_inner
def _mirror(index: int, length: int) -> int:
    """One index of `reference.mirrored`."""
    if 0 <= index < length:
        return index
    index %= 2 * length
    return min(index, 2 * length - 1 - index)


@_inner
def _row_terms(row: NDArray, gain: float, floor: float, kind: int, exponent: float, span: int, out: NDArray) -> None:
    """Write each channel's terms for one row, `span` apart."""
    real = row.dtype.type
    step = uint64(span)  # a check for negative indices would stop vectorisation
    if kind == PRESENT:
        for index in range(len(row)):
            out[index] = row[index] == row[index]
    elif kind == LOGS:
        for index in range(len(row)):
            amplitude = row[index] * gain
            present = amplitude == amplitude
            out[index] = amplitude * amplitude if present else real(0)
            out[step + uint64(index)] = real(2) * log(max(amplitude, floor) if present else real(1))
    elif kind == WEIGHTED_LOG:
        for index in range(len(row)):
            amplitude = row[index] * gain if row[index] == row[index] else real(0)
            out[index] = amplitude * amplitude * real(2) * log(max(amplitude, floor))
    else:
        _bases(row, gain, floor, exponent, out)
        for channel in range(1, 4):
            below, here = out[(channel - 1) * span :], out[channel * span :]
            for index in range(len(row)):
                here[index] = below[index] * out[index]


@_inner
def _add(first: NDArray, second: NDArray, count: int, out: NDArray) -> None:
    for index in range(count):
        out[index] = first[index] + second[index]


@_inner
def _accumulate(values: NDArray, count: int, total: NDArray) -> None:
    for index in range(count):
        total[index] += values[index]


@_inner
def _sum_across(work: NDArray, count: int, width: int) -> int:
    """Sliding sums of `work[0]`, from runs whose length doubles, all by vector additions.

    The binary digits of `width` say which runs make up a window. Returns the row of `work` that the sums are in.
    """
    runs, length = 0, 1  # the row that holds the sums over runs, and their length
    total, done = work[_TOTAL], 0  # `done` is how much of the width the total covers
    while length != width:  # a width that is a power of two is one run, and needs no total
        if width & length:
            if done == 0:
                total[:] = 0
            _accumulate(work[runs, done:], count, total)
            done += length
        if done == width:
            return _TOTAL
        _add(work[runs], work[runs, length:], count, work[1 - runs])
        runs, length = 1 - runs, 2 * length
    return runs


@_inner
def _emit(
    work: NDArray, lines: int, span: int, window: tuple[int, int], step: int, out: NDArray, frame: int, row: int
) -> None:
    """Turn one row of sums along depth, in `work[0]`, into that row's window means.

    Each channel's sums arrive with room on either side, which is first filled with their mirror image.
    """
    height, width = window
    left = width // 2
    for channel in range(len(out)):
        line = work[0, channel * span :]
        for index in range(left):
            line[index] = line[left + _mirror(index - left, lines)]
        for index in range(lines, lines + width - 1 - left):
            line[left + index] = line[left + _mirror(index, lines)]
    sums = work[_sum_across(work, len(out) * span, width)]
    weight = out.dtype.type(1 / (height * width))
    for channel in range(len(out)):
        source, target = sums[channel * span :], out[channel, frame, row]
        if step == 1:
            for index in range(len(target)):
                target[index] = source[index] * weight
        else:
            for index in range(len(target)):
                target[index] = source[index * step] * weight


@njit(**OPTIONS)
def _window_run(
    image: NDArray,
    gain: float,
    floor: float,
    kind: int,
    exponent: float,
    window: tuple[int, int],
    stride: tuple[int, int],
    start: int,
    stop: int,
    out: NDArray,
    frame: int,
) -> None:
    """Window means for rows `start` to `stop`.

    Rows are taken in blocks as high as the window. Each window is then the end of one block plus the start of the
    next, which costs the same at any height and needs no subtraction.
    """
    depth, lines = image.shape
    height, width = window
    row_step, column_step = stride
    top, left = height // 2, width // 2
    span = _ceil_div(lines + width - 1, _LANES) * _LANES  # of one channel, with its mirrored borders
    count = len(out) * span  # a row of terms holds every channel, end to end
    block = np.zeros((height, count), out.dtype)
    head = np.zeros(count, out.dtype)
    work = np.zeros((_TOTAL + 1, count + width), out.dtype)
    for offset in range(height):
        _row_terms(image[_mirror(start + offset - top, depth)], gain, floor, kind, exponent, span, block[offset])
    for base in range(start, stop, height):
        # Each row of the block becomes its tail: the sum from that row to the block's end.
        for offset in range(height - 2, -1, -1):
            _accumulate(block[offset + 1], count, block[offset])
        head[:] = 0  # the sum of the next block's rows so far
        for row in range(base, min(base + height, stop)):
            tail = block[row - base]
            if row % row_step == 0:
                _add(tail, head, count, work[0, left:])
                _emit(work, lines, span, window, column_step, out, frame, row // row_step)
            # This tail is spent, so the next block's row takes its place.
            _row_terms(image[_mirror(row + height - top, depth)], gain, floor, kind, exponent, span, tail)
            _accumulate(tail, count, head)


@_parallel
def _window_means(
    frames: NDArray,
    gain: NDArray,
    floor: NDArray,
    kind: int,
    exponent: float,
    window: tuple[int, int],
    stride: tuple[int, int],
    parts: int,
    out: NDArray,
) -> None:
    depth = frames.shape[1]
    for job in prange(len(frames) * parts):
        frame, part = np.int64(job) // parts, np.int64(job) % parts
        start, stop = depth * part // parts, depth * (part + 1) // parts
        _window_run(frames[frame], gain[frame], floor[frame], kind, exponent, window, stride, start, stop, out, frame)
