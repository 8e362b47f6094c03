"""The one rule for how many frames are worked on at once."""

from collections.abc import Sequence

import torch

_SAMPLES_ON_CPU = 1 << 20  # their sums and maps then stay near the caches
_SAMPLES_ON_GPU = 1 << 26  # enough to fill a device, within a few gigabytes


def frame_runs(shape: Sequence[int], device: torch.device, cost: int = 1, least: int = 1, step: int = 1) -> list[range]:
    """Successive runs of a (frames, depth, lines) scan, so that memory does not grow with its length.

    Args:
        cost: How many times more memory the work takes for each sample than a window's sums do.
        least: The fewest frames in a run, however large they are.
        step: Only every `step`-th frame is in a run.
    """
    frames, depth, lines = shape
    budget = _SAMPLES_ON_GPU if device.type == "cuda" else _SAMPLES_ON_CPU
    length = max(budget // (cost * depth * lines), least, 1)
    length += -length % step
    return [range(start, min(start + length, frames), step) for start in range(0, frames, length)]
