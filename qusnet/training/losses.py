"""Per-pixel losses for maps. Each takes the outputs' errors (estimate less truth) by name."""

import torch
from torch import Tensor
from torch.nn import functional

ALPHA = "hk_log10_alpha"


def paper_loss(errors: dict[str, Tensor]) -> Tensor:
    """The root of the smooth L1 error in log10 alpha, plus a tenth of the smooth L1 error in each other target."""
    smooth = {
        name: functional.smooth_l1_loss(error, torch.zeros_like(error), reduction="none")
        for name, error in errors.items()
    }
    # The root's slope is infinite at zero.
    return torch.stack([(value + 1e-8).sqrt() if name == ALPHA else 0.1 * value for name, value in smooth.items()]).sum(
        0
    )


def interval_loss(errors: dict[str, Tensor]) -> Tensor:
    """Squared errors for the estimates, and pinball losses that make `_low` and `_high` the 5% and 95% quantiles."""
    terms = []
    for name, error in errors.items():
        quantile = {"low": 0.05, "high": 0.95}.get(name.rpartition("_")[2])
        terms.append(error**2 if quantile is None else 0.5 * torch.maximum((1 - quantile) * error, -quantile * error))
    return torch.stack(terms).sum(0)
