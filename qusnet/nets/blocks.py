"""Layers that several networks share."""

import math
from collections.abc import Callable
from copy import deepcopy
from functools import reduce
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval

from qusnet.batch import Batch

_Module = TypeVar("_Module", bound=nn.Module)


def conv_block(
    inputs: int, outputs: int, stride: int | tuple[int, int] = 1, size: int | tuple[int, int] = 3
) -> nn.Sequential:
    """Convolution, batch norm and ReLU."""
    height, width = (size, size) if isinstance(size, int) else size
    convolution = nn.Conv2d(inputs, outputs, (height, width), stride, (height // 2, width // 2), bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class Residual(nn.Module):
    """Two convolutions with a skip around them."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.body = nn.Sequential(conv_block(inputs, outputs), *conv_block(outputs, outputs)[:2])
        self.skip = nn.Identity() if inputs == outputs else nn.Conv2d(inputs, outputs, 1, bias=False)

    def forward(self, values: Tensor) -> Tensor:
        return (self.body(values) + self.skip(values)).relu_()


def folded(network: _Module) -> _Module:
    """A copy of a network in evaluation mode, with each batch norm folded into the convolution before it."""
    network = deepcopy(network)
    for layers in [module for module in network.modules() if isinstance(module, nn.Sequential)]:
        for place in reversed(range(1, len(layers))):
            convolution, norm = layers[place - 1], layers[place]
            if isinstance(convolution, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                layers[place - 1] = fuse_conv_bn_eval(convolution, norm)
                del layers[place]
    return network


def flipped(values: Tensor, axis: int) -> Tensor:
    """Frames reversed along depth (-2) or lines (-1). Reversing time conjugates a complex signal."""
    return values.flip(axis).conj().resolve_conj() if axis == -2 else values.flip(axis)


def over_flips(run: Callable[[Batch], Tensor], inputs: Batch) -> Tensor:
    """The mean result over the four reflections of the frames, which is a little more accurate than any one."""
    results = []
    for axes in ((), (-1,), (-2,), (-2, -1)):
        result = run(
            {name: reduce(flipped, axes, values) if values.ndim == 3 else values for name, values in inputs.items()}
        )
        results.append(result.flip(axes) if result.ndim == 4 else result)
    return torch.stack(results).mean(0)


class Refocus(nn.Module):
    """Learned complex filters on a baseband signal: (batch, depth, lines) -> (batch, filters, depth, lines) intensity.

    They start as lateral chirps, which undo defocus of either sign, some with sharpening. Sparse scatterers then stand
    out again, whereas developed speckle looks the same through any filter.
    """

    def __init__(self, filters: int, size: tuple[int, int], samples_per_cell: float, sharpening: float = 1.0) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(2, filters, *size))
        if self.weight.is_meta:  # being loaded from a file; arithmetic here would import torch's compiler
            return
        down, across = (torch.fft.fftfreq(32) * samples_per_cell for _ in range(2))
        radius = down[:, None] ** 2 + across**2  # squared cycles per cell
        chirp = torch.linspace(-1, 1, filters)[:, None, None] * 2.5 * math.pi
        sharpen = (torch.arange(filters) % 2 * 1.2 + 0.6)[:, None, None]
        response = torch.polar((sharpening * sharpen * radius.clamp(max=0.7) - radius**3).exp(), chirp * across**2)
        kernels = torch.fft.ifft2(response).roll((size[0] // 2, size[1] // 2), (1, 2))[:, : size[0], : size[1]]
        weight = torch.view_as_real(kernels).movedim(3, 0).contiguous()
        self.weight.data = weight + 0.01 * torch.randn_like(weight)

    def forward(self, signal: Tensor) -> Tensor:
        real, imaginary = self.weight / self.weight.square().sum((0, 2, 3), keepdim=True).sqrt()
        weight = torch.cat([torch.stack([real, -imaginary], 1), torch.stack([imaginary, real], 1)])
        filtered = functional.conv2d(torch.view_as_real(signal).movedim(3, 1), weight, padding="same").float()
        return filtered.contiguous().square().unflatten(1, (2, -1)).sum(1)
