"""Gain that changes with depth (attenuation, focusing, time-gain control), estimated from the scan itself.

Left in, a slope across a window reads as sparse scattering. The estimate follows the slope of the log amplitude and
leaves out the edges of lesions and layers, so it draws no bands beside them.
"""

import torch
from torch import Tensor
from torch.nn import functional

from qusnet.scan.cell import Cell
from qusnet.scan.signal import smooth

_BLOCK_CELLS = (3, 6)
_SMOOTHING_BLOCKS = 4.0
_USUAL = 0.35  # nepers, or 3 dB


def _block_levels(envelope: Tensor, height: int, width: int) -> Tensor:
    """(frames, columns, rows) mean log amplitudes; NaN where a block is not wholly valid."""
    return functional.avg_pool2d(
        torch.where(envelope > 0, envelope, envelope.nanmean() * 1e-2 + 0 * envelope).log(), (height, width)
    ).mT.float()


def _running_median(values: Tensor, size: int) -> Tensor:
    """(along,) medians of (frames, across, along) values, over everything across and `size` places along."""
    padded = functional.pad(values.flatten(0, 1).nanmedian(0).values, (size // 2, size // 2), value=torch.nan)
    return padded.unfold(0, size, 1).nanmedian(1).values


def _edges(steps: Tensor) -> Tensor:
    """Where (frames, across, along) steps between blocks stand out from speckle and from the steps around them.

    The measure is the rise from two blocks before a boundary to two after it, averaged over three blocks across.
    """
    around = functional.pad(steps, (1, 1, 1, 1), value=torch.nan).unfold(1, 3, 1).unfold(2, 3, 1)
    weights = steps.new_tensor([1, 2, 1])
    rise = (around * weights).nansum((3, 4)) / (around.isfinite() * weights).sum((3, 4))
    excess = (rise - _running_median(rise, 13)).abs()
    return excess > 4.2 * excess.nanmedian()


def _smooth_mean(values: Tensor, kept: Tensor, otherwise: Tensor | float) -> Tensor:
    """(rows,) local means of the kept (frames, columns, rows) values, fading to `otherwise` where none is near."""
    total = torch.where(kept, values, 0).sum((0, 1)).double()
    count = kept.sum((0, 1)).double()
    prior = 0.1 * count.mean() + 1e-9
    return (smooth(total, _SMOOTHING_BLOCKS) + prior * otherwise) / (smooth(count, _SMOOTHING_BLOCKS) + prior)


def depth_gain(envelope: Tensor, cell: Cell) -> Tensor:
    """(depth,) amplitude gain, with a median of 1, of (frames, depth, lines) envelopes in which NaN marks padding."""
    _, depth, lines = envelope.shape
    height = max(round(_BLOCK_CELLS[0] * cell.depth), 3)
    width = min(max(round(_BLOCK_CELLS[1] * cell.lines), 6), lines)
    if depth < 4 * height:
        return torch.ones(depth, device=envelope.device)
    levels = _block_levels(envelope, height, width)
    steps = levels.diff(dim=2)
    edges = _edges(steps)
    if levels.shape[1] > 1:  # a lesion's slanting sides make gradual steps along depth, but sharp ones across
        edges |= functional.pad(_edges(levels.mT.diff(dim=2)).mT, (0, 0, 0, 1))[..., 1:]
    kept = steps.isfinite() & (functional.max_pool2d(edges.float(), 3, 1, 1) == 0)

    slope = _smooth_mean(steps, kept, torch.where(kept, steps, 0).sum() / kept.sum().clamp(min=1))

    # Summed slopes drift where edges were left out. Blocks that look like their column's usual tissue pin them down.
    rest = levels - functional.pad(slope.cumsum(0), (1, 0))
    rest = rest - rest.nanmedian(2, keepdim=True).values
    usual = (
        functional.max_pool2d(functional.avg_pool2d(rest.nan_to_num(), 3, 1, 1, count_include_pad=False).abs(), 3, 1, 1)
        < _USUAL
    )
    slope = slope + _smooth_mean(rest, usual & rest.isfinite(), 0).diff()

    boundary = (torch.arange(depth, device=envelope.device) / height - 0.5).long().clamp(0, len(slope) - 1)
    level = (slope[boundary] / height).cumsum(0)
    return (level - level.median()).exp().float()


def reference_gain(envelope: Tensor, cell: Cell) -> Tensor:
    """(depth,) root-mean-square amplitude, float64, of a uniform phantom's envelopes; smoothed over three cells."""
    peak = envelope.nan_to_num().max()
    trend = depth_gain(envelope, cell).double()
    intensity = (envelope / peak / trend[:, None]).square()
    total, count = (
        smooth(values.sum((0, 2)).double(), 3 * cell.depth) for values in (intensity.nan_to_num(), intensity.isfinite())
    )
    return torch.where(count > 1e-3 * count.max(), total / count, torch.nan).sqrt() * trend * peak


def span_in_decibels(gain: Tensor) -> float:
    return 20 * float((gain.max() / gain.min()).log10())
