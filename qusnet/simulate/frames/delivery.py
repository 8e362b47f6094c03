"""How a recorded frame reaches a network: at the sampling that a scan would measure, and without what holds no echo."""

import math
import random
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from qusnet.scan.grid import Grid, Pair
from qusnet.scan.phase import align_lines, demodulate
from qusnet.simulate.frames.records import batched

# Each pair is along depth and across lines.
_COARSE_CHANCES = (0.07, 0.25)  # of fewer samples per cell than the grid asks for
_COARSEST_DEPTH = 1.1
_CELL_ERRORS = (0.08, 0.1)  # the deviation of ln(measured / true), on top of what a rig's own estimate is off by
_HIDDEN_CHANCE, _HIDDEN_SNRS = 0.6, (1.0, 4.0)  # that what lies below some such ratio is hidden from the network


class Delivery[Value: (float, Tensor)](NamedTuple):
    measured_depth: Value
    measured_lines: Value
    """With the last, samples per cell as the network is told them."""
    sign_of_q: Value
    """Which is a convention."""
    least_snr: Value


class Delivered(NamedTuple):
    """As in a `Batch`."""

    signal: Tensor
    valid: Tensor
    sampling: Tensor


def random_delivery(draw: random.Random, grid: Grid, coarsest_lines: float) -> tuple[Delivery[float], Pair]:
    """With the samples per cell that the frame truly has."""
    told, true = [], []
    for axis, coarsest in enumerate((_COARSEST_DEPTH, coarsest_lines)):
        samples = draw.uniform(coarsest, grid.cell[axis]) if draw.random() < _COARSE_CHANCES[axis] else grid.cell[axis]
        told.append(max(samples, 1.0))  # no scan measures less
        true.append(samples * math.exp(draw.gauss(0, _CELL_ERRORS[axis])))
    least_snr = draw.uniform(*_HIDDEN_SNRS) if draw.random() < _HIDDEN_CHANCE else -1.0
    return Delivery(told[0], told[1], draw.choice([-1.0, 1.0]), least_snr), (true[0], true[1])


def deliver(signal: Tensor, snr: Tensor, deliveries: Sequence[Delivery[float]], grid: Grid) -> Delivered:
    """From the fields of `ScannedFrames`."""
    delivery: Delivery[Tensor] = batched(deliveries, signal.device)
    valid = snr > delivery.least_snr
    signal = torch.complex(signal.real, signal.imag * delivery.sign_of_q) * valid
    sampling = torch.cat([delivery.measured_depth, delivery.measured_lines], 1)[..., 0]
    return Delivered(align_lines(demodulate(signal, grid.cell[0])), valid, sampling)
