"""Comparing a back end's kernels with the reference."""

from collections.abc import Iterator
from itertools import product
from types import ModuleType

import torch
from torch import Tensor

from qusnet.stats.kernels import reference
from qusnet.stats.kernels.layout import CHANNELS

TOLERANCE = 1e-4
"""The `disagreement` of a working back end is below this."""

_EXPONENTS = (1.0, 0.5, 0.72, 0.0)  # the kernels have a branch for each
_STRIDES = ((1, 1), (3, 2))


def _gap(found: Tensor, wanted: Tensor) -> float:
    """The largest difference, relative to values above 1."""
    gaps = (found.cpu().double() - wanted).abs() / wanted.abs().clamp(min=1)
    return float(gaps.nan_to_num(torch.inf).max())


def _awkward_speckle(shape: tuple[int, int, int]) -> Tensor:
    """float64 frames with an 80 dB step along depth, and scattered zeros and gaps."""
    speckle = torch.randn(shape, dtype=torch.complex128, generator=torch.Generator().manual_seed(0)).abs()
    speckle[:, shape[1] // 2 :] *= 1e-4
    speckle.view(-1)[5::53] = 0
    speckle.view(-1)[3::31] = torch.nan
    return speckle


def _patch_gaps(kernels: ModuleType, device: torch.device, rows: Tensor) -> Iterator[float]:
    for exponent in _EXPONENTS:
        found = kernels.patch_sums(rows.to(device), exponent, histogram=True)
        wanted = reference.patch_sums(rows, exponent, histogram=True)
        yield from map(_gap, found, wanted)


def _window_gaps(kernels: ModuleType, device: torch.device, frames: Tensor, window: tuple[int, int]) -> Iterator[float]:
    gain = frames.new_full((len(frames),), 0.25)
    floor = frames.new_full((len(frames),), 1e-9)
    on_device = (frames.to(device), gain.to(device), floor.to(device))
    for kind, stride in product(range(len(CHANNELS)), _STRIDES):
        found = kernels.window_means(*on_device, kind, exponent=0.5, window=window, stride=stride)
        wanted = reference.window_means(frames, gain, floor, kind, exponent=0.5, window=window, stride=stride)
        yield _gap(found, wanted)


def disagreement(
    kernels: ModuleType,
    device: torch.device,
    shape: tuple[int, int, int] = (3, 150, 41),
    window: tuple[int, int] = (22, 7),
) -> dict[str, float]:
    """Each kernel's worst error in either precision, on speckle with zeros, gaps and an 80 dB step.

    In double precision the tensors are not contiguous, as those made with a transposed mask are not.
    """
    speckle = _awkward_speckle(shape)
    gaps: dict[str, list[float]] = {"extremes": [], "patch_sums": [], "window_means": []}
    for dtype in (torch.float32, torch.float64):
        frames = speckle.to(dtype)
        rows = frames.flatten(1)
        if dtype == torch.float64:
            frames = frames.mT.contiguous().mT
            rows = rows.mT.contiguous().mT
        gaps["extremes"].append(_gap(kernels.extremes(rows.to(device)), reference.extremes(rows)))
        gaps["patch_sums"].extend(_patch_gaps(kernels, device, rows))
        gaps["window_means"].extend(_window_gaps(kernels, device, frames, window))
    return {name: max(values) for name, values in gaps.items()}
