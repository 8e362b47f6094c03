"""Launchers for the CUDA kernels. `reference` documents each function."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from qusnet.stats.kernels.layout import BINS, CHANNELS, PATCH_COLUMNS, TINY, mean_dtype, strided

NAME = "cupy"
SOURCES = Path(__file__).parent
C_TYPES = {torch.float32: "float", torch.float64: "double"}

_THREADS = 128
_SEGMENT = 1 << 14  # longer rows are split, so that one frame still fills the device


def source_text(source: str) -> str:
    """A .cu file with its header in place, since CuPy's disk cache does not notice edits to included files."""
    return (SOURCES / source).read_text().replace('#include "common.cuh"', (SOURCES / "common.cuh").read_text())


@cache
def _kernel(source: str, name: str, defines: tuple[str, ...]) -> Any:
    import cupy

    return cupy.RawKernel(source_text(source), name, options=("--std=c++17", *defines))


def raw_arguments(arguments: tuple[Tensor | float, ...]) -> tuple[np.generic, ...]:
    """As the kernels declare them: tensors as pointers, so nothing is copied, and numbers in 64 bits."""
    if not all(value.is_contiguous() for value in arguments if isinstance(value, Tensor)):
        raise ValueError("a kernel is given only a pointer, so its tensors must be contiguous")
    return tuple(
        np.uint64(value.data_ptr())
        if isinstance(value, Tensor)
        else np.int64(value)
        if isinstance(value, int)
        else np.float64(value)
        for value in arguments
    )


def launch(
    source: str, name: str, defines: tuple[str, ...], blocks: int, threads: int, *arguments: Tensor | float
) -> None:
    """Run a kernel on the first argument's device, on torch's current stream there."""
    import cupy

    assert isinstance(arguments[0], Tensor)
    device = arguments[0].device
    with (
        torch.cuda.device(device),
        cupy.cuda.Device(device.index),
        cupy.cuda.Stream.from_external(torch.cuda.current_stream(device)),
    ):
        _kernel(source, name, defines)((blocks,), (threads,), raw_arguments(arguments))


def _over_rows(name: str, rows: Tensor, *arguments: Tensor | float) -> None:
    count, length = rows.shape
    threads = 32 * min(max(length // 1024, 1), 16)
    launch("patches.cu", name, (f"-DREAL={C_TYPES[rows.dtype]}",), count, threads, rows, length, *arguments)


def extremes(rows: Tensor) -> Tensor:
    count, length = rows.shape
    parts = max(part for part in range(1, length // _SEGMENT + 2) if length % part == 0)
    out = rows.new_empty((count, parts, 4), dtype=torch.float64)
    _over_rows("extremes", rows.contiguous().view(count * parts, -1), out)
    return torch.cat([out[..., :2].amin(1), out[..., 2:3].amax(1), out[..., 3:].sum(1)], 1)


def patch_sums(rows: Tensor, exponent: float, histogram: bool) -> tuple[Tensor, Tensor, Tensor]:
    limits = rows.new_empty((len(rows), 4), dtype=torch.float64)
    sums = rows.new_empty((len(rows), PATCH_COLUMNS), dtype=torch.float64)
    counts = rows.new_empty((len(rows), BINS * histogram), dtype=torch.int32)
    _over_rows("patch_sums", rows.contiguous(), float(exponent), TINY, int(histogram), limits, sums, counts)
    return limits, sums, counts


def window_means(
    frames: Tensor,
    gain: Tensor,
    floor: Tensor,
    kind: int,
    exponent: float,
    window: tuple[int, int],
    stride: tuple[int, int],
) -> Tensor:
    frames, gain, floor = frames.contiguous(), gain.contiguous(), floor.contiguous()
    count, depth, lines = frames.shape
    dtype = mean_dtype(kind, frames.dtype)
    defines = (f"-DREAL={C_TYPES[frames.dtype]}", f"-DSUM={C_TYPES[dtype]}", f"-DKIND={kind}")
    partial = frames.new_empty((CHANNELS[kind], count, strided(depth, stride[0]), lines), dtype=dtype)
    out = partial.new_empty((*partial.shape[:3], strided(lines, stride[1])))

    blocks = strided(count * strided(depth, window[0]) * lines, _THREADS)
    geometry = (count, depth, lines, window[0], stride[0])
    launch(
        "windows.cu", "along_depth", defines, blocks, _THREADS, frames, gain, floor, float(exponent), *geometry, partial
    )
    rows = partial.numel() // lines
    blocks = strided(rows * strided(lines, window[1]), _THREADS)
    launch("windows.cu", "across_lines", defines, blocks, _THREADS, partial, rows, lines, window[1], stride[1], out)
    return out
