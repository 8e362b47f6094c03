"""Whether intervals hold: python benchmarks/intervals.py [regions|outcomes...]. Each takes some minutes."""

import random
import sys
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
import torch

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

ALPHA, M = "hk_log10_alpha", "nakagami_m"
SIZES = {"30 cells": (30, 1), "300 cells": (300, 1), "2000 cells": (2000, 1), "20 frames of 2000 cells": (2000, 20)}
SCANS = 80  # of each size; a scan of small regions holds several
LOG10_ALPHA = (-0.3, 1.6)
DENSE_FROM = 0.65
COHORTS = 300
SLICES = 3


def hk_scan(key: int, frames: int, cells: int) -> tuple[qusnet.Scan, np.ndarray, float]:
    """Correlated speckle of the HK law, with its true log10 alpha and k. One in four has a coherent part."""
    draw = random.Random(key)
    log10_alpha, k = draw.uniform(*LOG10_ALPHA), draw.uniform(0, 1.5) * (draw.random() < 0.25)
    cell = draw.uniform(2.5, 5), draw.uniform(1.8, 3)
    shape = [round(side * max(1.3 * cells**0.5, 40)) for side in cell]
    streams = Streams([key_of(key, frame) for frame in range(frames)])
    signal = correlated_hk(streams, torch.full((frames, *shape), log10_alpha), k, cell)
    return qusnet.Scan(signal), np.full(shape, log10_alpha), k


def field_scan(key: int, frames: int, cells: int) -> tuple[qusnet.Scan, np.ndarray, float]:
    """RF of point scatterers about a probe's focus. Its true alpha is their effective number."""
    draw = random.Random(key)
    probe = PRESETS[draw.choice(["linear", "abdominal", "preclinical", "shifted"])]
    density = 10 ** draw.uniform(*LOG10_ALPHA) / 1.6
    size = {"top": 0.75 * probe.focus, "height": 0.5 * probe.focus, "width": 1.2 * probe.focus}
    phantom = Phantom(probe, **size, slab=None, density=density, snr=40, gain_control=True)
    rf, truth = phantom.scan(Streams([key_of(key, frame) for frame in range(frames)]))
    return qusnet.Scan(rf), truth[ALPHA].numpy(), 0.0


def squares(scan: qusnet.Scan, cells: int) -> np.ndarray:
    """One region in the middle; or if they are small, one in each half."""
    _, depth, lines = scan.shape
    height, width = (
        min(round(side * cells**0.5), most) for side, most in zip(scan.cell.size, (depth, lines), strict=True)
    )
    labels = np.zeros((depth, lines), np.uint8)
    for label, centre in enumerate([0.25, 0.75] if 2 * width < lines and cells < 2000 else [0.5], 1):
        top, left = (depth - height) // 2, round(centre * lines - width / 2)
        labels[top : top + height, left : left + width] = label
    return labels


def errors(make: object, size: str) -> Iterator[dict]:
    cells, frames = SIZES[size]
    for number in range(SCANS if frames == 1 else SCANS // 2):
        scan, truths, k = make(key_of("intervals", size, number), frames, cells)
        labels = squares(scan, cells)
        tables = {"best": qusnet.measure(scan, labels), "xu": qusnet.measure(scan, labels, ALPHA, estimator="xu")}
        if number % 2 == 0:
            tables["posterior"] = qusnet.measure(scan, labels, ALPHA, estimator="posterior")
            tables["maps"] = qusnet.measure(scan.frames(0, min(frames, 4)), labels, model="maps")
        for method, table in tables.items():
            for row in table.itertuples():
                own = torch.tensor(truths[labels == int(row.region.split()[1])]).float()
                truth = float((own if row.quantity == ALPHA else limit_m(own, torch.full_like(own, k))).mean())
                yield {
                    "method": f"{row.quantity} {method}",
                    "is_dense": float(own.mean()) > DENSE_FROM,
                    "error": row.value - truth,
                    "covered": row.low <= truth <= row.high,
                }


def regions() -> None:
    methods = [f"{ALPHA} {method}" for method in ("best", "maps", "posterior", "xu")] + [f"{M} best", f"{M} maps"]
    print("| Speckle | Region | RMSE:", " | ".join(methods), "| Covered, sparse and dense: alpha | m |")
    print("|---" * 10 + "|")
    for kind, make in (("HK law", hk_scan), ("Scatterers", field_scan)):
        for size in SIZES:
            by_method = pd.DataFrame(errors(make, size)).groupby("method")
            rmse = by_method.error.agg(lambda error: f"{np.sqrt(np.mean(error**2)):.3f}")[methods]
            covered = [by_method.get_group(f"{name} best").groupby("is_dense").covered.mean() for name in (ALPHA, M)]
            shares = [", ".join(f"{share:.0%}" for share in each) for each in covered]
            print("", kind, size, *rmse, *shares, "", sep=" | ", flush=True)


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
    for case in (regions, outcomes):
        if case.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            case()
