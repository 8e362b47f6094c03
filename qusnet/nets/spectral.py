"""The network that tells attenuation from backscatter, in a frame's spectra over a reference's.

Each pass takes the loss along the path, as its attenuation so far has it, out of the spectra. Where that attenuation is
right, what is left is flat within each tissue, so the next pass only has to find the slopes that remain.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from qusnet.batch import Batch
from qusnet.nets.base import Network
from qusnet.nets.blocks import Residual, conv_block, folded
from qusnet.quantities import ATTENUATION, BACKSCATTER, ENDINGS, EXPONENT
from qusnet.spectral.backscatter import path_loss
from qusnet.spectral.blocks import DECIBELS_PER_LN, LOSS_PER_ROW, kept

_USUAL_ATTENUATION = 0.6  # which a frame without any usable block gets
_FIRST_GUESSES = (-0.5, 4.0)  # beyond these a fit is that of a border, or of a few blocks
_REWEIGHTINGS, _OUTLYING = 2, 4.0  # dB off the fit, at which a block counts half; speckle's deviation is 1 to 2
_FULL_WEIGHT = 14.0  # bins, of a wide band
_FULL_SPREAD = 0.25
_SCALES = (1.5, 4.0)  # blocks: deviations of the Gaussian windows of local fits
_FAINTEST_QUARTER = 20.0  # dB
# Units that bring inputs and outputs to about 1.
_LEVEL_UNIT, _SLOPE_UNIT, _ATTENUATION_UNIT, _ROWS_UNIT = 3.0, 6.0, 0.25, 10.0
_OF_BLOCKS = 10  # input channels that no pass changes
_OF_PASS = 3 + 4 * len(_SCALES)  # and those that each does
_SOFTENING = 1e-3  # added to sums of weights, which are zero where no block is usable


class _Blocks(NamedTuple):
    """(batch, 1, rows, columns), as a `Batch` has them, but `weight` is near 1 for a wide band."""

    level: Tensor
    slope: Tensor
    centre: Tensor
    spread: Tensor
    weight: Tensor
    rows_above: Tensor

    def loss(self, attenuation: Tensor) -> Tensor:
        return path_loss(attenuation, self.rows_above)

    def mean(self, values: Tensor) -> Tensor:
        total = self.weight.sum((2, 3), keepdim=True) + _SOFTENING
        return (values * self.weight).sum((2, 3), keepdim=True) / total


class _Corrected(NamedTuple):
    """Spectra without a path's loss: the frame's mean `backscatter` and `steepness` at 1, and each block's rest."""

    backscatter: Tensor
    steepness: Tensor
    level: Tensor
    slope: Tensor

    @classmethod
    def of(cls, blocks: _Blocks, loss: Tensor) -> "_Corrected":
        return cls.without_means(blocks, blocks.level + loss * blocks.centre, blocks.slope + loss)

    @classmethod
    def without_means(cls, blocks: _Blocks, level: Tensor, slope: Tensor) -> "_Corrected":
        """Backscatter is taken for a power of frequency, whose slope is `steepness` over the frequency."""
        precision = (blocks.spread / _FULL_SPREAD).square() + _SOFTENING
        steepness = blocks.mean(slope * blocks.centre * precision) / (blocks.mean(precision) + _SOFTENING**2)
        level = level - steepness * blocks.centre.log()
        backscatter = blocks.mean(level)
        is_used = blocks.weight > 0
        return cls(
            backscatter, steepness, (level - backscatter) * is_used, (slope - steepness / blocks.centre) * is_used
        )


def _flattest(blocks: _Blocks, unit_loss: Tensor) -> Tensor:
    """(batch, 1, 1, 1): the one attenuation that leaves the levels and slopes flattest, by least squares."""
    response = _Corrected.without_means(blocks, unit_loss * blocks.centre, unit_loss)
    left = _Corrected.of(blocks, unit_loss * _USUAL_ATTENUATION)
    slope_weight = blocks.spread.square()
    product = blocks.mean(left.level * response.level + slope_weight * left.slope * response.slope)
    energy = blocks.mean(response.level.square() + slope_weight * response.slope.square())
    return (_USUAL_ATTENUATION - product / (energy + _SOFTENING)).clamp(*_FIRST_GUESSES)


def _uniform_attenuation(blocks: _Blocks) -> Tensor:
    """`_flattest`, with less and less weight on blocks that lie off it, as interfaces and vessels do."""
    unit_loss, trusted = blocks.loss(torch.ones_like(blocks.level)), blocks
    attenuation = _flattest(blocks, unit_loss)
    for _ in range(_REWEIGHTINGS):
        misfit = _Corrected.of(trusted, unit_loss * attenuation).level / _OUTLYING
        trusted = blocks._replace(weight=blocks.weight / (1 + misfit.square().square()))
        attenuation = _flattest(trusted, unit_loss)
    return attenuation


@kept
def _gaussian(size: int, deviation: float, device: torch.device) -> tuple[Tensor, Tensor]:
    """(size, size) weights, and the distances that they are of."""
    place = torch.arange(size, device=device)
    distance = place - place[:, None]
    exponent = (-0.5 * (distance / deviation).square()).clamp(min=-30)  # smaller weights make denormal numbers
    return exponent.exp() / (deviation * math.sqrt(2 * math.pi)), distance


def _local_lines(values: Tensor, weight: Tensor, deviation: float) -> tuple[Tensor, Tensor]:
    """The weighted mean around each block, and the change for each row, of (batch, n, rows, columns) values."""
    down, distance = _gaussian(values.shape[2], deviation, values.device)
    across, _ = _gaussian(values.shape[3], deviation, values.device)
    weights, weighted = weight @ across, (values * weight) @ across
    total = down @ weights + _SOFTENING
    mean, middle = down @ weighted / total, (down * distance) @ weights / total
    variance = (down * distance.square()) @ weights / total - middle.square()
    covariance = (down * distance) @ weighted / total - middle * mean
    return mean, covariance / (variance + 0.1 * deviation**2)


def _compressed(values: Tensor) -> Tensor:
    """Linear up to about 1, and a square root beyond."""
    return values * (1 + values.square()).rsqrt().sqrt()


def _pass_inputs(blocks: _Blocks, left: _Corrected, attenuation: Tensor) -> Tensor:
    """(batch, _OF_PASS, rows, columns). They are compressed, so that a wire or a vessel does not swamp the rest."""
    units = left.level.new_tensor([_LEVEL_UNIT, _SLOPE_UNIT])[:, None, None]
    values = torch.cat([left.level, left.slope], 1)
    channels = [values / units * blocks.weight.sqrt(), (attenuation - _USUAL_ATTENUATION) / _ATTENUATION_UNIT]
    for deviation in _SCALES:
        mean, change = _local_lines(values, blocks.weight, deviation)
        channels += [mean / units, change * (deviation / LOSS_PER_ROW * _LEVEL_UNIT) / units]
    return _compressed(torch.cat(channels, 1))


class _UNet(nn.Module):
    """(batch, inputs, rows, columns) -> (batch, widths[0], rows / 2, columns / 2)."""

    def __init__(self, inputs: int, widths: Sequence[int]) -> None:
        super().__init__()
        finest = widths[0]
        self.stem = nn.Sequential(nn.PixelUnshuffle(2), conv_block(4 * inputs, finest, size=1))
        self.first = Residual(finest, finest)
        self.down = nn.ModuleList(
            nn.Sequential(conv_block(above, below, stride=2), Residual(below, below))
            for above, below in pairwise(widths)
        )
        self.narrow = nn.ModuleList(nn.Conv2d(below, above, kernel_size=1) for above, below in pairwise(widths))
        self.up = nn.ModuleList(Residual(width, width) for width in widths[:-1])

    def forward(self, inputs: Tensor, earlier: Sequence[Tensor | float]) -> list[Tensor]:
        """The features of each level, finest first. Those of an `earlier` pass are added on the way down."""
        levels = [self.first(self.stem(inputs.contiguous(memory_format=torch.channels_last)) + earlier[0])]
        for level, before in enumerate(earlier[1:]):
            step, residual = self.down[level].children()
            levels.append(residual(step(levels[-1]) + before))
        for level in reversed(range(len(self.up))):
            from_below = functional.interpolate(self.narrow[level](levels[level + 1]), scale_factor=2, mode="bilinear")
            levels[level] = self.up[level](levels[level] + from_below)
        return levels


def _doubling(inputs: int, outputs: int) -> nn.Sequential:
    """A last layer, with twice the resolution. It starts near zero, so that training starts from the plain fits."""
    layer = nn.Conv2d(inputs, 4 * outputs, kernel_size=1)
    for values in layer.parameters():
        values.data.mul_(0.05)
    return nn.Sequential(layer, nn.PixelShuffle(2))


def _doubled(values: Tensor) -> Tensor:
    return functional.interpolate(values, scale_factor=2, mode="bilinear")


def _with_bounds(estimate: Tensor, raw: Tensor, unit: float) -> list[Tensor]:
    below, above = (functional.softplus(2 * raw) * unit).chunk(2, 1)
    return [estimate, estimate - below, estimate + above]


class SpectralNet(Network):
    """Maps a `summary_of` spectra to (batch, outputs, 2 * rows, 2 * columns), with 90% intervals.

    A change of gain moves the backscatter by as much, and nothing else.

    Args:
        widths: Channels at each level of a pass's U-Net. The first has half the resolution of the blocks.
        passes: How many U-Nets there are.
        head: Channels of the layers that sharpen the backscatter.
    """

    outputs = tuple(name + ending for name in (ATTENUATION, BACKSCATTER, EXPONENT) for ending in ENDINGS)

    def __init__(self, widths: Sequence[int] = (32, 48, 64), passes: int = 3, head: int = 24) -> None:
        super().__init__()
        self.levels = len(widths)
        self.multiple = 2 ** len(widths)
        self.passes = nn.ModuleList(_UNet(_OF_BLOCKS + _OF_PASS, widths) for _ in range(passes))
        self.steps = nn.ModuleList(_doubling(widths[0], 1) for _ in range(passes))
        self.smooth_outputs = _doubling(widths[0], 5)
        self.context = nn.Sequential(nn.Conv2d(widths[0], 4 * head, kernel_size=1), nn.PixelShuffle(2))
        self.head_stem = conv_block(_OF_BLOCKS + _OF_PASS, head, size=1)
        self.head = nn.Sequential(Residual(head, head), _doubling(head, 3))

    def for_prediction(self) -> Self:
        return folded(self).to(memory_format=torch.channels_last)

    def _blocks(self, inputs: Batch) -> tuple[_Blocks, Tensor]:
        """Padded with empty blocks to a `multiple`, and with the (batch, _OF_BLOCKS, rows, columns) fixed channels."""
        _, rows, columns = inputs["level"].shape
        sides = (0, -columns % self.multiple, 0, -rows % self.multiple)
        lines = torch.stack(
            [inputs["level"], inputs["slope"], inputs["centre"] - 1, inputs["spread"], inputs["weight"]], 1
        )
        level, slope, detuning, spread, weight = functional.pad(lines, sides).chunk(5, 1)
        blocks = _Blocks(level, slope, 1 + detuning, spread, weight / _FULL_WEIGHT, inputs["rows_above"][:, None])

        is_used = (weight > 0).float()
        quarters = functional.pad(functional.pixel_unshuffle(inputs["quarters"][:, None], 2), sides)
        quarters = quarters.clamp(min=-_FAINTEST_QUARTER) * is_used / _LEVEL_UNIT
        of_frame = [inputs["speckle_left"][:, None], _compressed(blocks.rows_above / _ROWS_UNIT)]
        fixed = [quarters, is_used, blocks.weight, spread / _FULL_SPREAD, detuning / _FULL_SPREAD]
        return blocks, torch.cat([*fixed, *(each * is_used for each in of_frame)], 1)

    def forward(self, inputs: Batch, stage: str | None = None) -> Tensor:
        with torch.autocast(inputs["level"].device.type, enabled=False):  # paths add up 100 dB, to a tenth of one
            outputs = self._padded_outputs(*self._blocks(inputs))
        _, rows, columns = inputs["quarters"].shape
        return outputs[:, :, :rows, :columns]

    def _padded_outputs(self, blocks: _Blocks, fixed: Tensor) -> Tensor:
        attenuation = _uniform_attenuation(blocks).expand_as(blocks.level)
        features: Sequence[Tensor | float] = [0.0] * self.levels
        for unet, step in zip(self.passes, self.steps, strict=True):
            so_far = attenuation.detach()  # each pass learns from the last one's answer, not how to change it
            left = _Corrected.of(blocks, blocks.loss(so_far))
            features = unet(torch.cat([fixed, _pass_inputs(blocks, left, so_far)], 1), features)
            attenuation = attenuation + _ATTENUATION_UNIT * step(features[0])

        left = _Corrected.of(blocks, blocks.loss(attenuation))
        with torch.no_grad():
            seen = torch.cat([fixed, _pass_inputs(blocks, left, attenuation)], 1)
        sharp = self.head(
            self.head_stem(seen.contiguous(memory_format=torch.channels_last)) + self.context(features[0])
        )
        smooth = _doubled(self.smooth_outputs(features[0]))
        level, _ = _local_lines(left.level, blocks.weight, _SCALES[0])
        slope, _ = _local_lines(left.slope, blocks.weight, _SCALES[1])
        backscatter = _doubled(left.backscatter + level) + _LEVEL_UNIT * sharp[:, :1]
        exponent = _doubled(left.steepness + slope) / DECIBELS_PER_LN + smooth[:, 4:]
        return torch.cat(
            [
                *_with_bounds(_doubled(attenuation), smooth[:, :2], _ATTENUATION_UNIT),
                *_with_bounds(backscatter, sharp[:, 1:], _LEVEL_UNIT),
                *_with_bounds(exponent, smooth[:, 2:4], 1.0),
            ],
            1,
        )
