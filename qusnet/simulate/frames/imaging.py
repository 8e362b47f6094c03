"""Echoes of a lattice of scatterers, through beams that change with depth and towards the array's ends."""

from functools import reduce

import torch
from scipy.fft import next_fast_len
from torch import Tensor
from torch.nn import functional

from qusnet.simulate.frames.beams import FINENESS, KERNEL, NODE_ROWS, Beams

MARGIN = (KERNEL[0] // 2, 16)
"""Rows and lines of medium on each side of a frame. Only a beam's faint skirts reach further, and they wrap around."""
_BAND_ROWS = 2 * NODE_ROWS + KERNEL[0]  # all that a node's beam sees


def domain_of(shape: tuple[int, int]) -> tuple[int, int]:
    """The rows and lines of a frame with its margins, made up to sizes that transform fast."""
    rows, lines = (next_fast_len(size + 2 * margin) for size, margin in zip(shape, MARGIN, strict=True))
    return rows, lines


def _bands(lattice: Tensor, nodes: int) -> Tensor:
    """(batch, nodes, _BAND_ROWS, columns) spectra of the medium around each node, within the band of the rows."""
    rows = lattice.shape[1] // FINENESS
    spectrum = torch.fft.fft2(lattice)
    in_band = torch.cat([spectrum[:, : (rows + 1) // 2], spectrum[:, -(rows // 2) :]], 1)
    by_row = torch.fft.ifft(in_band, dim=1) / FINENESS**0.5  # (batch, rows, lateral frequencies), of the same power
    starts = (torch.arange(nodes, device=lattice.device)[:, None] - 1) * NODE_ROWS
    band_rows = (starts + torch.arange(_BAND_ROWS, device=lattice.device)) % rows
    return torch.fft.fft(by_row[:, band_rows], dim=2).contiguous()


def echoes_of(lattice: Tensor, beams: Beams) -> Tensor:
    """(batch, rows, lines) at baseband, from the complex reflectivity at `FINENESS` points per sample of the domain."""
    _, _, rows, lines = beams.place_weights.shape
    _, _, columns = lattice.shape
    bands = _bands(lattice, nodes=beams.kernels.shape[1])

    # A kernel is centred in its array, which delays the echoes by half of its size.
    first_row = KERNEL[0]
    first_line = MARGIN[1] + KERNEL[1] // 2 // FINENESS
    own_lines = (torch.arange(lines, device=lattice.device) + first_line) % (columns // FINENESS)
    node = torch.arange(rows, device=lattice.device) // NODE_ROWS
    above = beams.node_weights.gather(2, node.expand(len(lattice), -1)[..., None])  # (batch, rows, 1)

    places = []
    for kernels in beams.kernels.unbind(2):
        filtered = torch.fft.fft(torch.fft.fft(kernels, _BAND_ROWS, dim=2), columns).mul_(bands)
        on_lines = reduce(torch.add, filtered.chunk(FINENESS, 3))  # the mean of the aliases samples the field
        near_node = torch.fft.ifft2(on_lines)[:, :, first_row:]  # (batch, nodes, 2 * NODE_ROWS, lines)
        from_above = near_node[:, :-1, NODE_ROWS:].flatten(1, 2)[:, :rows]
        from_below = near_node[:, 1:, :NODE_ROWS].flatten(1, 2)[:, :rows]
        places.append(from_below + above * (from_above - from_below))
    return (torch.stack(places, 1).index_select(3, own_lines) * beams.place_weights).sum(1) / FINENESS


def over_domain(maps: Tensor) -> Tensor:
    """(batch, channels, rows, lines) maps with their borders repeated over the margins."""
    _, _, rows, lines = maps.shape
    all_rows, all_lines = domain_of((rows, lines))
    sides = (MARGIN[1], all_lines - lines - MARGIN[1], MARGIN[0], all_rows - rows - MARGIN[0])
    return functional.pad(maps, sides, mode="replicate")
