"""Whole processes, beside one that only imports torch."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from timing import Row, seconds

QUSNET = Path(sys.executable).with_name("qusnet")
IMPORT = 'python -c "import torch"'


def process(*command: object) -> float:
    return seconds(lambda: subprocess.run([str(part) for part in command], check=True, capture_output=True), 4)


def start_up(scale: float) -> Iterator[Row]:
    baseline = process(sys.executable, "-c", "import torch")
    if scale == 1:
        yield Row("qusnet --help", IMPORT, process(QUSNET, "--help"), baseline, 1 / 0.3)
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(
            [QUSNET, "simulate", "phantom", "--height", "31.54mm", "--width", "39.94mm", "--out", folder],
            check=True,
            capture_output=True,
        )
        rf = np.load(Path(folder, "phantom.npz"))["rf"][:, : max(round(2048 * scale), 256)]
        np.save(Path(folder, "scan.npy"), rf.repeat(max(round(scale), 1), 0))
        size = f"{max(round(scale), 1)} x {rf.shape[1]} x {rf.shape[2]}"
        for options in ([], ["--model", "maps"]):
            ours = process(
                QUSNET, "map", Path(folder, "scan.npy"), *options, "--out", Path(folder, "out"), "--overwrite"
            )
            yield Row(f"{' '.join(['qusnet map', *options])}, {size}", IMPORT, ours, baseline, 1 / 2.5 / max(scale, 1))
