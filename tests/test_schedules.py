import numpy as np
import pytest
import torch

from qusnet.training.schedules import cosine, cyclic

PEAK = 0.01


def rates(schedule, steps_per_epoch, epochs, **options):
    """The rate at which each step of a run is taken."""
    optimizer = torch.optim.Adam([torch.nn.Parameter(torch.zeros(1))], PEAK)
    scheduler = schedule(optimizer, steps_per_epoch, epochs, **options)
    taken = []
    for _ in range(steps_per_epoch * epochs):
        taken.append(optimizer.param_groups[0]["lr"])
        optimizer.step()
        scheduler.step()
    assert optimizer.param_groups[0]["betas"] == (0.9, 0.999)
    return np.array(taken)


@pytest.mark.parametrize(("steps_per_epoch", "epochs", "cycle"), [(5, 20, 40), (7, 3, 21), (1, 1, 1)])
def test_the_cyclic_rate_is_a_triangle(steps_per_epoch, epochs, cycle):
    step = np.arange(steps_per_epoch * epochs)
    wanted = PEAK * np.interp(step % cycle, [0, cycle / 2, cycle], [0.2, 1, 0.2])
    np.testing.assert_allclose(rates(cyclic, steps_per_epoch, epochs, floor=0.2), wanted, rtol=1e-12)


@pytest.mark.parametrize(("steps_per_epoch", "epochs", "warmup_steps"), [(50, 10, 10), (47, 4, 4), (2, 2, 0)])
def test_the_cosine_rate_rises_and_then_falls_to_zero(steps_per_epoch, epochs, warmup_steps):
    step = np.arange(steps_per_epoch * epochs)
    rise = np.minimum((step + 1) / (warmup_steps + 1), 1)
    fall = (1 + np.cos(np.pi * step / len(step))) / 2
    np.testing.assert_allclose(rates(cosine, steps_per_epoch, epochs), PEAK * rise * fall, rtol=1e-9)
