"""How a recorded frame reaches a network: at the sampling that a scan would measure, and without what holds no echo."""

import math
import random
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from qusnet.scan.blocks import Blocks, sums_around
from qusnet.scan.grid import Grid, Pair
from qusnet.scan.noise import WINDOW
from qusnet.scan.phase import align_lines, demodulate
from qusnet.scan.screening import MIN_SNR, noisy_patches
from qusnet.scan.signal import intensity_of
from qusnet.simulate.frames.records import batched
from qusnet.simulate.frames.scanning import ScannedFrames

# Each pair is along depth and across lines.
_COARSE_CHANCES = (0.07, 0.25)  # of fewer samples per cell than the grid asks for
_COARSEST_DEPTH = 1.1
_CELL_ERRORS = (0.08, 0.1)  # the deviation of ln(measured / true), on top of what a rig's own estimate is off by
_HIDDEN_CHANCE, _HIDDEN_SNRS = 0.6, (1.0, 4.0)  # that what lies below some such ratio is hidden from the network
_SCREENING_BLOCK = (3, 3)  # samples of the grid, which are the cell and a half of a scan's blocks


class Delivery[Value: (float, Tensor)](NamedTuple):
    measured_depth: Value
    measured_lines: Value
    """With the last, samples per cell as the network is told them."""
    sign_of_q: Value
    """Which is a convention."""
    least_snr: Value
    noise_kept: Value
    """The share of a scan's noise that is left on the grid, if the frame is screened as that scan would be; else 0."""


class Delivered(NamedTuple):
    """As in a `Batch`."""

    signal: Tensor
    valid: Tensor
    sampling: Tensor


def random_delivery(draw: random.Random, grid: Grid, coarsest_lines: float | None) -> tuple[Delivery[float], Pair]:
    """With the samples per cell that the frame truly has. Without `coarsest_lines`, it is told the grid's own."""
    told, true = [], []
    for axis, coarsest in enumerate((_COARSEST_DEPTH, coarsest_lines)):
        samples = grid.cell[axis]
        if coarsest and coarsest_lines and draw.random() < _COARSE_CHANCES[axis]:
            samples = draw.uniform(coarsest, samples)
        told.append(max(samples, 1.0))  # no scan measures less
        true.append(samples * math.exp(draw.gauss(0, _CELL_ERRORS[axis])))
    least_snr = draw.uniform(*_HIDDEN_SNRS) if draw.random() < _HIDDEN_CHANCE else -1.0
    return Delivery(told[0], told[1], draw.choice([-1.0, 1.0]), least_snr, 0.0), (true[0], true[1])


def _screened_out(frames: ScannedFrames, noise_kept: Tensor) -> Tensor:
    """What a scan would take for noise. That goes by the speckle itself, so of faint tissue the brighter parts stay."""
    over_noise = intensity_of(frames.received / frames.noise_rms)
    blocks = Blocks(_SCREENING_BLOCK, (over_noise.shape[1], over_noise.shape[2]))
    of_blocks = 1 + (blocks.means(over_noise) - 1) * noise_kept
    of_windows = sums_around(of_blocks, WINDOW) / sums_around(torch.ones_like(of_blocks), WINDOW)
    return blocks.repeated(noisy_patches(of_blocks, of_windows, least=1 + 10 ** (MIN_SNR / 10))) & (noise_kept > 0)


def deliver(frames: ScannedFrames, deliveries: Sequence[Delivery[float]], grid: Grid) -> Delivered:
    signal = frames.signal
    delivery: Delivery[Tensor] = batched(deliveries, signal.device)
    valid = frames.snr > delivery.least_snr
    if any(each.noise_kept for each in deliveries):
        valid = valid & ~_screened_out(frames, delivery.noise_kept)
    signal = torch.complex(signal.real, signal.imag * delivery.sign_of_q) * valid
    sampling = torch.cat([delivery.measured_depth, delivery.measured_lines], 1)[..., 0]
    return Delivered(align_lines(demodulate(signal, grid.cell[0])), valid, sampling)
