"""What the kernels accumulate, and where it lands. The .cu files use the same numbers."""

import torch

BINS = 100
"""Bins of the intensity histogram."""

TINY = 1e-30
"""Least amplitude, relative to the largest, that a logarithm sees."""

# Kinds of window means. With a the scaled amplitude and I = a^2, their channels are:
PRESENT = 0  # the fraction of samples that are not NaN
LOGS = 1  # I, ln I
WEIGHTED_LOG = 2  # I ln I
POWERS = 3  # p, p^2, p^3, p^4, with p = a^exponent, or ln a for exponent 0
CHANNELS = (1, 2, 1, 4)

PATCH_COLUMNS = 7
"""Sums per patch: the channels of LOGS, WEIGHTED_LOG and POWERS, in that order."""


def mean_dtype(kind: int, samples: torch.dtype) -> torch.dtype:
    """Raw powers cancel when turned into central moments, so they always get double precision."""
    return torch.float64 if kind == POWERS else samples


def strided(length: int, stride: int) -> int:
    """How many of `length` positions a stride keeps."""
    return -(-length // stride)
