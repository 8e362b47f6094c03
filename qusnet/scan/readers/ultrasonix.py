"""Ultrasonix .rf: a header of 19 little-endian int32, then int16 frames with depth fastest."""

from pathlib import Path

import numpy as np

from qusnet.errors import InputError
from qusnet.scan.readers.reading import Reading, Request, check_size
from qusnet.scan.stored import Stored

_HEADER = np.dtype(
    [
        *((name, "<i4") for name in ("type", "frames", "lines", "samples", "bits")),
        ("corners", "<i4", 8),
        *((name, "<i4") for name in ("probe", "transmit_frequency", "sampling_frequency", "rate", "density", "extra")),
    ]
)
_RF_TYPE, _PICTURE_TYPES = 16, (2, 4, 8)
_SAMPLE_BYTES, _TAG_BYTES = 2, 4


def read_ultrasonix(path: Path, request: Request) -> Reading:
    check_size(path, _HEADER.itemsize)
    (header,) = np.fromfile(path, _HEADER, 1)
    if header["type"] in _PICTURE_TYPES:
        raise InputError("it holds B-mode pictures, whose statistics are the scanner's processing; export RF")
    if header["type"] != _RF_TYPE or header["bits"] != 8 * _SAMPLE_BYTES:
        raise InputError(
            f"not Ultrasonix RF: its header gives type {header['type']} with {header['bits']} bits, "
            "where RF is type 16 with 16"
        )
    frames, lines, samples = (int(header[name]) for name in ("frames", "lines", "samples"))
    if min(frames, lines, samples) < 1:
        raise InputError(f"damaged: its header gives {frames} frames of {lines} x {samples} samples")

    # Older software puts a tag before each frame, which only the file's size reveals.
    untagged = _HEADER.itemsize + frames * lines * samples * _SAMPLE_BYTES
    check_size(path, untagged)
    spare = path.stat().st_size - untagged
    if spare not in (0, _TAG_BYTES * frames):
        raise InputError(f"damaged: it has {spare:,} bytes more than its header accounts for")
    tag = _TAG_BYTES // _SAMPLE_BYTES if spare else 0

    def mapped() -> np.ndarray:
        records = np.memmap(path, "<i2", "r", _HEADER.itemsize, (frames, tag + lines * samples))
        return records[:, tag:].reshape(frames, lines, samples).swapaxes(1, 2)

    facts = {
        "signal": "rf",
        "fc": int(header["transmit_frequency"]) or None,
        "fs": int(header["sampling_frequency"]) or None,
    }
    notes = ["fc is the transmit frequency, and pitch is not stored"]
    return Reading(Stored.mapped(mapped), facts, depth_axis=1, frame_axis=0, notes=notes)
