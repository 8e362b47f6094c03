"""Learning-rate schedules, stepped after every batch. The optimiser's own rate is the peak."""

from torch.optim import Optimizer
from torch.optim.lr_scheduler import ChainedScheduler, CosineAnnealingLR, CyclicLR, LinearLR


def cyclic(optimizer: Optimizer, steps_per_epoch: int, epochs: int, period: float = 8, floor: float = 0.1) -> CyclicLR:
    """A triangle from `floor` times the peak and back, every `period` epochs or once in a shorter run."""
    steps_per_cycle = min(period, epochs) * steps_per_epoch
    peaks = [group["lr"] for group in optimizer.param_groups]
    return CyclicLR(
        optimizer,
        base_lr=[floor * peak for peak in peaks],
        max_lr=peaks,
        step_size_up=steps_per_cycle / 2,  # type: ignore[arg-type]  # torch takes a fraction, which odd cycles need
        cycle_momentum=False,
    )


def cosine(optimizer: Optimizer, steps_per_epoch: int, epochs: int, warmup: float = 0.02) -> ChainedScheduler:
    """Half a cosine from the peak down to zero, times a linear rise over the `warmup` share of the run."""
    steps = steps_per_epoch * epochs
    warmup_steps = round(warmup * steps)
    rise = LinearLR(optimizer, start_factor=1 / (warmup_steps + 1), total_iters=warmup_steps)
    fall = CosineAnnealingLR(optimizer, T_max=steps)
    return ChainedScheduler([rise, fall])
