"""The CUDA kernels, beside torch and a plain copy."""

from collections.abc import Iterator
from functools import partial

import learning
import spectra
import torch
from timing import Row, envelope, seconds

from qusnet.stats.kernels import cuda, layout, reference


def kernels(scale: float) -> Iterator[Row]:
    rows = torch.from_numpy(envelope(round(4096 * scale), 8192)).cuda()
    frames = rows.view(-1)[: rows.numel() >> 19 << 19].view(-1, 2048, 256)
    ones = torch.ones(len(rows) // 64, device="cuda")
    for name, arguments in (
        ("patch_sums", (rows, 0.5, True)),
        ("window_means", (frames, ones, ones * 1e-9, layout.LOGS, 1.0, (128, 16), (1, 1))),
    ):
        eager = getattr(reference, name)
        baseline = min(seconds(partial(function, *arguments), 0.3) for function in (eager, torch.compile(eager)))
        yield Row(
            f"{name} kernel, {rows.numel() >> 20} M samples",
            "eager or compiled torch",
            seconds(partial(getattr(cuda, name), *arguments), 0.3),
            baseline,
            2,
        )
    copy = seconds(partial(torch.empty_like(rows).copy_, rows), 0.3)
    ours = seconds(partial(cuda.patch_sums, rows, 1.0, False), 0.3)
    yield Row(
        "Moment sums",
        "reading at copy bandwidth",
        ours,
        copy / 2,
        0.6,
        f"a copy moves {2 * rows.nbytes / copy / 1e9:.0f} GB/s",
    )


def gpu_learning(scale: float) -> Iterator[Row]:
    for benchmark in (learning.phantom, learning.training_steps, learning.inference, spectra.speed):
        yield from benchmark(scale, "cuda")
