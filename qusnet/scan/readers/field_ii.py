"""Field II's folders, with one MATLAB file for each line."""

from pathlib import Path

import numpy as np

from qusnet.errors import InputError
from qusnet.scan.readers.matlab import read_variables
from qusnet.scan.readers.reading import Reading, Request
from qusnet.scan.scan import MAX_FRAME_SAMPLES
from qusnet.units import depth_per_sample

_CUSTOMARY_RATE = 100e6


def read_field_ii(files: dict[int, Path], request: Request) -> Reading:
    """One file per line, by its number, each starting at its own time."""
    if not files:
        raise InputError("a folder is only read as one scan if it holds Field II's rf_ln<N>.mat files")
    for number in range(min(files), max(files)):
        if number not in files:
            raise InputError(f"the line rf_ln{number}.mat is missing")
    rate = request.fs or _CUSTOMARY_RATE
    contents = [read_variables(files[number]) for number in sorted(files)]
    starts = np.array([round(float(content["tstart"]) * rate) for content in contents])  # in samples
    lines = [np.ravel(content["rf_data"]) for content in contents]
    first = max(int(starts.min()), 0)  # what comes before the pulse is sent is dropped
    depth = max(start + len(line) for start, line in zip(starts, lines, strict=True)) - first
    if not 0 < depth * len(lines) <= MAX_FRAME_SAMPLES:
        raise InputError(f"its lines' start times span {depth:,} samples; check fs")
    frame = np.zeros((depth, len(lines)))
    for column, (start, line) in enumerate(zip(starts - first, lines, strict=True)):
        kept, top = line[max(-start, 0) :], max(start, 0)
        frame[top : top + len(kept), column] = kept
    notes = [] if request.fs else ["fs is not stored; Field II's customary 100 MHz is assumed"]
    return Reading(
        frame, {"signal": "rf", "fs": rate, "start_depth": first * depth_per_sample(rate)}, depth_axis=0, notes=notes
    )
