"""Scores and figures of a map network, beside sliding windows."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from qusnet.report.page import Page
from qusnet.report.plots import decibels, draw_image, panels

ALPHA, NETWORK, WINDOW, CLIPPED = "hk_log10_alpha", "network", "window", "window_clipped"
BORDER = 8
"""Pixels within this distance of a change in the true alpha count as near a border."""
_SHORT = {ALPHA: "log10_alpha", "nakagami_m": "m", "hk_k": "k", "hk_sigma": "sigma"}
_MAX_REGIONS = 32


@dataclass(frozen=True)
class MappedFrame:
    """(depth, lines) arrays: the envelope, the true maps, and each method's estimates."""

    envelope: NDArray
    truth: dict[str, NDArray]
    estimates: dict[str, dict[str, NDArray]]


def relative_error(estimate: NDArray, truth: NDArray) -> float:
    """RRMSE of each region of constant truth, averaged by area.

    Regions whose truth is within 0.1 of zero are left out.
    """
    known = np.isfinite(estimate) & (np.abs(truth) >= 0.1)
    levels, region, area = np.unique(truth[known], return_inverse=True, return_counts=True)
    if not 0 < len(levels) <= _MAX_REGIONS:
        return float("nan")
    return float(
        np.average(np.sqrt(np.bincount(region, (estimate - truth)[known] ** 2) / area) / np.abs(levels), weights=area)
    )


def near_borders(truth: NDArray) -> NDArray:
    filled = np.nan_to_num(truth)
    return ndimage.maximum_filter(ndimage.morphological_gradient(filled, 3) > 0.05, 2 * BORDER - 1)


class MapScores:
    """Errors gathered frame by frame; the first few frames are kept for the figures."""

    def __init__(self) -> None:
        self.examples: list[MappedFrame] = []
        self._means: dict[tuple[str, str], NDArray] = defaultdict(lambda: np.zeros(2))
        self._relative: dict[tuple[str, str], list[float]] = defaultdict(list)

    def _add(self, method: str, score: str, values: NDArray) -> None:
        self._means[method, score] += (np.nansum(values, dtype=float), np.isfinite(values).sum())

    def add(self, frame: MappedFrame) -> None:
        self.examples += [frame][: 12 - len(self.examples)]
        border = near_borders(next(iter(frame.truth.values())))
        for method, maps in frame.estimates.items():
            for name in (name for name in frame.truth if name in maps):
                short = _SHORT.get(name, name)
                squares = (maps[name] - frame.truth[name]) ** 2
                self._add(method, f"rmse_{short}", squares)
                self._add(method, f"rmse_{short}_borders", squares[border])
                self._relative[method, f"rrmse_{short}"].append(relative_error(maps[name], frame.truth[name]))
            if f"{ALPHA}_low" in maps:
                truth = frame.truth[ALPHA]
                self._add(
                    method,
                    "coverage",
                    ((maps[f"{ALPHA}_low"] <= truth) & (truth <= maps[f"{ALPHA}_high"]))[np.isfinite(truth)],
                )

    def scores(self) -> dict[str, dict[str, float]]:
        """By method, then by score."""
        table: dict[str, dict[str, float]] = defaultdict(dict)
        for (method, score), (total, count) in self._means.items():
            if count:
                table[method][score] = float(total / count) ** (0.5 if score.startswith("rmse") else 1)
        for (method, score), values in self._relative.items():
            if np.isfinite(values).mean() > 0.5:
                table[method] |= {score: float(np.nanmean(values)), f"{score}_deviation": float(np.nanstd(values))}
        return table


def _range_of(truth: NDArray) -> tuple[float, float]:
    """From zero, with room for estimates beyond the truth."""
    return 1.2 * min(np.nanmin(truth), 0), 1.2 * max(np.nanmax(truth), 0) + 0.1


def _panels(page: Page, frames: list[MappedFrame], name: str) -> None:
    sigma = "hk_sigma" in frames[0].truth and name != "hk_sigma"
    methods = [method for method in (WINDOW, NETWORK) if name in frames[0].estimates[method]]
    columns = 2 + sigma + len(methods)
    figure, axes = panels(len(frames) * columns, columns, (2.6, 3.1))
    for row, frame in enumerate(frames):
        own = iter(axes[row * columns :])
        draw_image(figure, next(own), decibels(frame.envelope), "B-mode (dB)", cmap="gray", vmin=-45, vmax=0)
        if sigma:
            draw_image(figure, next(own), frame.truth["hk_sigma"], "true sigma", cmap="magma")
        limits = {ALPHA: (-0.5, 1.5), "nakagami_m": (0.3, 1.1)}.get(name, _range_of(frame.truth[name]))
        shown = {"truth": frame.truth} | {method: frame.estimates[method] for method in methods}
        for title, values in shown.items():
            draw_image(figure, next(own), values[name], title, vmin=limits[0], vmax=limits[1])
    page.add_figure(f"Maps of {name}", figure, private=True)


def _histograms(page: Page, frame: MappedFrame) -> None:
    """Why windows fail at borders: there, the samples are a mixture of two laws."""
    level = frame.truth.get("hk_sigma", next(iter(frame.truth.values())))
    upper = level > np.nanmean(level)
    if not 0 < upper.mean() < 1:
        return
    border = near_borders(upper.astype(float))
    figure, axes = panels(3, sharex=True)
    edges = np.linspace(0, np.percentile(frame.envelope, 99), 40)
    for axis, (title, where) in zip(
        axes,
        {"one side": upper & ~border, "the other side": ~upper & ~border, "across the border": border}.items(),
        strict=True,
    ):
        axis.hist(frame.envelope[where], edges, color="0.55")
        axis.set(title=title, xlabel="envelope", yticks=[])
    page.add_figure("Histograms inside regions and across a border", figure, private=True)


def report_mapper(page: Page, splits: dict[str, MapScores]) -> dict[str, float]:
    """Add tables and figures.

    Returns ``<split>/<score>`` for the network and ``<split>/<method>/<score>`` for windows.
    """
    flat: dict[str, float] = {}
    records: list[dict[str, Any]] = []
    for split, gathered in splits.items():
        table = gathered.scores()
        flat |= {
            f"{split}/{key}" if method == NETWORK else f"{split}/{method}/{key}": value
            for method, own in table.items()
            for key, value in own.items()
        }
        records += [
            {"set": split, "score": key, **{method: own.get(key) for method, own in table.items()}}
            for key in table[NETWORK]
        ]
    caption = (
        "Windows span 32 x 16 samples and use XU and the maximum-likelihood m; "
        f"the clipped ones know the true range of alpha. Borders are {BORDER} pixels wide on each side."
    )
    page.add_table("Scores", records, caption)
    examples = next(iter(splits.values())).examples
    for name in (name for name in examples[0].truth if name in examples[0].estimates[NETWORK]):
        _panels(page, examples[::4], name)
    _histograms(page, examples[0])
    return flat
