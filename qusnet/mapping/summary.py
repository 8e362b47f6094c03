"""Summaries of maps within each label of a mask, gathered as the maps stream past."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qusnet.mapping.flags import Flag
from qusnet.mapping.pipeline import MapPipeline
from qusnet.quantities import FLAGS
from qusnet.scan.masks.mask import WHOLE_SCAN

_KEPT = 1 << 21  # values per map that quartiles are taken of


@dataclass
class _Tally:
    """Of one map within one label. The mean and deviation are exact; `kept` is an even sample for the quartiles."""

    count: int = 0
    total: float = 0.0
    squares: float = 0.0
    kept: list[NDArray] = field(default_factory=list)

    def add(self, values: NDArray, keep_every: int) -> None:
        wide = values.astype(np.float64)
        self.count += len(wide)
        self.total += wide.sum()
        self.squares += np.square(wide).sum()
        self.kept.append(wide[::keep_every].copy())

    def statistics(self) -> dict[str, float]:
        if not self.count:
            return {"pixels": 0}
        mean = self.total / self.count
        lower, median, upper = np.percentile(np.concatenate(self.kept), [25, 50, 75])
        return {
            "pixels": self.count,
            "mean": mean,
            "deviation": max(self.squares / self.count - mean**2, 0) ** 0.5,
            "lower_quartile": lower,
            "median": median,
            "upper_quartile": upper,
        }


class RegionSummary:
    """For the maps of a pipeline. `names` are those of its labels; without a mask the whole scan is one region."""

    def __init__(self, pipeline: MapPipeline, names: dict[int, str] | None) -> None:
        self._names = names or {1: WHOLE_SCAN}
        self._labels = pipeline.labels_on_maps
        if self._labels is not None and pipeline.average:
            self._labels = self._labels.max(0, keepdims=True)
        self._keep_every = (math.prod(pipeline.shape) // _KEPT) | 1  # odd, so that it does not follow even columns
        self._tallies: dict[tuple[int, str], _Tally] = defaultdict(_Tally)
        self._pixels: Counter[int] = Counter()
        self._flagged: Counter[tuple[int, Flag]] = Counter()
        self._frames_done = 0

    def add(self, maps: dict[str, NDArray]) -> None:
        """The next (frames, rows, columns) maps."""
        labels, first = self._labels, self._frames_done
        self._frames_done += len(next(iter(maps.values())))
        if labels is not None and len(labels) > 1:
            labels = labels[first : self._frames_done]
        for label in self._names:
            flags = maps[FLAGS] if labels is None else maps[FLAGS][np.broadcast_to(labels == label, maps[FLAGS].shape)]
            self._count_flags(label, flags)
            for name, values in maps.items():
                if name != FLAGS:
                    inside = np.isfinite(values) if labels is None else np.isfinite(values) & (labels == label)
                    self._tallies[label, name].add(values[inside], self._keep_every)

    def _count_flags(self, label: int, flags: NDArray) -> None:
        self._pixels[label] += flags.size
        counts = np.bincount(flags.ravel())
        for bits in np.flatnonzero(counts):
            reasons = Flag(int(bits))
            if reasons & (Flag.OUTSIDE | Flag.NOISE | Flag.DEAD_LINE):  # which leave a window too few samples anyway
                reasons &= ~Flag.TOO_FEW
            for flag in reasons:
                self._flagged[label, flag] += int(counts[bits])

    def flagged(self) -> dict[str, dict[Flag, float]]:
        """For each region, the share of its pixels that has each flag."""
        return {
            name: {flag: self._flagged[label, flag] / max(self._pixels[label], 1) for flag in Flag}
            for label, name in self._names.items()
        }

    def records(self) -> list[dict[str, Any]]:
        return [
            {"region": self._names[label], "map": name, **tally.statistics()}
            for (label, name), tally in self._tallies.items()
        ]
