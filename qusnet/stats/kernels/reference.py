"""Each kernel in plain torch: the definition that tests the others, and the back end for other devices."""

import torch
from torch import Tensor

from qusnet.stats.kernels.layout import BINS, LOGS, POWERS, PRESENT, WEIGHTED_LOG, RowSums, mean_dtype

NAME = "torch"


def extremes(rows: Tensor) -> Tensor:
    """(rows, n) samples -> (rows, 4) float64: least, least positive, greatest, and the count that are not NaN.

    The least is only certain to be negative if any sample is; it is infinite, like the least positive, if none exists.
    """
    present = ~rows.isnan()
    least = torch.where(present, rows, torch.inf).amin(1)
    least_positive = torch.where(rows > 0, rows, torch.inf).amin(1)
    greatest = torch.where(rows > 0, rows, 0).amax(1)
    return torch.stack([least.double(), least_positive.double(), greatest.double(), present.sum(1).double()], 1)


def _terms(amplitude: Tensor, floor: Tensor, kind: int, exponent: float) -> Tensor:
    """(channels, ...) terms of one kind of sum; zero for absent samples."""
    log = amplitude.maximum(floor).log()
    if kind == PRESENT:
        terms = [torch.ones_like(amplitude)]
    elif kind == LOGS:
        terms = [amplitude**2, 2 * log]
    elif kind == WEIGHTED_LOG:
        terms = [amplitude**2 * 2 * log]
    else:
        base = (amplitude**exponent if exponent else log).double()
        terms = [base, base**2, base**3, base**4]
    return torch.where(amplitude.isnan(), 0, torch.stack(terms))


def patch_sums(rows: Tensor, exponent: float, histogram: bool) -> RowSums:
    """(rows, n) amplitudes -> their `extremes`, their sums, and their counts if `histogram`.

    Sums are of the amplitudes divided by their row's greatest. Logarithms see zeros as half the least positive value.
    The histogram is of intensity, from the row's least to its greatest.
    """
    limits = extremes(rows)
    least, least_positive, greatest, _ = limits.to(rows.dtype)[..., None].unbind(1)  # each (rows, 1)
    amplitude = rows / greatest
    floor = least_positive / greatest / 2
    sums = [_terms(amplitude, floor, kind, exponent).double().sum(2) for kind in (LOGS, WEIGHTED_LOG, POWERS)]
    counts = torch.zeros(len(rows), BINS if histogram else 0, dtype=torch.int32, device=rows.device)
    if histogram:
        low = (least / greatest) ** 2
        position = (amplitude**2 - low) * (BINS / (1 - low))
        bins = position.nan_to_num(0).clamp(0, BINS - 1).long()
        counts.scatter_add_(1, bins, (~rows.isnan()).int())
    return RowSums(limits, torch.cat(sums).T, counts)


def mirrored(length: int, window: int, device: torch.device) -> Tensor:
    """Indices that extend an axis for centred windows, as SciPy's ``reflect`` mode does (b a | a b c | c b)."""
    index = (torch.arange(length + window - 1, device=device) - window // 2) % (2 * length)
    return torch.minimum(index, 2 * length - 1 - index)


def window_means(
    frames: Tensor,
    gain: Tensor,
    floor: Tensor,
    kind: int,
    exponent: float,
    window: tuple[int, int],
    stride: tuple[int, int],
) -> Tensor:
    """(frames, depth, lines) amplitudes -> (channels, frames, rows, columns) means over centred windows.

    Amplitudes are multiplied by their frame's `gain`, and logarithms see at least its `floor`. Absent samples count as
    zero. No sum is ever subtracted from another, so a dim window keeps its precision beside a bright one.
    """
    means = _terms(frames * gain[:, None, None], floor[:, None, None], kind, exponent)
    for axis, size, step in zip((2, 3), window, stride, strict=True):
        padded = means.index_select(axis, mirrored(means.shape[axis], size, means.device))
        means = padded.unfold(axis, size, step).mean(-1)
    return means.to(mean_dtype(kind, frames.dtype))
