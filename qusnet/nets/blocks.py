"""Layers that several networks share."""

import math
from collections.abc import Callable
from copy import deepcopy
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval

from qusnet.batch import Batch, map_batch

_DEPTH, _LINES = -2, -1
_REFLECTIONS = ((), (_LINES,), (_DEPTH,), (_DEPTH, _LINES))

# How the filters of `Refocus` start. Frequencies are in cycles per resolution cell.
_DESIGN_SIZE = 32  # frequencies along each axis, well above any filter's size
_STRONGEST_CHIRP = 2.5  # half turns of phase at a lateral frequency of 1
_MILD_BOOST, _EXTRA_BOOST = 0.6, 1.2  # ln gain per squared frequency; every other filter has the extra
_BOOSTED_UP_TO = 0.7  # squared frequency
_JITTER = 0.01  # standard deviation of the noise that is added to each weight


def conv_block(
    inputs: int, outputs: int, stride: int | tuple[int, int] = 1, size: int | tuple[int, int] = 3
) -> nn.Sequential:
    """Convolution, batch norm and ReLU. With an odd `size`, only the stride changes the frame's size."""
    height, width = (size, size) if isinstance(size, int) else size
    padding = (height // 2, width // 2)
    convolution = nn.Conv2d(inputs, outputs, (height, width), stride=stride, padding=padding, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class Residual(nn.Module):
    """Two convolutions with a skip around them."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        first = conv_block(inputs, outputs)
        convolution, norm, _ = conv_block(outputs, outputs)  # its ReLU comes after the skip is added
        self.body = nn.Sequential(first, convolution, norm)
        self.skip = nn.Identity() if inputs == outputs else nn.Conv2d(inputs, outputs, kernel_size=1, bias=False)

    def forward(self, values: Tensor) -> Tensor:
        return (self.body(values) + self.skip(values)).relu_()


def folded[Module: nn.Module](network: Module) -> Module:
    """A copy of a network in evaluation mode, with each batch norm folded into the convolution before it."""
    network = deepcopy(network)
    sequences = [module for module in network.modules() if isinstance(module, nn.Sequential)]
    for layers in sequences:
        for place in reversed(range(1, len(layers))):  # from the end, so that a deletion moves none still to come
            convolution, norm = layers[place - 1], layers[place]
            if isinstance(convolution, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                layers[place - 1] = fuse_conv_bn_eval(convolution, norm)
                del layers[place]
    return network


def flipped(values: Tensor, axis: int) -> Tensor:
    """Frames reversed along depth (-2) or lines (-1). Reversing time conjugates a complex signal."""
    reversed_values = values.flip(axis)
    return reversed_values.conj().resolve_conj() if axis == _DEPTH else reversed_values


def _reflected(values: Tensor, axes: tuple[int, ...]) -> Tensor:
    """One of a batch's tensors, which is left alone unless it is (batch, depth, lines)."""
    if values.ndim == 3:
        for axis in axes:
            values = flipped(values, axis)
    return values


def over_flips(classify: Callable[[Batch], Tensor], patches: Batch) -> Tensor:
    """The mean logits over the four reflections of the patches, which are a little more accurate than any one's."""
    logits = []
    for axes in _REFLECTIONS:
        logits.append(classify(map_batch(partial(_reflected, axes=axes), patches)))
    return torch.stack(logits).mean(0)


def _chirps(filters: int, size: tuple[int, int], samples_per_cell: float, sharpening: float) -> Tensor:
    """(filters, *size) complex kernels, whose lateral chirps run evenly from one sign of defocus to the other."""
    frequency = torch.fft.fftfreq(_DESIGN_SIZE) * samples_per_cell
    radius_squared = frequency[:, None] ** 2 + frequency**2  # (down, across)
    boost = (torch.arange(filters) % 2 * _EXTRA_BOOST + _MILD_BOOST)[:, None, None]
    cut_off = radius_squared**3  # beyond a cycle per cell there is little but noise
    log_gain = sharpening * boost * radius_squared.clamp(max=_BOOSTED_UP_TO) - cut_off
    chirp = torch.linspace(-1, 1, filters)[:, None, None] * _STRONGEST_CHIRP * math.pi
    response = torch.polar(log_gain.exp(), chirp * frequency**2)  # (filters, down, across)

    height, width = size
    centred = torch.fft.ifft2(response).roll((height // 2, width // 2), (1, 2))
    return centred[:, :height, :width]


class Refocus(nn.Module):
    """Learned complex filters on a baseband signal: (batch, depth, lines) -> (batch, filters, depth, lines) intensity.

    They start as lateral chirps, which undo defocus of either sign, some with sharpening. Sparse scatterers then stand
    out again, whereas developed speckle looks the same through any filter.
    """

    def __init__(self, filters: int, size: tuple[int, int], samples_per_cell: float, sharpening: float = 1.0) -> None:
        super().__init__()
        self.filters = filters
        self.weight = nn.Parameter(torch.empty(2, filters, *size))  # real and imaginary parts
        if self.weight.is_meta:  # being loaded from a file; arithmetic here would import torch's compiler
            return
        kernels = _chirps(filters, size, samples_per_cell, sharpening)
        weight = torch.view_as_real(kernels).movedim(3, 0).contiguous()
        self.weight.data = weight + _JITTER * torch.randn_like(weight)

    def forward(self, signal: Tensor) -> Tensor:
        energy = self.weight.square().sum((0, 2, 3), keepdim=True)
        real, imaginary = self.weight / energy.sqrt()
        # One real convolution does the complex one: (a + jb)(x + jy) = (ax - by) + j(bx + ay).
        to_real = torch.stack([real, -imaginary], 1)  # (filters, 2, *size)
        to_imaginary = torch.stack([imaginary, real], 1)
        parts = torch.view_as_real(signal).movedim(3, 1)  # (batch, 2, depth, lines)
        filtered = functional.conv2d(parts, torch.cat([to_real, to_imaginary]), padding="same").float()
        in_phase, quadrature = filtered.chunk(2, 1)
        return torch.addcmul(in_phase * in_phase, quadrature, quadrature)
