"""Comparing a back end's kernels with the reference."""

from typing import Any

import torch
from torch import Tensor

from qusnet.stats.kernels import reference
from qusnet.stats.kernels.layout import CHANNELS

TOLERANCE = 1e-4


def _gap(found: Tensor, wanted: Tensor) -> float:
    """The largest difference, relative to values above 1."""
    return float(((found.cpu().double() - wanted).abs() / wanted.abs().clamp(min=1)).nan_to_num(torch.inf).max())


def disagreement(
    kernels: Any, device: torch.device, shape: tuple[int, int, int] = (3, 150, 41), window: tuple[int, int] = (22, 7)
) -> dict[str, float]:
    """Each kernel's worst error in either precision, on speckle with zeros, gaps and an 80 dB step.

    In double precision the tensors are not contiguous, as those made with a transposed mask are not.
    """
    speckle = torch.randn(shape, dtype=torch.complex128, generator=torch.Generator().manual_seed(0)).abs()
    speckle[:, shape[1] // 2 :] *= 1e-4
    speckle.view(-1)[5::53], speckle.view(-1)[3::31] = 0, torch.nan
    gaps: dict[str, list[float]] = {"extremes": [], "patch_sums": [], "window_means": []}
    for dtype in (torch.float32, torch.float64):
        frames = speckle.to(dtype)
        rows = frames.flatten(1)
        gain = torch.full((len(frames),), 0.25, dtype=dtype)
        floor = torch.full((len(frames),), 1e-9, dtype=dtype)
        if dtype == torch.float64:
            frames, rows = frames.mT.contiguous().mT, rows.T.contiguous().T
        gaps["extremes"].append(_gap(kernels.extremes(rows.to(device)), reference.extremes(rows)))
        for exponent in (1.0, 0.5, 0.72, 0.0):
            found = kernels.patch_sums(rows.to(device), exponent, True)
            wanted = reference.patch_sums(rows, exponent, True)
            gaps["patch_sums"] += [_gap(*pair) for pair in zip(found, wanted, strict=True)]
        for kind in range(len(CHANNELS)):
            for stride in ((1, 1), (3, 2)):
                means = kernels.window_means(
                    frames.to(device), gain.to(device), floor.to(device), kind, 0.5, window, stride
                )
                gaps["window_means"].append(
                    _gap(means, reference.window_means(frames, gain, floor, kind, 0.5, window, stride))
                )
    return {name: max(values) for name, values in gaps.items()}
