"""Gain that changes across the lines: it falls where the array's ends cut the aperture off, and at weak elements.

Only what holds at every depth counts as the scanner's, so a lesion keeps its contrast.
"""

import torch
from torch import Tensor

from qusnet.scan.blocks import run_sums, running_median, sums_around
from qusnet.scan.cell import Cell

_ROW_CELLS = 3
_PARTS = 4  # of the depth, which must agree
_FEWEST_ROWS = 3  # in each part
_SMOOTH_CELLS = 5  # across which the broad part of the gain is taken, and so is seen through less noise
_SIGNIFICANT = 3.0  # standard errors
_MEDIAN_ERROR = 1.25 * 1.48  # of the median of n normal values, over their median absolute deviation / sqrt n


def _shrunk(values: Tensor, error: Tensor) -> Tensor:
    """Zero within what their standard `error` explains, and nearly whole far beyond it (Breiman's garrote)."""
    return (values * (1 - (_SIGNIFICANT * error / values).square()).clamp(min=0)).nan_to_num(0, 0, 0)


def _agreed(levels: Tensor) -> Tensor:
    """(lines,): what the (frames, rows, lines) levels have in common over the depth."""
    parts = [part.flatten(0, 1) for part in levels.tensor_split(_PARTS, 1)]
    medians = torch.stack([part.nanquantile(0.5, 0) for part in parts])  # (parts, lines)
    is_known = medians.isfinite()
    known = is_known.sum(0)
    mean = medians.nanmean(0)

    deviation = torch.cat([part - median for part, median in zip(parts, medians, strict=True)]).abs().nanmedian()
    # Frames of a cine may hold the same speckle, so only the rows count.
    rows = levels.isfinite().sum(1).amax(0)
    of_speckle = _MEDIAN_ERROR * deviation / rows.sqrt()
    of_tissue = ((medians - mean).square().nansum(0) / (known * (known - 1))).sqrt()
    agree = ((medians * mean > 0) | ~is_known).all(0) & (known >= _PARTS - 1)
    return _shrunk(mean, of_speckle.maximum(of_tissue)) * agree


def line_gain(envelope: Tensor, cell: Cell) -> Tensor:
    """(lines,) amplitude gain, 1 on most lines, of (frames, depth, lines) envelopes in which NaN marks no echo."""
    _, depth, lines = envelope.shape
    height = round(_ROW_CELLS * cell.depth)
    width = round(_SMOOTH_CELLS * cell.lines) | 1
    if depth < _PARTS * _FEWEST_ROWS * height or lines < 2 * width:
        return torch.ones(lines, device=envelope.device)

    means = run_sums(envelope, height, 1).float()  # NaN unless the run is whole
    levels = means.log().nan_to_num(torch.nan, torch.nan, torch.nan)
    levels = levels - levels.nanmedian(2, keepdim=True).values
    smooth = sums_around(levels.nan_to_num(), (1, width)) / sums_around(levels.isfinite().float(), (1, width))
    # The median keeps a narrow stripe from spreading over its neighbours.
    own = levels.flatten(0, 1).nanmedian(0).values[None, None]
    stripes = _shrunk(own - running_median(own, width, 2), own.diff().abs().nanmedian())
    smooth = smooth - sums_around(stripes, (1, width)) / width
    broad = _agreed(smooth)
    return (broad + _agreed(levels - broad)).exp()
