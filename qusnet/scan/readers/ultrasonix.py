"""Ultrasonix .rf: 19 little-endian int32, then int16 frames with depth fastest."""

import math
from pathlib import Path

import numpy as np

from qusnet.errors import InputError
from qusnet.scan.readers.reading import Reading, Request, check_size
from qusnet.scan.stored import Stored

_HEADER_BYTES = 76
_RF, _PICTURES = 16, (2, 4, 8)


def _frame_records(path: Path, offset: int, frames: int, prefix: int, shape: tuple[int, ...]) -> Stored:
    """(frames, *shape) int16 samples, where `prefix` bytes come before each frame."""
    if min(frames, *shape) < 1:
        raise InputError(f"damaged: its header gives {frames} frames of {' x '.join(map(str, shape))} samples")
    words = prefix // 2 + math.prod(shape)
    check_size(path, offset + 2 * frames * words)
    return Stored.mapped(
        lambda: np.memmap(path, "<i2", "r", offset, (frames, words))[:, prefix // 2 :].reshape(frames, *shape)
    )


def read_ultrasonix(path: Path, request: Request) -> Reading:
    check_size(path, _HEADER_BYTES)
    header = np.fromfile(path, "<i4", _HEADER_BYTES // 4).tolist()
    kind, frames, lines, samples, bits = header[:5]
    if kind in _PICTURES:
        raise InputError("it holds B-mode pictures, whose statistics are the scanner's processing; export RF")
    if (kind, bits) != (_RF, 16):
        raise InputError(
            f"not Ultrasonix RF: its header gives type {kind} with {bits} bits, where RF is type 16 with 16"
        )
    # Older software puts a tag before each frame, which only the file's size reveals.
    spare = path.stat().st_size - _HEADER_BYTES - 2 * frames * lines * samples
    if spare > 0 and spare != 4 * frames:
        raise InputError(f"damaged: it has {spare:,} bytes more than its header accounts for")
    array = _frame_records(path, _HEADER_BYTES, frames, 4 if spare > 0 else 0, (lines, samples))
    facts = {"signal": "rf", "fc": header[14] or None, "fs": header[15] or None}
    notes = ["fc is the transmit frequency, and pitch is not stored"]
    return Reading(array.arranged((0, 2, 1)), facts, depth_axis=1, frame_axis=0, notes=notes)
