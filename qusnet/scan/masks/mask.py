"""A label image on a scan's samples."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from qusnet.arrays import Array
from qusnet.errors import InputError

MAX_LABELS = 255
WHOLE_SCAN = "whole scan"
"""The one region of a scan without a mask."""


@dataclass(frozen=True)
class Mask:
    """`labels` is (frames or 1, depth, lines) uint8, where 0 is outside and the others have `names`."""

    labels: NDArray
    names: dict[int, str]

    def __array__(self, dtype: Any = None, copy: Any = None) -> NDArray:
        return np.asarray(self.labels, dtype)


def labels_of(values: NDArray) -> NDArray:
    """As uint8; NaN is outside."""
    if values.dtype.kind == "f":
        values = np.nan_to_num(values)
    fractional = values.dtype.kind == "f" and (values % 1).any()
    if values.dtype.kind == "c" or fractional or values.min() < 0 or values.max() > MAX_LABELS:
        raise InputError(f"a mask holds whole numbers from 0 (outside) to {MAX_LABELS}, or true and false")
    return values.astype(np.uint8, copy=False)


def label_frames(mask: Array, shape: Sequence[int]) -> NDArray:
    """A `Mask`, array or tensor as (frames or 1, depth, lines) uint8 labels, checked against the data's `shape`."""
    values = mask.cpu().numpy() if isinstance(mask, Tensor) else np.asarray(mask)
    if values.shape not in (tuple(shape), tuple(shape[1:]), (1, *shape[1:])):
        raise InputError(f"the mask's shape {values.shape} does not fit the data's {tuple(shape)}")
    return labels_of(values).reshape(-1, *shape[1:])


def present_labels(labels: NDArray) -> list[int]:
    counts = sum(np.bincount(frame.ravel(), minlength=MAX_LABELS + 1) for frame in labels)
    return [int(label) for label in np.flatnonzero(counts) if label]


def whole_scan(shape: tuple[int, int, int]) -> Mask:
    """The one region of a scan without a mask."""
    return Mask(np.ones((1, *shape[1:]), np.uint8), {1: WHOLE_SCAN})
