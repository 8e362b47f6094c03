"""What the kernels accumulate, and where it lands. The .cu files use the same numbers."""

from typing import NamedTuple

import torch
from torch import Tensor

BINS = 100
"""Bins of the intensity histogram."""

TINY = 1e-30
"""Least amplitude, relative to the largest, that a logarithm sees."""

# The columns of `extremes`, which are called a row's limits.
LEAST = 0
LEAST_POSITIVE = 1
GREATEST = 2
COUNT = 3  # of the samples that are not NaN
LIMIT_COLUMNS = 4

# Kinds of window means. With a the scaled amplitude and I = a^2, their channels are:
PRESENT = 0  # the fraction of samples that are not NaN
LOGS = 1  # I, ln I
WEIGHTED_LOG = 2  # I ln I
POWERS = 3  # p, p^2, p^3, p^4, with p = a^exponent, or ln a for exponent 0
CHANNELS = (1, 2, 1, 4)  # of each kind

# The columns of a patch's sums: the channels of three of those kinds.
PATCH_LOGS = slice(0, 2)
PATCH_WEIGHTED_LOG = 2
PATCH_POWERS = slice(3, 7)
PATCH_COLUMNS = 7


class RowSums(NamedTuple):
    """What `patch_sums` gives."""

    limits: Tensor
    """(rows, LIMIT_COLUMNS) float64."""
    sums: Tensor
    """(rows, PATCH_COLUMNS) float64."""
    counts: Tensor
    """(rows, BINS) int32, or (rows, 0) if no histogram was asked for."""


def mean_dtype(kind: int, samples: torch.dtype) -> torch.dtype:
    """Raw powers cancel when turned into central moments, so they always get double precision."""
    return torch.float64 if kind == POWERS else samples
