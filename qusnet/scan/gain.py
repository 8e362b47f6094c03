"""Gain that changes with depth (attenuation, focusing, time-gain control), estimated from the scan itself.

Left in, a slope across a window reads as sparse scattering. The estimate follows the slope of the log amplitude and
leaves out the edges of lesions and layers, so it draws no bands beside them. It works on blocks of samples, which are
(frames, columns, rows) throughout, so that depth comes last.
"""

import torch
from torch import Tensor
from torch.nn import functional

from qusnet.scan.cell import Cell
from qusnet.scan.signal import smooth

_BLOCK_CELLS = (3, 6)  # along depth and across lines: 18 speckles fix a block's level to about 1 dB
_LEAST_BLOCK = (3, 6)  # samples
_FEWEST_ROWS = 4  # of blocks; a shallower scan shows no trend
_SMOOTHING_BLOCKS = 4.0  # deviation of the Gaussian along depth
_ZERO_LEVEL = 1e-2  # of the mean amplitude: what a sample of zero counts as before the logarithm
_TREND_BLOCKS = 13  # along which the usual rise is taken; an edge spans at most 3 of them
_EDGE = 4.2  # times the median departure from the usual rise: 2.8 deviations of speckle's own
_USUAL = 0.35  # nepers, or 3 dB: how far from its column's median a block can be and still count as its usual tissue
_PRIOR_SHARE = 0.1  # of a row's mean count of blocks: the weight of the fallback where few blocks are kept
_REFERENCE_CELLS = 3  # deviation of the smoothing of a phantom's power, short enough to follow the focus
_LEAST_SUPPORT = 1e-3  # of the best-covered depth's count of samples; below it a phantom's power is unknown


def _block_levels(envelope: Tensor, height: int, width: int) -> Tensor:
    """(frames, depth, lines) -> mean log amplitudes of blocks; NaN where a block is not wholly valid."""
    positive = envelope.masked_fill(envelope == 0, envelope.nanmean() * _ZERO_LEVEL)
    return functional.avg_pool2d(positive.log(), (height, width)).mT.float()


def _running_median(values: Tensor, size: int) -> Tensor:
    """(along,) medians of (frames, across, along) values, over everything across and `size` places along."""
    across = values.flatten(0, 1).nanmedian(0).values
    padded = functional.pad(across, (size // 2, size // 2), value=torch.nan)
    return padded.unfold(0, size, 1).nanmedian(1).values


def _edges(steps: Tensor) -> Tensor:
    """Where (frames, across, along) steps between blocks stand out from speckle and from the steps around them.

    The measure is the rise from two blocks before a boundary to two after it, averaged over three blocks across.
    """
    padded = functional.pad(steps, (1, 1, 1, 1), value=torch.nan)
    around = padded.unfold(1, 3, 1).unfold(2, 3, 1)  # (frames, across, along, 3, 3)
    weights = steps.new_tensor([1, 2, 1])
    rise = (around * weights).nansum((3, 4)) / (around.isfinite() * weights).sum((3, 4))
    departure = (rise - _running_median(rise, _TREND_BLOCKS)).abs()
    return departure > _EDGE * departure.nanmedian()


def _widened(values: Tensor) -> Tensor:
    """The greatest among each block and its eight neighbours."""
    return functional.max_pool2d(values, kernel_size=3, stride=1, padding=1)


def _away_from_edges(levels: Tensor, steps: Tensor) -> Tensor:
    """Which of the (frames, columns, rows - 1) steps along depth are the gain's alone."""
    edges = _edges(steps)
    if levels.shape[1] > 1:  # a lesion's slanting sides make gradual steps along depth, but sharp ones across
        sides = _edges(levels.mT.diff(dim=2)).mT  # (frames, columns - 1, rows)
        edges |= functional.pad(sides, (0, 0, 0, 1))[..., 1:]
    return steps.isfinite() & (_widened(edges.float()) == 0)


def _smooth_mean(values: Tensor, kept: Tensor, otherwise: Tensor | float) -> Tensor:
    """(rows,) local means of the kept (frames, columns, rows) values, fading to `otherwise` where none is near."""
    total = torch.where(kept, values, 0).sum((0, 1)).double()
    count = kept.sum((0, 1)).double()
    prior = _PRIOR_SHARE * count.mean() + 1e-9
    return (smooth(total, _SMOOTHING_BLOCKS) + prior * otherwise) / (smooth(count, _SMOOTHING_BLOCKS) + prior)


def _drift(levels: Tensor, slope: Tensor) -> Tensor:
    """(rows,) error of the summed slope, which drifts where edges were left out.

    Blocks that look like their column's usual tissue pin it down.
    """
    rest = levels - functional.pad(slope.cumsum(0), (1, 0))
    rest = rest - rest.nanmedian(2, keepdim=True).values
    local = functional.avg_pool2d(rest.nan_to_num(), kernel_size=3, stride=1, padding=1, count_include_pad=False)
    is_usual = (_widened(local.abs()) < _USUAL) & rest.isfinite()
    return _smooth_mean(rest, is_usual, 0)


def depth_gain(envelope: Tensor, cell: Cell) -> Tensor:
    """(depth,) amplitude gain, with a median of 1, of (frames, depth, lines) envelopes in which NaN marks padding."""
    _, depth, lines = envelope.shape
    height = max(round(_BLOCK_CELLS[0] * cell.depth), _LEAST_BLOCK[0])
    width = min(max(round(_BLOCK_CELLS[1] * cell.lines), _LEAST_BLOCK[1]), lines)
    if depth < _FEWEST_ROWS * height:
        return torch.ones(depth, device=envelope.device)

    levels = _block_levels(envelope, height, width)
    steps = levels.diff(dim=2)
    kept = _away_from_edges(levels, steps)
    overall = torch.where(kept, steps, 0).sum() / kept.sum().clamp(min=1)
    slope = _smooth_mean(steps, kept, overall)  # (rows - 1,) nepers per block
    slope = slope + _drift(levels, slope).diff()

    # Each sample takes the slope between the centres of the two blocks that it lies between.
    boundary = (torch.arange(depth, device=envelope.device) / height - 0.5).long().clamp(0, len(slope) - 1)
    level = (slope[boundary] / height).cumsum(0)
    # In a patchwork few steps are kept, and their slope may add up to far more than the scan's levels span.
    known = levels[levels.isfinite()]
    span = float(known.max() - known.min()) if len(known) else 0.0
    return (level - level.median()).clamp(-span, span).exp().float()


def reference_gain(envelope: Tensor, cell: Cell) -> Tensor:
    """(depth,) root-mean-square amplitude, float64, of a uniform phantom's envelopes; NaN where it has none."""
    peak = envelope.nan_to_num().max()
    trend = depth_gain(envelope, cell).double()  # taken out first, since smoothing would bias a steep slope
    intensity = (envelope / peak / trend[:, None]).square()
    total = smooth(intensity.nan_to_num().sum((0, 2)).double(), _REFERENCE_CELLS * cell.depth)
    count = smooth(intensity.isfinite().sum((0, 2)).double(), _REFERENCE_CELLS * cell.depth)
    power = torch.where(count > _LEAST_SUPPORT * count.max(), total / count, torch.nan)
    return power.sqrt() * trend * peak


def span_in_decibels(gain: Tensor) -> float:
    return 20 * float((gain.max() / gain.min()).log10())
