"""The Kolmogorov-Smirnov distance of fitted laws."""

import torch
from torch import Tensor

from qusnet.stats.laws import Law
from qusnet.stats.sums import Estimates


def ks_distance(law: Law, fitted: Estimates, ordered: Tensor, count: Tensor) -> Tensor:
    """The exact distance for each row of (regions, n) sorted samples, whose first `count` are present.

    The cdf is evaluated sparsely at first. Since it rises, that bounds the distance within each gap, and only the gaps
    that could hold the maximum are looked into.
    """
    last, device = count.long() - 1, ordered.device
    row = torch.arange(len(ordered), device=device)
    start, distance = torch.zeros_like(row), torch.zeros_like(count)
    gap = 8 ** max((ordered.shape[1].bit_length() - 7) // 3, 0)  # the first look is at 64 to 512 samples
    steps = torch.arange(-(-ordered.shape[1] // gap) + 1, device=device)
    while len(row) and gap:
        rank = torch.minimum(start[:, None] + gap * steps, last[row, None])
        total = count[row, None]
        cdf = law.unchecked_cdf(ordered[row[:, None], rank], [fitted[name][row, None] for name in law.parameters])
        excess = cdf - rank / total
        distance.scatter_reduce_(0, row, torch.maximum(excess, 1 / total - excess).amax(1), "amax")
        bound = torch.maximum(-excess[:, :-1], excess[:, 1:] - 1 / total) + rank.diff() / total
        which, part = ((bound > distance[row, None]) & (rank.diff() > 1)).nonzero(as_tuple=True)
        row, start, gap, steps = row[which], rank[which, part], gap // 8, steps[:9]
    return distance
