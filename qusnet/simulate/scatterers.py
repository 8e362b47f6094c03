"""Point scatterers, strewn at random over a frame and a margin around it, which together are the domain."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from qusnet.errors import InputError
from qusnet.simulate.random import Streams, to_normal

MAX_SCATTERERS = 50_000_000
"""In one batch, which bounds its memory."""
_LOWEST_DENSITY = 1e-12  # keeps the amplitude of an empty tile finite


class Scatterers(NamedTuple):
    """Those of a whole batch, in one list. Every tensor is (scatterers,).

    Attributes:
        owner: The number of the frame that each belongs to.
        z: Depth, as a fraction of the domain.
        x: Place across the lines, as a fraction of the domain.
        y: Distance from the image plane, as a fraction of half the medium's thickness.
    """

    owner: Tensor
    z: Tensor
    x: Tensor
    y: Tensor
    amplitude: Tensor


@dataclass(frozen=True)
class Tiles:
    """One axis of the domain, cut where the density may change.

    Attributes:
        edges: (tiles + 1,) fractions of the domain.
        source: (tiles,) the row or column of the frame's maps that each tile takes its values from.
    """

    edges: Tensor
    source: Tensor

    @classmethod
    def covering(cls, count: int, frame_share: float, device: torch.device) -> "Tiles":
        """`count` equal tiles over the frame's share of the domain, and two over the margin.

        The domain wraps around, so the margin's first half repeats the frame's end, and its second half the start.
        """
        inner = torch.linspace(0, frame_share, count + 1, device=device)
        margin_middle = (inner[-1:] + 1) / 2
        edges = torch.cat([inner, margin_middle, torch.ones(1, device=device)])
        source = torch.tensor([*range(count), count - 1, 0]).to(device)
        return cls(edges, source)

    @property
    def starts(self) -> Tensor:
        return self.edges[:-1]

    @property
    def sizes(self) -> Tensor:
        return self.edges.diff()


def strew(
    streams: Streams, density: Tensor, brightness: Tensor | None, *, down: Tiles, across: Tiles, cells: float
) -> Scatterers:
    """Scatterers at independent places, with normal amplitudes whose power per cell is the squared brightness.

    Args:
        density: (batch, rows, columns) scatterers per cell.
        brightness: On the same grid, or None for 1.
        cells: The size of the domain.
    """

    def by_tile(values: Tensor) -> Tensor:
        return values[:, down.source][:, :, across.source]

    strength = density.clamp(min=_LOWEST_DENSITY).rsqrt()
    if brightness is not None:
        strength = strength * brightness
    expected = (by_tile(density) * down.sizes[:, None] * across.sizes).flatten(1) * cells  # (batch, tiles)
    if expected.sum() > MAX_SCATTERERS:
        raise InputError(f"this needs {expected.sum():.3g} scatterers at once; the limit is {MAX_SCATTERERS:.0e}")
    if density.shape[1:] == (1, 1):
        return _strew_evenly(streams, expected.sum(1), strength.flatten())
    return _strew_by_tile(streams, expected, by_tile(strength), down, across)


def _strew_evenly(streams: Streams, expected: Tensor, strength: Tensor) -> Scatterers:
    """In uniform media, from (batch,) values. The counts are the normal limit of Poisson's, which any device draws."""
    counts = (expected + expected.sqrt() * streams.normal()).round().clamp(min=0).long()
    owner, (z, x, y, quantile) = streams.ragged(counts)
    amplitude = to_normal(quantile).mul_(strength.index_select(0, owner))
    return Scatterers(owner=owner, z=z, x=x, y=y, amplitude=amplitude)


def _strew_by_tile(streams: Streams, expected: Tensor, strength: Tensor, down: Tiles, across: Tiles) -> Scatterers:
    """From (batch, tiles) expected counts and (batch, tiles down, tiles across) rms amplitudes."""
    counts = streams.poisson(expected)
    owner, (z_in_tile, x_in_tile, y, quantile) = streams.ragged(counts.sum(1))
    tile = torch.repeat_interleave(counts.flatten())  # (scatterers,)

    def of_own_tile(values: Tensor) -> Tensor:
        return values.expand_as(strength).flatten().index_select(0, tile)

    z = of_own_tile(down.starts[:, None]).addcmul_(z_in_tile, of_own_tile(down.sizes[:, None]))
    x = of_own_tile(across.starts).addcmul_(x_in_tile, of_own_tile(across.sizes))
    amplitude = to_normal(quantile).mul_(of_own_tile(strength))
    return Scatterers(owner=owner, z=z, x=x, y=y, amplitude=amplitude)
