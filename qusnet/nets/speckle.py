"""qusnet's own parametric-map network: a small U-Net on local, gain-free log-moments."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from qusnet.batch import Batch
from qusnet.nets.base import Mapper
from qusnet.nets.blocks import Refocus, Residual, conv_block, folded
from qusnet.nets.speckle_inputs import BLOCK, SpeckleInputs, speckle_inputs
from qusnet.quantities import ALPHA, HIGH, LOW
from qusnet.scan.grid import Grid

_CELL = 2.0  # samples per resolution cell, so that a block spans 2 x 2 cells
_FILTER_SIZE = (3, 9)  # wider than deep, since defocus spreads an echo across the lines
_OUTPUTS_PER_BLOCK = 2  # along each axis, which is one for each resolution cell

# How far the network sees, in blocks of its coarsest level. Each residual block adds two convolutions to every level.
_REACH, _REACH_PER_RESIDUAL = 6, 4


class SpeckleNet(Mapper):
    """Predicts log10 alpha with a 90% interval, and the Nakagami m, from the moments of blocks of 4 x 4 samples.

    It reads `SpeckleInputs`, so gain never reaches it. Where the signal has a phase, whitened and refocused views of
    it add their own block moments.

    Args:
        widths: Channels at each level of the U-Net. Each level has half the resolution of the one before.
        filters: How many refocused views there are.
        residuals: Residual blocks at each level on the way down.
    """

    grid = Grid((_CELL, _CELL))
    outputs = (ALPHA, ALPHA + LOW, ALPHA + HIGH, "nakagami_m")

    def __init__(self, widths: Sequence[int] = (32, 64, 80, 96), filters: int = 4, residuals: int = 1) -> None:
        super().__init__()
        halvings = len(widths) - 1
        self.multiple = BLOCK * 2**halvings
        self.reach = self.multiple * (_REACH + _REACH_PER_RESIDUAL * residuals)

        finest = widths[0]
        self.refocus = Refocus(filters, size=_FILTER_SIZE, samples_per_cell=_CELL, sharpening=0)  # whitening sharpens
        self.stem = nn.Sequential(conv_block(SpeckleInputs.channels(filters), finest, size=1), Residual(finest, finest))
        self.down = nn.ModuleList(_step_down(above, below, residuals) for above, below in pairwise(widths))
        self.narrow = nn.ModuleList(nn.Conv2d(below, above, kernel_size=1) for above, below in pairwise(widths))
        self.up = nn.ModuleList(Residual(width, width) for width in widths[:-1])
        self.output = nn.Sequential(
            nn.Conv2d(finest, _OUTPUTS_PER_BLOCK**2 * len(self.outputs), kernel_size=1),
            nn.PixelShuffle(_OUTPUTS_PER_BLOCK),
        )

    def for_prediction(self) -> Self:
        return folded(self).to(memory_format=torch.channels_last)

    def forward(self, inputs: Batch, stage: str | None = None) -> Tensor:
        """Frames whose sizes are multiples of `multiple` -> (batch, outputs, depth / 2, lines / 2)."""
        channels = speckle_inputs(inputs, self.refocus).stacked()
        values = self.stem(channels.contiguous(memory_format=torch.channels_last))  # (batch, widths[0], rows, columns)

        skips = []
        for down in self.down:
            skips.append(values)
            values = down(values)
        for level in reversed(range(len(skips))):
            from_below = functional.interpolate(self.narrow[level](values), scale_factor=2, mode="bilinear")
            values = self.up[level](skips[level] + from_below)

        with torch.autocast(values.device.type, enabled=False):  # half precision would leave steps in the maps
            raw = self.output(values.float())
        return _as_quantities(raw)


def _step_down(inputs: int, outputs: int, residuals: int) -> nn.Sequential:
    layers = nn.Sequential(conv_block(inputs, outputs, stride=2))
    for _ in range(residuals):
        layers.append(Residual(outputs, outputs))
    return layers


def _as_quantities(raw: Tensor) -> Tensor:
    """The last layer's (batch, 4, ...) values as the `outputs`, with the bounds in order and m positive.

    Raw values of zero, as an untrained network gives, mean a log10 alpha of 0.5 +- 0.23 and an m of 0.74: the middle of
    what it is trained on. Raw values of the order of 1 span the rest.
    """
    raw_alpha, raw_below, raw_above, raw_m = raw.unbind(1)
    log10_alpha = raw_alpha / 2 + 0.5
    low = log10_alpha - functional.softplus(raw_below) / 3
    high = log10_alpha + functional.softplus(raw_above) / 3
    m = (raw_m / 3 - 0.3).exp()
    return torch.stack([log10_alpha, low, high, m], 1)
