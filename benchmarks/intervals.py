"""Whether intervals hold: python benchmarks/intervals.py [uniform|lesion|scatterers|outcomes...], minutes each."""

import random
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from scipy import optimize, signal, special

import qusnet
from qusnet.outcome.features import FeatureSettings
from qusnet.outcome.labels import Classes, Scale
from qusnet.outcome.matrix import FeatureMatrix
from qusnet.outcome.recipe import Recipe
from qusnet.outcome.scoring import scorecard
from qusnet.outcome.validation import out_of_fold
from qusnet.simulate.phantom import Phantom
from qusnet.simulate.probe import PRESETS
from qusnet.simulate.random import Streams, key_of
from qusnet.simulate.tissue import correlated_hk
from qusnet.stats.hk_theory import limit_m
from qusnet.training.allocator import keep_freed_memory

ALPHA, M = "hk_log10_alpha", "nakagami_m"
VOLUME = 20  # frames
SIZES = [(30, 1), (300, 1), (2000, 1), (2000, VOLUME)]  # cells in a frame, and frames
MEDIA = 100  # for each size; half as many for volumes
PHANTOMS, FRAMES_OF_PHANTOM = 24, 60
FRAME_STEP = 15  # between a phantom's single frames, which gives each size about as many regions as MEDIA
ALPHA_PER_DENSITY = 1.6  # roughly, at the focus; it only spreads the phantoms over LOG10_ALPHA
LOG10_ALPHA = (-0.3, 1.6)
DENSE_FROM = 0.65
COHORTS = 300
SLICES = 3


class Case(NamedTuple):
    scan: qusnet.Scan
    region: np.ndarray
    size: tuple[int, int]
    truth: dict[str, float]


def square(shape: tuple[int, ...], cell: tuple[float, float], cells: int) -> np.ndarray:
    """In the middle of a frame."""
    region = np.zeros(shape, bool)
    sides = [min(round(side * cells**0.5), most) for side, most in zip(cell, shape, strict=True)]
    region[tuple(slice((most - side) // 2, (most + side) // 2) for side, most in zip(sides, shape, strict=True))] = True
    return region


def hk_cases(as_lesion: bool) -> Iterator[Case]:
    """Correlated speckle of the HK law. One in four has a coherent part, and a lesion lies in any other alpha."""
    for cells, frames in SIZES:
        for number in range(MEDIA if frames == 1 else MEDIA // 2):
            key = key_of("intervals", as_lesion, cells, frames, number)
            draw = random.Random(key)
            log10_alpha, around = draw.uniform(*LOG10_ALPHA), draw.uniform(*LOG10_ALPHA)
            k = draw.uniform(0, 1.5) * (draw.random() < 0.25)
            cell = draw.uniform(2.5, 5), draw.uniform(1.8, 3)
            shape = tuple(round(side * max(1.3 * cells**0.5, 40)) for side in cell)
            # A lesion is traced a cell within its border, which the beam blurs.
            lesion = torch.from_numpy(square(shape, cell, round((cells**0.5 + 2) ** 2)))
            medium = torch.where(lesion, log10_alpha, around if as_lesion else log10_alpha)
            streams = Streams([key_of(key, frame) for frame in range(frames)])
            scan = qusnet.Scan(correlated_hk(streams, medium.expand(frames, -1, -1), k, cell))
            truth = {ALPHA: log10_alpha, M: float(limit_m(torch.tensor([log10_alpha]), torch.tensor([float(k)])))}
            yield Case(scan, square(shape, cell, cells), (cells, frames), truth)


def ensemble_m(envelopes: np.ndarray) -> float:
    """Of (frames, rows, lines) of a medium that is uniform along each row."""
    intensity = envelopes.astype(float) ** 2
    gap = -np.log(intensity / intensity.mean((0, 2), keepdims=True)).mean()
    return optimize.brentq(lambda m: np.log(m) - special.digamma(m) - gap, 0.01, 100)


def scatterer_cases() -> Iterator[Case]:
    """RF of point scatterers about a probe's focus. True alpha is their effective number, and m that of all frames."""
    for number in range(PHANTOMS):
        draw = random.Random(key_of("intervals", number))
        probe = PRESETS[draw.choice(["linear", "abdominal", "preclinical", "shifted"])]
        density = 10 ** np.interp(number, [0, PHANTOMS - 1], LOG10_ALPHA) / ALPHA_PER_DENSITY
        extent = {"top": 0.75 * probe.focus, "height": 0.5 * probe.focus, "width": 1.2 * probe.focus}
        phantom = Phantom(probe, **extent, slab=None, density=density, snr=40, gain_control=True)
        scans = [phantom.scan(Streams([key_of(number, frame)])) for frame in range(FRAMES_OF_PHANTOM)]
        rf, maps = torch.cat([frame for frame, _ in scans]), scans[0][1]
        envelopes = abs(signal.hilbert(rf.numpy(), axis=1))
        for index, (cells, frames) in enumerate(SIZES):
            region = square(rf.shape[1:], phantom.field().cell, cells)
            truth = {ALPHA: float(maps[ALPHA].numpy()[region].mean()), M: ensemble_m(envelopes[:, region.any(1)])}
            starts = range(index, FRAMES_OF_PHANTOM, FRAME_STEP) if frames == 1 else (0, VOLUME)
            for start in starts:
                yield Case(qusnet.Scan(rf[start : start + frames]), region, (cells, frames), truth)


CASES = {"uniform": partial(hk_cases, False), "lesion": partial(hk_cases, True), "scatterers": scatterer_cases}


def errors(case: Case) -> Iterator[dict]:
    scan, region, size, truth = case
    tables = {
        "best": qusnet.measure(scan, region),
        "posterior": qusnet.measure(scan, region, ALPHA, estimator="posterior"),
        "xu": qusnet.measure(scan, region, ALPHA, estimator="xu"),
    }
    for method, table in tables.items():
        for row in table.itertuples():
            yield {
                "size": size,
                "method": f"{row.quantity} {method}",
                "is_dense": truth[ALPHA] > DENSE_FROM,
                "error": row.value - truth[row.quantity],
                "covered": row.low <= truth[row.quantity] <= row.high,
            }


def regions(kinds: list[str]) -> None:
    methods = [f"{ALPHA} {method}" for method in ("best", "posterior", "xu")] + [f"{M} best"]
    print("| Speckle | Cells | RMSE:", " | ".join(methods), "| Covered, of all (sparse, dense): alpha | m |")
    print("|---" * 8 + "|")
    for kind in kinds:
        found = pd.DataFrame(error for case in CASES[kind]() for error in errors(case))
        for (cells, frames), of_size in found.groupby("size"):
            by_method = of_size.groupby("method")
            rmse = by_method.error.agg(lambda error: f"{np.sqrt(np.mean(error**2)):.3f}")[methods]
            shares = []
            for name in (ALPHA, M):
                best = by_method.get_group(f"{name} best")
                sparse, dense = best.groupby("is_dense").covered.mean()
                shares.append(f"{best.covered.mean():.0%} ({sparse:.0%}, {dense:.0%})")
            print("", kind, f"{frames} x {cells}" if frames > 1 else cells, *rmse, *shares, "", sep=" | ", flush=True)


def null_cohort(seed: int, labels: np.ndarray, features: int) -> FeatureMatrix:
    """Correlated features that tell patients apart and say nothing of their labels."""
    draws = np.random.default_rng(seed)
    patients = np.repeat(np.arange(len(labels)), SLICES)
    own = draws.normal(size=(len(labels), features)) + draws.normal(size=(len(labels), 1))
    values = own[patients] + draws.normal(size=(len(patients), features))
    column = {f"measured_{index}": index for index in range(features)}
    return FeatureMatrix(values, column, labels[patients], patients, patients, is_numeric=labels.dtype.kind == "f")


def outcomes() -> None:
    print("| Patients | Features | Head | Covered: AUC or rho | AUC per slice | Balanced accuracy |")
    print("|---" * 6 + "|")
    for (first, second), features, head in (
        ((6, 6), 12, "bayes"),
        ((20, 20), 2, "bayes"),
        ((20, 20), 12, "bayes"),
        ((32, 8), 12, "bayes"),
        ((10, 10), 48, "svm"),
        ((24, 6), 48, "svm"),
        ((30, 0), 2, "bayes"),
        ((30, 0), 12, "svm"),
    ):
        labels = np.repeat([0, 1], [first, second]) if second else np.arange(float(first))
        recipe = Recipe("measured", "nakagami", head, FeatureSettings(measured=list(map(str, range(features)))))
        outcome = Classes(("0", "1"), has_positive=True) if second else Scale("number")
        chances = (
            {"test/auc": 0.5, "test/slice/auc": 0.5, "test/balanced_accuracy": 0.5} if second else {"test/spearman": 0}
        )
        covered = []
        for seed in range(COHORTS):
            matrix = null_cohort(seed, labels, features)
            found = scorecard(outcome, matrix, out_of_fold(replace(recipe, tunes=False), matrix), 100).metrics("test")
            covered.append(
                [found[f"{name}_low"] <= chance <= found[f"{name}_high"] for name, chance in chances.items()]
            )
        shares = [f"{share:.1%}" for share in np.mean(covered, 0)]
        patients = f"{first} and {second}" if second else f"{first}, with a number"
        print("", patients, features, head, *shares, "", sep=" | ", flush=True)


if __name__ == "__main__":
    keep_freed_memory()
    wanted = sys.argv[1:] or [*CASES, "outcomes"]
    if kinds := [kind for kind in CASES if kind in wanted]:
        regions(kinds)
    if "outcomes" in wanted:
        outcomes()
