"""Random layouts of a tissue property. Every function returns (batch, depth, lines) values within [0, 1]."""

import math
from bisect import bisect
from itertools import accumulate

import torch
from torch import Tensor
from torch.nn import functional

from qusnet.simulate.random import Streams

Shape = tuple[int, int]

_LAYERS = 4
_COARSE = 4  # smooth noise is made on a grid this much coarser


def smooth_noise(streams: Streams, shape: Shape, width: Tensor) -> Tensor:
    """(batch, layers, depth, lines) noise on the coarse grid, smoothed by Gaussians of (batch, layers) deviations."""
    coarse = [max(-(-size // _COARSE), 2) for size in shape]
    noise = streams.normal((width.shape[1], *coarse))
    kernels = []
    for size, full in zip(coarse, shape, strict=True):
        place = (torch.arange(size, device=noise.device) + 0.5) * (full / size)
        # A sample and its mirror images beyond both borders.
        images = torch.stack([place, -place, 2 * full - place])
        kernels.append(
            torch.exp(
                (-0.5 * ((place[:, None] - images[:, None]) / width[..., None, None, None]) ** 2).clamp(min=-40)
            ).sum(2)
        )
    return kernels[0] @ noise @ kernels[1].mT


def _fine(values: Tensor, shape: Shape) -> Tensor:
    return functional.interpolate(values, shape, mode="bilinear")


def _paint(streams: Streams, masks: Tensor) -> Tensor:
    """Give the background and each of the (batch, layers, depth, lines) masks a level; later masks lie on top."""
    levels = streams.uniform(shape=(masks.shape[1] + 1, 1, 1))
    layout = levels[:, 0].expand(-1, *masks.shape[2:])
    for layer in range(masks.shape[1]):
        layout = torch.where(masks[:, layer], levels[:, layer + 1], layout)
    return layout


def _used(streams: Streams) -> Tensor:
    """(batch, layers, 1, 1): true for the first one to four layers."""
    return (torch.arange(_LAYERS, device=streams.device) < streams.uniform(0, _LAYERS, (1,)))[..., None, None]


def blobs(streams: Streams, shape: Shape, widths: tuple[float, float] = (8, 32)) -> Tensor:
    """One to four overlaid masks of thresholded smooth noise, each covering 10-50%."""
    noise = smooth_noise(streams, shape, streams.uniform(*widths, (_LAYERS,)))
    ranked = noise[..., ::2, ::2].flatten(2).sort().values
    threshold = ranked.gather(2, (streams.uniform(0.5, 0.9, (_LAYERS, 1)) * ranked.shape[2]).long())
    return _paint(streams, (_fine(noise - threshold[..., None], shape) > 0) & _used(streams))


def _turned(streams: Streams, shape: Shape, spread: float) -> tuple[Tensor, Tensor]:
    """(batch, layers, depth, lines) coordinates about random centres, turned by up to `spread` radians."""
    depth, lines = (torch.arange(size, device=streams.device) for size in shape)
    down = depth[:, None] - streams.uniform(0, shape[0], (_LAYERS, 1, 1))
    across = lines - streams.uniform(0, shape[1], (_LAYERS, 1, 1))
    angle = streams.uniform(-spread, spread, (_LAYERS, 1, 1))
    return down * angle.cos() + across * angle.sin(), across * angle.cos() - down * angle.sin()


def lesions(streams: Streams, shape: Shape) -> Tensor:
    """One to four ellipses, from a few samples across to most of the frame."""
    down, across = _turned(streams, shape, math.pi)
    radius = streams.log_uniform(6, 0.5 * max(min(shape), 14), (_LAYERS, 1, 1))
    inside = down**2 + (across * streams.log_uniform(0.5, 2, (_LAYERS, 1, 1))) ** 2 < radius**2
    return _paint(streams, inside & _used(streams))


def layers(streams: Streams, shape: Shape) -> Tensor:
    """One to four bands, thin or thick, curved, and mostly lying across the beam."""
    down, across = _turned(streams, shape, math.pi / 2)
    flat, along = _turned(streams, shape, 0.3)
    lying = streams.chance(0.7, (1, 1, 1))
    bend = streams.normal((_LAYERS, 1, 1)) * 0.001
    distance = torch.where(lying, flat + bend * along**2, down + bend * across**2)
    return _paint(streams, (distance.abs() < streams.log_uniform(3, 100, (_LAYERS, 1, 1))) & _used(streams))


def gradient(streams: Streams, shape: Shape) -> Tensor:
    """A smooth change between two levels."""
    noise = _fine(smooth_noise(streams, shape, streams.uniform(0.15, 0.8, (1,)) * max(shape)), shape)[:, 0]
    low, high = noise.amin((1, 2), keepdim=True), noise.amax((1, 2), keepdim=True)
    return torch.lerp(
        streams.uniform(shape=(1, 1)), streams.uniform(shape=(1, 1)), (noise - low) / (high - low + 1e-12)
    )


def uniform(streams: Streams, shape: Shape) -> Tensor:
    """One level everywhere."""
    return streams.uniform(shape=(1, 1)).expand(-1, *shape)


def fine_blobs(streams: Streams, shape: Shape) -> Tensor:
    """`blobs` of half the size."""
    return blobs(streams, shape, (4, 16))


KINDS = {kind.__name__: kind for kind in (blobs, fine_blobs, lesions, layers, gradient, uniform)}


def layout(streams: Streams, shape: Shape, shares: dict[str, float]) -> Tensor:
    """A layout for each sample, of a kind from `KINDS` that its key picks with the given shares."""
    edges = list(accumulate(shares.values()))
    choices = [bisect(edges, key / 2**63 * edges[-1]) for key in streams.keys]
    out = torch.empty(len(streams), *shape, device=streams.device)
    for number, name in enumerate(shares):
        rows = [row for row, choice in enumerate(choices) if choice == number]
        if rows:
            out[rows] = KINDS[name](streams.child(name, rows), shape)
    return out
