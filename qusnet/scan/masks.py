"""Masks and label images."""

from dataclasses import dataclass
from itertools import permutations
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qusnet.errors import InputError
from qusnet.scan.load import ITK_SUFFIXES, reading_from, suffix_of
from qusnet.scan.readers.variables import images, listed, named

MAX_LABELS = 255
_MAX_SHADES = 16


@dataclass(frozen=True)
class Mask:
    """`labels` is (frames or 1, depth, lines) uint8, where 0 is outside and the others have `names`."""

    labels: NDArray
    names: dict[int, str]

    def __array__(self, dtype: Any = None, copy: Any = None) -> NDArray:
        return np.asarray(self.labels, dtype)


def _picture(path: Path) -> NDArray:
    from PIL import Image

    with Image.open(path) as image:
        if len(image.getbands()) == 1:
            values = np.asarray(image).astype(np.int64)
        else:
            red, green, blue, alpha = np.moveaxis(np.asarray(image.convert("RGBA")).astype(np.int64), 2, 0)
            colour = red if (red == green).all() and (red == blue).all() else red << 16 | green << 8 | blue
            values = colour * (alpha > 0) if colour.any() else alpha * (np.ptp(alpha) > 0)
    shades = np.unique(values[values != 0])
    if len(shades) > _MAX_SHADES:
        raise InputError(f"it has {len(shades)} shades; save a mask without smoothing or lossy compression")
    return np.searchsorted(np.r_[0, shades], values) if len(shades) and shades[-1] >= 255 else values


def _arrays(path: Path) -> tuple[dict[str, Any], tuple[int, ...]]:
    """A file's arrays, and the (frames, depth, lines) axes that its format customarily gives a volume."""
    suffix = suffix_of(path)
    if suffix in (".png", ".tif", ".tiff", ".bmp"):
        return {"": _picture(path)}, (0, 1, 2)
    if suffix in ITK_SUFFIXES:
        from qusnet.scan.readers.itk import itk_array

        return {"": itk_array(path)[0]}, (0, 2, 1)
    if suffix == ".mat":
        from qusnet.scan.readers.matlab import mat_variables

        return images(mat_variables(path), 2), (2, 0, 1)
    if suffix in (".npy", ".npz"):
        from qusnet.scan.readers.numpy_files import npy_array, npz_variables

        return {"": npy_array(path)} if suffix == ".npy" else images(npz_variables(path), 2), (0, 1, 2)
    raise InputError(f"unknown mask format {suffix!r}; use PNG, TIFF, NumPy, .mat, NIfTI, NRRD or MetaImage")


def _oriented(values: NDArray, shape: tuple[int, ...], customary: tuple[int, ...]) -> NDArray | None:
    """With its axes in the scan's order. The format's custom decides if several orders fit."""
    values = values.squeeze()
    if values.ndim == 2:
        values = values[None]
        customary = (0, 1, 2) if customary[1] < customary[2] else (0, 2, 1)
    for order in (customary, *permutations(range(3))) if values.ndim == 3 else ():
        if values.transpose(order).shape in (tuple(shape), (1, *shape[1:])):
            return values.transpose(order)
    return None


def labels_of(values: NDArray) -> NDArray:
    """As uint8; NaN is outside."""
    if values.dtype.kind == "f":
        values = np.nan_to_num(values)
    if (
        values.dtype.kind == "c"
        or values.min() < 0
        or values.max() > MAX_LABELS
        or (values.dtype.kind == "f" and (values % 1).any())
    ):
        raise InputError(f"a mask holds whole numbers from 0 (outside) to {MAX_LABELS}, or true and false")
    return values.astype(np.uint8, copy=False)


def present_labels(labels: NDArray) -> list[int]:
    return [
        int(label)
        for label in np.flatnonzero(sum(np.bincount(frame.ravel(), minlength=256) for frame in labels))
        if label
    ]


def load_mask(path: str | Path, shape: tuple[int, ...], variable: str | None = None) -> Mask:
    """Open a mask for a scan of (frames, depth, lines) `shape`. A 2D mask serves every frame.

    A file with several binary arrays gives one label for each, named after it; `variable` picks one array instead.
    """
    path = Path(path).expanduser()
    with reading_from(path):
        arrays, customary = _arrays(path)
        if variable:
            arrays = {variable: arrays[named(arrays, variable)]}
        fitting = {
            name: values
            for name, array in arrays.items()
            if (values := _oriented(np.asarray(array), shape, customary)) is not None
        }
        if not fitting:
            sizes = " x ".join(map(str, shape))
            raise InputError(
                f"the mask {listed(arrays).strip()} does not fit the scan ({sizes}); draw it on the samples, "
                "before scan conversion"
            )
        if len(fitting) > 1:  # the scan itself may be in the same file
            fitting = {
                name: values
                for name, values in fitting.items()
                if values.dtype.kind != "c" and values.min() >= 0 and len(np.unique(values)) <= _MAX_SHADES
            } or fitting
        layers = {name: labels_of(values) for name, values in fitting.items()}
        if len(layers) == 1:
            labels = next(iter(layers.values()))
            names = {label: f"label {label}" for label in present_labels(labels)}
        elif any(layer.max() > 1 for layer in layers.values()) or sum(layers.values()).max() > 1:  # type: ignore[union-attr]
            raise InputError(f"several arrays could be the mask: {listed(layers)}; choose one with --mask-variable")
        else:
            labels = sum(layer * np.uint8(label) for label, layer in enumerate(layers.values(), 1))  # type: ignore[assignment]
            names = {label: name for label, (name, layer) in enumerate(layers.items(), 1) if layer.any()}
        if not names:
            raise InputError("the mask is empty")
    return Mask(np.ascontiguousarray(labels), names)
