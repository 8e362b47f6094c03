"""Means over windows of blocks, for the classical estimators."""

from dataclasses import dataclass

import torch
from torch import Tensor

from qusnet.spectral.blocks import TINY, kept


@kept
def _covering(
    size: int, length: float, part: tuple[float, float], within: tuple[int, int], device: torch.device
) -> Tensor:
    """(size, size) share of each block in a `part` of the window around each. Windows stop `within` two blocks."""
    place = torch.arange(size, device=device)
    first, last = within[0] - 0.5, within[1] + 0.5
    start = (place[:, None] - length / 2).clamp(first, max(last - length, first))
    low, high = (start + share * length for share in part)
    return ((place + 0.5).minimum(high) - (place - 0.5).maximum(low)).clamp(min=0)


@dataclass(frozen=True)
class Window:
    """Of so many `rows` and `columns` of blocks, around each block. At a frame's borders it stops, and stays whole.

    Attributes:
        last_row: The last with a spectrum. The first is row 1.
        part: The shares of its depth at which it begins and ends.
    """

    rows: float
    columns: float
    last_row: int
    part: tuple[float, float] = (0, 1)

    @property
    def blocks(self) -> float:
        return self.rows * self.columns * (self.part[1] - self.part[0])

    def across(self, values: Tensor) -> Tensor:
        """Sums of (frames, rows, bins, columns) values over the window's columns alone."""
        columns = values.shape[3]
        return values @ _covering(columns, self.columns, (0, 1), (0, columns - 1), values.device).T

    def down(self, values: Tensor) -> Tensor:
        """And over its rows alone."""
        weights = _covering(values.shape[1], self.rows, self.part, (1, self.last_row), values.device)
        return (weights @ values.flatten(2)).view_as(values)

    def means(self, weights: Tensor, *values: Tensor) -> list[Tensor]:
        """The sum of the weights, and then each of the values' weighted means."""
        total = self.down(self.across(weights))
        return [total, *(self.down(self.across(each * weights)) / (total + TINY) for each in values)]
