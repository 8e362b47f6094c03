import math

import numpy as np
import pytest
import torch
from probes import Brightness

from qusnet.training.losses import interval_loss, paper_loss
from qusnet.training.tasks import MapTask


def test_the_papers_loss_has_its_closed_form():
    """Smooth L1 is d²/2 within 1 of zero, and |d| - 1/2 beyond."""
    alpha = torch.tensor([0.5, -3.0, 0.2], dtype=torch.float64)
    m = torch.tensor([-2.0, 0.4, 0.0], dtype=torch.float64)
    wanted = [math.sqrt(0.125) + 0.15, math.sqrt(2.5) + 0.008, math.sqrt(0.02)]
    assert paper_loss({"hk_log10_alpha": alpha, "nakagami_m": m}).tolist() == pytest.approx(wanted)


def test_the_papers_loss_has_a_gradient_at_zero_error():
    error = torch.zeros(1, requires_grad=True)
    paper_loss({"hk_log10_alpha": error}).backward()
    assert error.grad.item() == 0


def test_the_interval_loss_has_its_closed_form():
    error = torch.tensor([2.0, -4.0])
    found = interval_loss({"a": error, "a_low": error, "a_high": 3 * error})
    wanted = [4 + 0.5 * 0.95 * 2 + 0.5 * 0.05 * 6, 16 + 0.5 * 0.05 * 4 + 0.5 * 0.95 * 12]
    assert found.tolist() == pytest.approx(wanted)


def test_the_interval_loss_is_least_at_the_mean_and_the_5_and_95_percent_quantiles():
    truth = np.random.default_rng(0).exponential(size=1001)
    candidates = np.append(truth, truth.mean())
    errors = torch.tensor(candidates[:, None] - truth)
    wanted = {"a": truth.mean(), "a_low": np.quantile(truth, 0.05), "a_high": np.quantile(truth, 0.95)}
    best = {name: candidates[interval_loss({name: errors}).mean(1).argmin()] for name in wanted}
    assert best == pytest.approx(wanted)


def test_a_map_task_counts_only_pixels_that_are_valid_and_known():
    task = MapTask(Brightness(), "train", data=None, optimizer=None)
    truth = torch.tensor([[[1.0, 1.0, 1.0, 1.0], [1.0, 1.0, torch.nan, torch.nan]]]).repeat_interleave(2, 1)
    valid = torch.ones(1, 4, 4, dtype=torch.bool)
    valid[:, :2, 2:] = False
    outputs = torch.tensor([[[[1.5, 100.0], [4.0, 100.0]]]])  # on a grid half as fine
    batch = {"brightness": truth, "valid": valid}
    loss = 0.1 * (0.125 + 2.5) / 2
    assert task.loss(outputs, batch).item() == pytest.approx(loss)
    assert task.scores(task.results(outputs, batch)) == pytest.approx({"loss": loss, "rmse": math.sqrt(9.25 / 2)})
