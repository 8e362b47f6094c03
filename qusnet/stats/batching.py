"""Dividing work into batches."""

from dataclasses import dataclass

import torch


def ceil_div(total: int, size: int) -> int:
    """How many parts of `size` it takes to cover `total`."""
    return (total + size - 1) // size


@dataclass(frozen=True)
class AtOnce:
    """How many values a computation takes at a time.

    A CPU is fastest on what fits in its cache. A GPU needs far larger batches, or it waits for each launch.
    """

    on_cpu: int
    times_on_gpu: int

    def items(self, device: torch.device, each: int = 1) -> int:
        """How many items of `each` values make a batch; at least one."""
        values = self.on_cpu * self.times_on_gpu if device.type == "cuda" else self.on_cpu
        return max(values // each, 1)
