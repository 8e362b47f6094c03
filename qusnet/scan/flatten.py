"""The local brightness of speckle, which shape parameters must not see: any unevenness in it reads as sparseness.

It has three parts. The median amplitude over 21 x 21 resolution cells follows shading and large borders, and ignores
wires. Narrower shadows are predicted from the speckle above and below each place, never from the place itself. A median
over 9 x 9 cells then follows the mottle of real tissue. A median's own noise and its share of each sample nearly cancel
in 1 / alpha, and each part shrinks as far as speckle alone explains it, so a uniform medium stays as it is.
"""

import torch
from torch import Tensor
from torch.nn import functional

from qusnet.scan.blocks import Blocks, run_sums, running_median, sums_around
from qusnet.scan.cell import Cell

_STRIP_CELLS = (3, 1)
_STRIPS_PER_BLOCK = 3
_BROAD, _FINE = 7, 3  # blocks each way
_MEDIAN_VARIANCE = 1.9  # of a median of medians, over that of the mean of as many normal values
_DOUBT = 1.5  # times the variance that speckle gives the brightness, which is taken off that of a frame
# Boxes of strips that predict a shadow, as (nearest row, farthest row, columns). A strip's neighbours share its echoes.
_BOXES = ((2, 4, 3), (2, 4, 7), (2, 11, 1), (2, 11, 3))
_CHANCE_FIT = 12.0  # strips' worth of variance that those explain by chance, since neighbouring strips are alike
_RIDGE = 0.01
_LEAST_FILLED = 0.5  # of a strip or a block
_FARTHEST = 3.0  # nepers from the level around; a strip beyond that is a reflector or a gap, whatever its value
_DEVIATION_OVER_MEDIAN_STEP = 1.05  # of normal values, over the median distance between two of them
_TINY = 1e-9


def _levels(sums: Tensor, counts: Tensor, full: int) -> Tensor:
    """ln of the mean amplitude; NaN with too few samples."""
    return (sums / counts).log().masked_fill((counts < _LEAST_FILLED * full) | (sums <= 0), torch.nan)


def _median_level(levels: Tensor, size: int) -> Tensor:
    """(frames, rows, columns) brightness in nepers about each frame's mean, from `size` x `size` blocks' levels."""
    is_known = levels.isfinite()
    median = running_median(running_median(levels, size, 1), size, 2)
    median = median - median.masked_fill(~is_known, torch.nan).nanmean((1, 2), keepdim=True)

    steps = torch.cat([levels.diff(dim=1).flatten(1), levels.diff(dim=2).flatten(1)], 1).abs()
    block_variance = (_DEVIATION_OVER_MEDIAN_STEP * steps.nanmedian(1).values[:, None, None]) ** 2
    blocks = sums_around(is_known.float(), (size, size)).clamp(min=1)
    of_speckle = (is_known * _MEDIAN_VARIANCE * block_variance / blocks).sum((1, 2), keepdim=True)
    in_all = (is_known * median.square()).nansum((1, 2), keepdim=True)
    return (median * (1 - _DOUBT * of_speckle / in_all).clamp(min=0)).nan_to_num()


def _from_both_sides(sums: Tensor, nearest: int, farthest: int, columns: int) -> Tensor:
    """The mean level that a box above each strip and one below agree on, so that a lesion casts none past its end.

    `sums` is (2 * frames, rows, columns): the strips' levels, and then their counts.
    """
    rows = sums.shape[1]
    padded = functional.pad(sums_around(sums, (1, columns)), (0, 0, farthest, farthest))
    total, count = padded.unfold(1, farthest - nearest + 1, 1).sum(3).chunk(2)
    means = total / count
    above, below = means[:, :rows], means[:, farthest + nearest :]
    lower, upper = above.fmin(below), above.fmax(below)  # where one is unknown, the other serves
    return (lower.clamp(min=0) + upper.clamp(max=0)).nan_to_num()


def _shadows(rest: Tensor) -> Tensor:
    """The part of the strips' levels, less the broad brightness, that least squares predicts along depth."""
    rest = (rest - rest.nanmean((1, 2), keepdim=True)).clamp(-_FARTHEST, _FARTHEST)
    is_known = rest.isfinite()
    rest = rest.nan_to_num()
    sums = torch.cat([rest, is_known.float()])
    hints = torch.stack([_from_both_sides(sums, *box).flatten(1) for box in _BOXES], 1)  # (frames, boxes, strips)

    known_hints = hints * is_known.flatten(1)[:, None]
    products = known_hints @ known_hints.mT
    ridge = torch.diag_embed(_RIDGE * products.diagonal(dim1=1, dim2=2) + _TINY)
    with_rest = known_hints @ rest.flatten(1)[..., None]
    weights = torch.linalg.solve_ex(products + ridge, with_rest).result  # (frames, boxes, 1)

    explained = (weights * with_rest).sum((1, 2), keepdim=True)
    variance = rest.square().sum((1, 2), keepdim=True) / is_known.sum((1, 2), keepdim=True)
    trust = (1 - _CHANCE_FIT * variance / explained).clamp(min=0).nan_to_num()
    return ((trust * weights).mT @ hints).view_as(rest)


def flattened(envelope: Tensor, valid: Tensor | None, cell: Cell) -> Tensor:
    """(frames, depth, lines) envelopes over their local brightness, which only the `valid` samples set."""
    _, depth, lines = envelope.shape
    strips = Blocks.of_cells(_STRIP_CELLS, cell.size, (depth, lines))
    height, width = strips.size
    if depth < _BROAD * height and lines < _BROAD * _STRIPS_PER_BLOCK * width:
        return envelope
    sums = strips.sums(envelope if valid is None else torch.where(valid, envelope, 0))
    counts = strips.sums(torch.ones_like(envelope[:1]) if valid is None else valid.to(envelope.dtype))

    block_counts = run_sums(counts, _STRIPS_PER_BLOCK, 2)
    blocks = Blocks((1, _STRIPS_PER_BLOCK), (sums.shape[1], sums.shape[2]))

    def median_level(of_strips: Tensor, size: int) -> Tensor:
        levels = _levels(blocks.sums(of_strips), block_counts, full=height * width * _STRIPS_PER_BLOCK)
        return blocks.interpolated(_median_level(levels.float(), size))

    level = median_level(sums, _BROAD)
    level = level + _shadows(_levels(sums, counts, full=height * width).float() - level)
    level = level + median_level(sums * (-level).exp(), _FINE)
    return envelope * strips.interpolated((-level).exp())
