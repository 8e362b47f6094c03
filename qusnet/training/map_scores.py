"""Scoring estimated maps against true ones. All maps are (depth, lines), and NaN where they are unknown."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from qusnet.quantities import ALPHA, HIGH, LOW, quantity_of
from qusnet.report.map_network_run import NETWORK, MappedFrame, MapResults, Sides

BORDER_WIDTH = 8
"""Pixels on each side of a change in the truth that count as its border."""
_LEAST_STEP = 0.05  # a change over three pixels that is no larger makes no border
_LEAST_TRUTH = 0.1  # dividing by a truth nearer to zero makes the relative error unstable
_MOST_REGIONS = 32  # a truth with more levels is taken to vary smoothly, and so to have no regions
_LEAST_SHARE_OF_FRAMES = 0.5  # that must be exceeded by those with a relative error, for their mean to be given
_EXAMPLE_FRAMES = (0, 4, 8)  # those that are drawn; frames that are neighbours may share a simulated probe


def relative_error(estimate: NDArray, truth: NDArray) -> float:
    """RRMSE = sqrt(mean((estimate - truth)²)) / |truth| in each region of constant truth, averaged by area.

    Regions whose truth is near zero are left out. NaN if none remains, or if the truth is not made of regions.
    """
    known = np.isfinite(estimate) & (np.abs(truth) >= _LEAST_TRUTH)
    levels, region_of_pixel, areas = np.unique(truth[known], return_inverse=True, return_counts=True)
    if not 0 < len(levels) <= _MOST_REGIONS:
        return float("nan")
    squares = (estimate - truth)[known] ** 2  # (pixels,)
    rmse = np.sqrt(np.bincount(region_of_pixel, weights=squares) / areas)  # (regions,)
    return float(np.average(rmse / np.abs(levels), weights=areas))


def near_borders(truth: NDArray) -> NDArray:
    """True within `BORDER_WIDTH` of a step in the truth, where unknown counts as zero."""
    beside_step = ndimage.morphological_gradient(np.nan_to_num(truth), size=3) > _LEAST_STEP  # one pixel each side
    return ndimage.maximum_filter(beside_step, size=2 * BORDER_WIDTH - 1)


@dataclass
class _PixelMean:
    """Of the known values of all frames together; `rooted` makes a mean of squares an RMSE."""

    rooted: bool
    total: float = 0.0
    count: int = 0

    def add(self, values: NDArray) -> None:
        self.total += float(np.nansum(values, dtype=float))
        self.count += int(np.isfinite(values).sum())

    @property
    def value(self) -> float:
        mean = self.total / self.count
        return mean**0.5 if self.rooted else mean


class _MethodScores:
    """One method's errors, gathered frame by frame."""

    def __init__(self) -> None:
        self._means: dict[str, _PixelMean] = {}
        self._relative_errors: dict[str, list[float]] = defaultdict(list)

    def _mean(self, score: str, *, rooted: bool) -> _PixelMean:
        return self._means.setdefault(score, _PixelMean(rooted))

    def add(self, estimates: dict[str, NDArray], truths: dict[str, NDArray], border: NDArray) -> None:
        for name, truth in truths.items():
            if name not in estimates:
                continue
            short = quantity_of(name).short or name
            squares = (estimates[name] - truth) ** 2
            self._mean(f"rmse_{short}", rooted=True).add(squares)
            self._mean(f"rmse_{short}_borders", rooted=True).add(squares[border])
            self._relative_errors[f"rrmse_{short}"].append(relative_error(estimates[name], truth))
        if ALPHA + LOW in estimates:
            truth = truths[ALPHA]
            covered = (estimates[ALPHA + LOW] <= truth) & (truth <= estimates[ALPHA + HIGH])
            self._mean("coverage", rooted=False).add(covered[np.isfinite(truth)])

    def scores(self) -> dict[str, float]:
        """Those that are defined."""
        scores = {score: mean.value for score, mean in self._means.items() if mean.count}
        for score, by_frame in self._relative_errors.items():
            if np.isfinite(by_frame).mean() > _LEAST_SHARE_OF_FRAMES:
                scores[score] = float(np.nanmean(by_frame))
                scores[f"{score}_deviation"] = float(np.nanstd(by_frame))
        return scores


@dataclass(frozen=True)
class ScoredFrames:
    """A test set's `scores` by method and then by name, and a few of its frames."""

    scores: dict[str, dict[str, float]]
    examples: list[MappedFrame]


def score_frames(frames: Iterable[MappedFrame]) -> ScoredFrames:
    """Frames are scored as they arrive, so only the examples stay in memory. Borders are the first true map's."""
    methods: dict[str, _MethodScores] = defaultdict(_MethodScores)
    examples = []
    for number, frame in enumerate(frames):
        if number in _EXAMPLE_FRAMES:
            examples.append(frame)
        border = near_borders(_first_truth(frame))
        for method, estimates in frame.estimates.items():
            methods[method].add(estimates, frame.truth, border)
    scores = {}
    for method, gathered in methods.items():
        own = gathered.scores()
        if own or method == NETWORK:
            scores[method] = own
    return ScoredFrames(scores, examples)


def _first_truth(frame: MappedFrame) -> NDArray:
    return next(iter(frame.truth.values()))


def _sides_of(frame: MappedFrame) -> Sides | None:
    """Above and below the mean of the true sigma, or else of the first true map. None if that is uniform."""
    level = frame.truth.get("hk_sigma", _first_truth(frame))
    upper = level > np.nanmean(level)
    if upper.all() or not upper.any():
        return None
    border = near_borders(upper.astype(float))
    return Sides(frame.envelope, upper=upper & ~border, lower=~upper & ~border, border=border)


def map_results(splits: Mapping[str, ScoredFrames], window: tuple[int, int]) -> MapResults:
    """The scores of every test set, with the first one's examples."""
    examples = next(iter(splits.values())).examples
    return MapResults(
        scores={split: scored.scores for split, scored in splits.items()},
        examples=examples,
        sides=_sides_of(examples[0]),
        window=window,
        border_width=BORDER_WIDTH,
    )


def map_metrics(results: MapResults) -> dict[str, float]:
    """``<split>/<score>`` for the network, and ``<split>/<method>/<score>`` for windows."""
    metrics: dict[str, float] = {}
    for split, methods in results.scores.items():
        for method, scores in methods.items():
            prefix = split if method == NETWORK else f"{split}/{method}"
            metrics |= {f"{prefix}/{name}": value for name, value in scores.items()}
    return metrics
