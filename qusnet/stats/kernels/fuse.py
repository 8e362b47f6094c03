"""Run an element-wise torch formula as one loop on the CPU, from the same definition that other devices run eagerly.

A formula takes two tensors and a flat table. It may use arithmetic, table indexing and the functions taught to numba
below.
"""

import math
import zlib
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numba import njit, prange
from numba.extending import register_jitable
from numpy.typing import NDArray
from torch import Tensor

from qusnet.stats.kernels import scalar

Formula = Callable[[Tensor, Tensor, Tensor], Tensor]

helper: Callable[[Any], Any] = register_jitable(forceinline=True, **scalar.UNCOUNTED)
"""Decorator for a function that formulas call."""


def index_of(position: Tensor, last: int) -> Tensor:
    """The whole part of `position`, kept within 0 and `last` even for NaN."""
    return position.nan_to_num(0).clamp(0, last).long()


@scalar.compiles(index_of)
def _index_of(position: Any, last: Any) -> Any:
    return lambda position, last: np.int32(min(position, last) if position > 0 else 0)


@scalar.compiles(torch.log)
def _log(value: Any) -> Any:
    return lambda value: scalar.log(value)


@scalar.compiles(torch.sqrt)
def _sqrt(value: Any) -> Any:
    return lambda value: math.sqrt(value)


@scalar.compiles(torch.where)
def _where(condition: Any, chosen: Any, other: Any) -> Any:
    return lambda condition, chosen, other: chosen if condition else other


def _flat(values: Tensor) -> NDArray:
    """A view, if the tensor is contiguous."""
    return values.contiguous().numpy().ravel()


def fused(formula: Formula) -> Formula:
    """Decorate a formula of two tensors of one shape and dtype, and a table on their device."""
    helper(formula)  # lets the compiled loop call it

    def over_elements(first: Any, second: Any, table: Any, out: Any) -> None:
        for index in prange(len(out)):
            out[index] = formula(first[index], second[index], table)

    # numba's disk cache watches only this file, so the name carries a checksum of the formula's.
    checksum = zlib.crc32(Path(formula.__code__.co_filename).read_bytes())
    over_elements.__qualname__ = f"{formula.__name__}_{checksum}"
    loop = njit(parallel=True, cache=True, **scalar.OPTIONS)(over_elements)

    @wraps(formula)
    def run(first: Tensor, second: Tensor, table: Tensor) -> Tensor:
        if first.device.type != "cpu":
            return formula(first, second, table).to(first.dtype)
        out = torch.empty(first.shape, dtype=first.dtype)
        with scalar.threads():
            loop(_flat(first), _flat(second), table.numpy(), _flat(out))
        return out

    return run
