"""Truth and test data made with NumPy and SciPy alone."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage, optimize, special

from qusnet.cli.main import main

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"
REFERENCE = json.loads((ROOT / "tests" / "reference.json").read_text())
needs_scans = pytest.mark.skipif(not (SHARED / "scans").is_dir(), reason="the real scans are not distributed")

TINY = ["data.train=64", "data.val=32", "data.test=32", "data.batch_size=32", "trainer.max_epochs=1"]


def train(folder, *overrides):
    """Run the real entry point in this process, and return the run's metrics."""
    command = sys.argv
    try:
        main(
            [
                "train",
                "trainer.accelerator=cpu",
                *map(str, overrides),
                f"hydra.run.dir={folder}",
                "trainer.enable_progress_bar=false",
            ]
        )
    finally:
        sys.argv = command
    return json.loads((folder / "metrics.json").read_text())


def complex_noise(shape, seed=0):
    real, imaginary = np.random.default_rng(seed).normal(size=(2, *np.atleast_1d(shape)))
    return real + 1j * imaginary


def hk(shape, alpha, k=0.0, seed=0):
    """Independent HK amplitudes with sigma = 1."""
    texture = np.random.default_rng(seed + 1000).gamma(alpha, size=shape) / alpha
    return np.abs(k + np.sqrt(texture) * complex_noise(shape, seed))


def speckle(shape, cell=(8, 3), seed=0, scatterers=None):
    """Baseband speckle through a Gaussian point-spread function, developed or of `scatterers` per cell."""
    field = complex_noise(shape, seed)
    if scatterers is not None:
        random = np.random.default_rng(seed + 1000)
        count = random.poisson(scatterers / (np.pi / 4 * cell[0] * cell[1]), shape)
        field = np.where(
            count == 1, random.normal(size=shape) * np.exp(1j * np.angle(field)), np.sqrt(count / 2) * field
        )
    field = ndimage.gaussian_filter(field, (0,) * (len(shape) - 2) + tuple(np.divide(cell, 2.355)), mode="wrap")
    return field / np.sqrt(np.mean(np.abs(field) ** 2))


def rf_of(baseband, cycles=0.2):
    return (baseband * np.exp(2j * np.pi * cycles * np.arange(baseband.shape[-2])[:, None])).real


def exact_m(envelope):
    intensity = envelope.astype(float) ** 2
    y = np.log(intensity.mean()) - np.log(intensity).mean()
    return optimize.brentq(lambda m: np.log(m) - special.digamma(m) - y, 1e-3, 1e5, xtol=1e-13)


def window_at(image, centre, window):
    """The samples of a centred window, with mirrored borders."""
    padded = np.pad(image, [(size // 2, size) for size in window], "symmetric")
    return padded[tuple(slice(at, at + size) for at, size in zip(centre, window, strict=True))]


def write_itk(path, array, spacing=(0.02, 0.2, 1, 1), origin=None, direction=None, **fields):
    """Spacing, origin and direction are in ITK's order, which is the reverse of the array's."""
    image = sitk.GetImageFromArray(array, isVector=False)
    image.SetSpacing(spacing[: array.ndim])
    if origin is not None:
        image.SetOrigin(origin)
    if direction is not None:
        image.SetDirection(np.ravel(direction).astype(float))
    for key, value in fields.items():
        image.SetMetaData(key, value)
    sitk.WriteImage(image, path, useCompression=path.stem == "packed")
    return path


def write_nrrd(path, array, *header):
    """`header` holds whole lines. Like all of them, the sizes have the array's last axis first."""
    kind = {"int16": "short", "uint8": "uchar", "float32": "float"}[array.dtype.name]
    sizes = " ".join(map(str, array.shape[::-1]))
    lines = ["NRRD0005", f"type: {kind}", f"dimension: {array.ndim}", f"sizes: {sizes}", "endian: little"]
    path.write_bytes("\n".join([*lines, "encoding: raw", *header, "", ""]).encode() + array.tobytes())
    return path


def cells(*arrays):
    """A MATLAB cell array, for `savemat`."""
    row = np.empty((1, len(arrays)), object)
    for index, array in enumerate(arrays):
        row[0, index] = array
    return row
