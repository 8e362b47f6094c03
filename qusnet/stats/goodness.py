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
    last = count.long() - 1

    def look(row: Tensor, rank: Tensor) -> tuple[Tensor, Tensor]:
        cdf = law.cdf(ordered[row, rank].double(), **{name: fitted[name][row] for name in law.parameters})
        return cdf, torch.maximum((rank + 1) / count[row] - cdf, cdf - rank / count[row])

    row = torch.arange(len(ordered), device=ordered.device)
    start, gap = torch.zeros_like(row), 8 ** max(((ordered.shape[1] - 1).bit_length() + 2) // 3, 1)
    distance = torch.zeros_like(count)
    while gap > 1:
        gap //= 8
        rank = torch.minimum(start[:, None] + gap * torch.arange(9, device=row.device), last[row, None])
        cdf, found = look(row[:, None], rank)
        distance.scatter_reduce_(0, row, found.amax(1), "amax")
        bound = torch.maximum(
            rank[:, 1:] / count[row, None] - cdf[:, :-1], cdf[:, 1:] - (rank[:, :-1] + 1) / count[row, None]
        )
        which, part = ((bound > distance[row, None]) & (rank.diff() > 1)).nonzero(as_tuple=True)
        row, start = row[which], rank[which, part]
    return distance
