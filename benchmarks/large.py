"""Time and peak memory of the commands on large inputs, on 8 GB of disk: python benchmarks/large.py [CASE...]."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

QUSNET = Path(sys.executable).with_name("qusnet")


def qusnet(work: str, *arguments: object) -> None:
    start = time.perf_counter()
    process = subprocess.Popen([QUSNET, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {process.args}")
    if work:
        print(f"| {work} | {time.perf_counter() - start:.0f} s | {usage.ru_maxrss / 2**20:.2f} GB |", flush=True)


def rf_file(folder: Path, frames: int, depth: int, lines: int) -> Path:
    """Eight simulated frames, repeated, as int16."""
    qusnet("", "simulate", "phantom", "--frames", 8, "--height", "32mm", "--width", "40mm", "--out", folder / "phantom")
    rf = (np.load(folder / "phantom/phantom.npz")["rf"][:, :depth, :lines] * 3000).astype("<i2")
    with (folder / "scan.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "<i2", "fortran_order": False, "shape": (frames, depth, lines)}
        )
        for _ in range(frames // 8):
            rf.tofile(file)
    return folder / "scan.npy"


def volume(folder: Path) -> None:
    scan = [rf_file(folder, 200, 2000, 200), "--fs", "50MHz", "--pitch", "0.156mm", "--slice-pitch", "0.3mm"]
    qusnet("Map a 200 x 2000 x 200 volume in 3D windows", "map", *scan, "--window", "3x3x3mm", "--out", folder / "maps")
    qusnet("Fit 30 cylinders in it", "fit", *scan, "--out", folder / "fit")


def cine(folder: Path) -> None:
    qusnet(
        "Map a 2 GB cine, 2048 x 2048 x 256",
        "map",
        rf_file(folder, 2048, 2048, 256),
        "--parameters",
        "nakagami_m",
        "--stride",
        2,
        "--out",
        folder / "maps",
    )


def measure(folder: Path) -> None:
    scan = rf_file(folder, 304, 2048, 256)
    qusnet("Measure 300 frames of 2048 x 256", "measure", scan, "--frames", "0:300", "--out", folder / "pooled")
    qusnet("The same with `--per-frame`", "measure", scan, "--frames", "0:300", "--per-frame", "--out", folder / "each")
    qusnet("", "simulate", "livers", "--out", folder / "livers")
    question = ["--against", "fat_percent", "--cache", folder, "--out", folder / "study"]
    qusnet("Measure 30 livers of 1299 x 125 against their fat", "measure", folder / "livers/cohort.csv", *question)


def cohort(folder: Path) -> None:
    """Tumours cover about a fifth of each slice."""
    for patients, slices, options in (
        (38, 16, {"nakagami": 8}),
        (2, 2, dict.fromkeys(("rayleigh", "rician", "k", "nig"), 0)),
    ):
        data = folder / str(patients)
        qusnet(
            "", "simulate", "cohort", "--patients", patients, "--slices", slices, "--shape", "968x225", "--out", data
        )
        for law, scales in options.items():
            work = f"Features of {patients * slices} slices of 968 x 225: {law}" + " and harmonics" * bool(scales)
            qusnet(
                work,
                "features",
                data / "cohort.csv",
                "--laws",
                law,
                "--scales",
                scales,
                "--cache",
                folder,
                "--out",
                folder / law,
            )


if __name__ == "__main__":
    print("| Work | Time | Peak memory |", "|---|---|---|", sep="\n")
    for case in (volume, cine, measure, cohort):
        if case.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            with tempfile.TemporaryDirectory() as scratch:
                case(Path(scratch))
