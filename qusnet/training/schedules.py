"""Learning-rate schedules. The optimiser's own rate is the peak."""

import math

from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR


def cyclic(optimizer: Optimizer, steps_per_epoch: int, epochs: int, period: float = 8, floor: float = 0.1) -> LambdaLR:
    """A triangle from `floor` times the peak and back, every `period` epochs or once in a shorter run."""
    length = min(period, epochs) * steps_per_epoch
    return LambdaLR(optimizer, lambda step: 1 - (1 - floor) * abs(2 * (step / length % 1) - 1))


def cosine(optimizer: Optimizer, steps_per_epoch: int, epochs: int, warmup: float = 0.02) -> LambdaLR:
    """A linear rise over the `warmup` share of the run, then half a cosine down to zero."""
    total = steps_per_epoch * epochs
    return LambdaLR(
        optimizer, lambda step: min((step + 1) / (warmup * total + 1), 1) * (1 + math.cos(math.pi * step / total)) / 2
    )
