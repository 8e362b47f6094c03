"""Summaries of maps within each label of a mask, gathered as the maps stream past."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

_KEPT = 1 << 21  # values per map that quartiles are taken of


class RegionSummary:
    """`labels` is (frames or 1, rows, columns) on the maps' grid, or None for the whole scan as one region."""

    def __init__(self, labels: NDArray | None, names: dict[int, str], shape: tuple[int, ...]) -> None:
        self.labels, self.names = labels, names
        self._step = (math.prod(shape) // _KEPT) | 1
        self._sums: dict[tuple[int, str], NDArray] = {}
        self._kept: dict[tuple[int, str], list[NDArray]] = {}
        self._done = 0

    def add(self, maps: dict[str, NDArray]) -> None:
        count = len(next(iter(maps.values())))
        labels = (
            self.labels
            if self.labels is None or len(self.labels) == 1
            else self.labels[self._done : self._done + count]
        )
        self._done += count
        for label in self.names:
            for name, values in maps.items():
                if values.dtype != np.uint8:
                    inside = values[np.isfinite(values) if labels is None else np.isfinite(values) & (labels == label)]
                    wide = inside.astype(np.float64)
                    self._sums[label, name] = self._sums.get((label, name), 0) + np.array(
                        [len(wide), wide.sum(), np.square(wide).sum()]
                    )
                    self._kept.setdefault((label, name), []).append(wide[:: self._step].copy())

    def records(self) -> list[dict[str, Any]]:
        records = []
        for (label, name), (count, total, squares) in self._sums.items():
            record = {"region": self.names[label], "map": name, "pixels": int(count)}
            if count:
                quartiles = np.percentile(np.concatenate(self._kept[label, name]), [25, 50, 75])
                record |= {"mean": total / count, "deviation": max(squares / count - (total / count) ** 2, 0) ** 0.5}
                record |= dict(zip(("lower_quartile", "median", "upper_quartile"), quartiles, strict=True))
            records.append(record)
        return records
