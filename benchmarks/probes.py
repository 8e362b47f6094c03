"""Probe files against PyMUST: python benchmarks/probes.py [volumes] [density] [tuning]."""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import yaml
from numpy.typing import ArrayLike, NDArray
from pymust_scanner import PymustScanner
from scipy import ndimage

import qusnet
from qusnet.mapping.scatterers import ScanBeam
from qusnet.quantities import ALPHA, DENSITY, HIGH, LOW, is_uncounted
from qusnet.simulate.beam import Beam
from qusnet.simulate.sheet_files import write_probe

LINES = 128
SETTINGS = {
    "l11-5v": {"foci": (0.02,), "depths": (0.008, 0.04)},
    "l12-3v": {"transmit": "plane", "depths": (0.008, 0.035)},
    "c5-2v": {"foci": (0.06,), "depths": (0.025, 0.11)},
    "p4-2v": {"foci": (0.07,), "depths": (0.03, 0.11), "line_spacing": 0.5e-3},
}
OUTER_LINES = {"l11-5v": 0.018, "l12-3v": 0.018, "c5-2v": 0.03, "p4-2v": 0.6}  # as a `Beam` counts them
UNUSUAL = {
    # A band of 18% and 7 dB of echo over noise, where training starts at 30% and about 10 dB.
    "narrow": """{array: linear, elements: 128, pitch: 0.08mm, frequency: 20MHz, bandwidth: 18%, height: 1.5mm,
        lens_focus: 8mm, foci: 8mm, transmit_f_number: 3, receive_f_number: 2, depths: [5mm, 13mm],
        line_spacing: 0.05mm}""",
    # F-numbers of 7, where training ends at 4.5.
    "slow": """{array: linear, elements: 192, pitch: 0.2mm, frequency: 7.6MHz, bandwidth: 77%, height: 5mm,
        lens_focus: 18mm, foci: 18mm, transmit_f_number: 7, receive_f_number: 7, depths: [12mm, 28mm],
        line_spacing: 0.3mm}""",
}
TUNED = {"maps": ("narrow", 7), "density": ("slow", 30)}
"""For each model, the probe and its echo over noise in dB."""


@cache
def scanner(name: str) -> PymustScanner:
    if name in UNUSUAL:
        return PymustScanner(qusnet.load_probe(yaml.safe_load(UNUSUAL[name])))
    return PymustScanner(replace(qusnet.load_probe(name), **SETTINGS[name]))


def noisy(rf: NDArray, snr: float, rng: np.random.Generator) -> NDArray:
    return rf + 10 ** (-snr / 20) * rng.standard_normal(rf.shape)


def uniform_scan(own: PymustScanner, density: float, seed: int, frames: int = 1, snr: float = 35) -> qusnet.Scan:
    rng = np.random.default_rng(seed)
    return own.scan(
        np.array([noisy(own.rf(np.full((len(own.depths), LINES), density), rng), snr, rng) for _ in range(frames)])
    )


def volumes() -> None:
    print(
        "| Probe | PyMUST's volumes (mm³) | Ours over those: data sheet | Fitted to a scan | At an outer line |",
        "|---" * 5 + "|",
        sep="\n",
    )
    for name in SETTINGS:
        own = scanner(name)
        depths = [own.depths[rows].mean() for rows in own.bands]
        theirs = np.array([own.volumes[rows[0]] for rows in own.bands])
        fitted = ScanBeam(uniform_scan(own, 10 / theirs.min(), seed=0), own.sheet).sheet
        ratios = [[Beam(sheet.probe, depth).volume * 1e9 for depth in depths] / theirs for sheet in (own.sheet, fitted)]
        outer = (
            Beam(fitted.probe, depths[4], OUTER_LINES[name]).volume / own.kernel(depths[4], OUTER_LINES[name]).volume
        )
        ranges = (f"{each.min():.2f}-{each.max():.2f}" for each in (theirs, *ratios))
        print(f"| `{name}`", *ranges, f"{outer:.2f} |", sep=" | ", flush=True)


def _errors(values: ArrayLike, truth: float) -> str:
    errors = np.log10(np.divide(values, truth))
    return f"{errors.min():+.2f} to {errors.max():+.2f}"


def density() -> None:
    """Media are uniform, and each band of depth is a region. Errors are in log10, of the values that are no bounds."""
    model = qusnet.load_model("maps")
    print(
        "| Probe | Per mm³ | Alpha | `map` | `measure` | Covered | `measure`, envelope | Covered |",
        "|---" * 8 + "|",
        sep="\n",
    )
    for name, densities in {"l11-5v": (4, 15), "l12-3v": (4, 15), "c5-2v": (0.4, 1.5), "p4-2v": (0.4,)}.items():
        own = scanner(name)
        labels = np.concatenate([np.full((len(rows), LINES), band + 1) for band, rows in enumerate(own.bands)])
        for truth in densities:
            scan = uniform_scan(own, truth, seed=1, frames=4)
            alpha = truth * np.array([own.volumes[rows[0]] for rows in own.bands])
            of_map = model.predict(scan, probe=own.sheet)[DENSITY]
            cells = [
                f"{alpha.min():.2g}-{alpha.max():.2g}",
                _errors([np.nanmedian(of_map[:, rows]) for rows in own.bands], truth),
            ]
            for each in (scan, qusnet.Scan(scan.envelope, "envelope", **scan.facts)):
                table = qusnet.measure(each, labels, DENSITY, probe=own.sheet)
                cells.append(_errors(table.value[~is_uncounted(table.low, table.high)], truth))
                cells.append(f"{((table.low <= truth) & (truth <= table.high)).sum()} of {len(table)}")
            print(f"| `{name}` | {truth}", *cells, sep=" | ", end=" |\n", flush=True)

    own = scanner("l11-5v")
    maps = model.predict(uniform_scan(own, 2000, seed=2), probe=own.sheet)
    print(f"At 2000 per mm³, {is_uncounted(maps[DENSITY + LOW], maps[DENSITY + HIGH]).mean():.1%} is only a bound.")


def _shapes(own: PymustScanner, rng: np.random.Generator) -> NDArray:
    """(rows, lines) from 0 to 1: a background and up to three blobs, which are round in resolution cells."""
    grain = Beam(own.sheet.probe, own.sheet.focus).grain
    cell = np.array([grain.depth / own.depth_step, grain.across / own.sheet.probe.pitch])
    values = np.full((len(own.depths), LINES), rng.random())
    for _ in range(rng.integers(1, 4)):
        noise = ndimage.fourier_gaussian(np.fft.fft2(rng.standard_normal(values.shape)), rng.uniform(4, 16) * cell)
        smooth = np.fft.ifft2(noise).real
        values[smooth > np.quantile(smooth, rng.uniform(0.5, 0.9))] = rng.random()
    return values


def scenes(own: PymustScanner, count: int, snr: float) -> Iterator[tuple[qusnet.Scan, NDArray]]:
    """With their true log10 alpha. Brightness has shapes of its own, over 6 dB."""
    rng = np.random.default_rng(3)
    volume = own.volumes[:, None]
    for _ in range(count):
        per_volume = 10 ** (-0.3 + 1.6 * _shapes(own, rng)) / np.exp(np.log(volume).mean())
        rf = own.rf(per_volume, rng, brightness=2 ** (_shapes(own, rng) - 0.5))
        yield own.scan(noisy(rf, snr, rng)), np.log10(per_volume * volume)


def maps_error(model: str | Path, own: PymustScanner, snr: float, count: int = 40) -> str:
    loaded, errors, covered = qusnet.load_model(model), [], []
    for scan, truth in scenes(own, count, snr):
        maps = loaded.predict(scan)
        known = np.isfinite(maps[ALPHA][0])
        errors.append((maps[ALPHA][0] - truth)[known])
        covered.append(((maps[ALPHA + LOW][0] <= truth) & (truth <= maps[ALPHA + HIGH][0]))[known])
    return f"RMSE {np.sqrt(np.mean(np.concatenate(errors) ** 2)):.3f}, covered {np.concatenate(covered).mean():.0%}"


def density_error(model: str | Path, own: PymustScanner, snr: float, count: int = 40) -> str:
    """Half of the frames are sparse, and half developed, by the model's own classes."""
    loaded, rng, errors = qusnet.load_model(model), np.random.default_rng(4), []
    per_cell = 1.53 / (own.kernel(own.sheet.focus).volume * 1e9)  # one normal scatterer in a cell gives this alpha
    for number in range(count):
        is_dense = number % 2
        in_cell = np.exp(rng.uniform(*np.log((10, 24) if is_dense else (1, 3.5))))
        p_fds = loaded.predict(uniform_scan(own, in_cell * per_cell, 100 + number, snr=snr))["p_fds"]
        errors.append(p_fds[np.isfinite(p_fds)] - is_dense)
    every = np.concatenate(errors)
    return f"RMSE {np.sqrt(np.mean(every**2)):.3f}, misclassed {np.mean(np.abs(every) > 0.5):.1%}"


def _run(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "qusnet", *map(str, arguments)], check=True)


def tuning() -> None:
    """As a user would: from the data sheet and a phantom to tuned models, all judged on PyMUST's echoes."""
    for model, error in (("maps", maps_error), ("density", density_error)):
        name, snr = TUNED[model]
        own, folder = scanner(name), Path(tempfile.mkdtemp())
        phantom = uniform_scan(own, 3 / own.volumes.min(), seed=5, frames=4, snr=snr)
        np.savez(folder / "phantom.npz", rf=phantom.data, **phantom.facts)
        write_probe(own.sheet, folder / "sheet.yaml")
        _run("refine", folder / "phantom.npz", "--probe", folder / "sheet.yaml", "--out", folder / "refined")
        start = time.perf_counter()
        _run(
            "train",
            f"init={model}",
            "finetune=probe",
            f"probe={folder}/refined/probe.yaml",
            f"hydra.run.dir={folder}/run",
        )
        minutes = (time.perf_counter() - start) / 60
        print(f"{model} on the {name} probe, tuned in {minutes:.1f} minutes")
        print(
            f"  before: {error(model, own, snr)}", f"  after: {error(folder / 'run', own, snr)}", sep="\n", flush=True
        )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (volumes, density, tuning)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=list(parts))
    for chosen in parser.parse_args().parts or parts:
        parts[chosen]()
