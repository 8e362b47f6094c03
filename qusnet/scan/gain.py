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


def _block_levels(envelope: Tensor, height: int, width: int) -> Tensor:
    """(frames, columns, rows) mean log amplitudes; NaN where a block is not wholly valid."""
    return functional.avg_pool2d(
        torch.where(envelope > 0, envelope, envelope.nanmean() * 1e-2 + 0 * envelope).log(), (height, width)
    ).mT.float()


def _running_median(values: Tensor, size: int) -> Tensor:
    """(rows,) medians of (frames, columns, rows) values over all columns and `size` rows."""
    padded = functional.pad(values.flatten(0, 1).nanmedian(0).values, (size // 2, size // 2), value=torch.nan)
    return padded.unfold(0, size, 1).nanmedian(1).values


def _widen(flags: Tensor, columns: int, rows: int) -> Tensor:
    return functional.max_pool2d(flags.float(), (columns, rows), 1, (columns // 2, rows // 2)) > 0


def depth_gain(envelope: Tensor, cell: Cell) -> Tensor:
    """(depth,) amplitude gain, with a median of 1, of (frames, depth, lines) envelopes in which NaN marks padding."""
    _, depth, lines = envelope.shape
    height, width = max(round(_BLOCK_CELLS[0] * cell.depth), 3), min(max(round(_BLOCK_CELLS[1] * cell.lines), 6), lines)
    if depth < 4 * height:
        return torch.ones(depth, device=envelope.device)
    steps = _block_levels(envelope, height, width).diff(dim=2)

    # The rise from two blocks above a boundary to two below it, averaged over three columns, shows edges above the speckle.
    padded = functional.pad(steps, (1, 1, 1, 1), value=torch.nan)
    weights = steps.new_tensor([1, 2, 1]).expand(3, 3)
    around = padded.unfold(1, 3, 1).unfold(2, 3, 1)
    rise = (around * weights).nansum((3, 4)) / (around.isfinite() * weights).sum((3, 4))
    excess = (rise - _running_median(rise, 13)).abs()
    kept = steps.isfinite() & ~_widen(excess > 4.2 * excess.nanmedian(), 3, 3)

    total, count = torch.where(kept, steps, 0).sum((0, 1)).double(), kept.sum((0, 1)).double()
    prior = 0.02 * count.mean() + 1e-9  # where everything is left out, the scan's mean slope holds
    slope = (smooth(total, _SMOOTHING_BLOCKS) + prior * total.sum() / count.sum().clamp(min=1)) / (
        smooth(count, _SMOOTHING_BLOCKS) + prior
    )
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
