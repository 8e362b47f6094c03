"""The tables and figures of a run that trained a map network, beside sliding windows."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from qusnet.errors import sizes_text
from qusnet.quantities import quantity_of
from qusnet.report.page import Page
from qusnet.report.plots import decibels, draw_image, panels

NETWORK = "network"
WINDOW = "window"
CLIPPED = "window_clipped"
"""The methods that are scored. The last is `WINDOW`, told the true range of alpha."""

_SIGMA = "hk_sigma"
_DYNAMIC_RANGE = 45  # dB
_HEADROOM = 1.2  # of a colour range over the truth's, for estimates beyond it
_LEAST_RANGE = 0.1  # so that a truth of zero has a range too
_HISTOGRAM_EDGES = 40


@dataclass(frozen=True)
class MappedFrame:
    """(depth, lines) arrays: the envelope, the true maps by name, and the estimates by method and then by name."""

    envelope: NDArray
    truth: dict[str, NDArray]
    estimates: dict[str, dict[str, NDArray]]


@dataclass(frozen=True)
class Sides:
    """A frame's envelope, and three (depth, lines) masks that divide it: either side of a border, and near it."""

    envelope: NDArray
    upper: NDArray
    lower: NDArray
    border: NDArray


@dataclass(frozen=True)
class MapResults:
    """What a map network's report shows.

    Attributes:
        scores: By test set, then by method, then by score.
        examples: Frames of the first test set.
        sides: Of the first example, unless it is uniform.
        window: The sliding windows' size in samples.
        border_width: Pixels on each side of a change in the truth that count as its border.
    """

    scores: dict[str, dict[str, dict[str, float]]]
    examples: list[MappedFrame]
    sides: Sides | None
    window: tuple[int, int]
    border_width: int


def _add_score_table(page: Page, results: MapResults) -> None:
    rows = []
    for split, methods in results.scores.items():
        for score in methods[NETWORK]:
            by_method = {method: scores.get(score) for method, scores in methods.items()}
            rows.append({"set": split, "score": score, **by_method})
    caption = (
        f"Windows span {sizes_text(results.window)} samples and use XU and the maximum-likelihood m; "
        f"the clipped ones know the true range of alpha. Borders are {results.border_width} pixels wide on each side."
    )
    page.add_table("Scores", rows, caption)


def _colour_limits(name: str, truth: NDArray) -> tuple[float, float]:
    """The quantity's own, or else a range that holds zero and the truth."""
    if limits := quantity_of(name).limits:
        return limits
    low = min(np.nanmin(truth), 0)
    high = max(np.nanmax(truth), 0)
    return _HEADROOM * low, _HEADROOM * high + _LEAST_RANGE


def _draw_maps(page: Page, frames: list[MappedFrame], name: str) -> None:
    """A row for each frame: what the methods saw, the truth of one quantity, and their estimates."""
    shows_sigma = _SIGMA in frames[0].truth and name != _SIGMA
    methods = [method for method in (WINDOW, NETWORK) if name in frames[0].estimates[method]]
    columns = len(methods) + (3 if shows_sigma else 2)
    figure, axes = panels(len(frames) * columns, columns, size=(2.6, 3.1))
    unused = iter(axes)
    for frame in frames:
        b_mode = decibels(frame.envelope)
        draw_image(figure, next(unused), b_mode, "B-mode (dB)", cmap="gray", vmin=-_DYNAMIC_RANGE, vmax=0)
        if shows_sigma:
            draw_image(figure, next(unused), frame.truth[_SIGMA], "true sigma", cmap="magma")
        low, high = _colour_limits(name, frame.truth[name])
        draw_image(figure, next(unused), frame.truth[name], "truth", vmin=low, vmax=high)
        for method in methods:
            draw_image(figure, next(unused), frame.estimates[method][name], method, vmin=low, vmax=high)
    page.add_figure(f"Maps of {name}", figure, private=True)


def _draw_histograms(page: Page, sides: Sides) -> None:
    """Why windows fail at borders: there, the samples are a mixture of two laws."""
    parts = {"one side": sides.upper, "the other side": sides.lower, "across the border": sides.border}
    figure, axes = panels(len(parts), sharex=True)
    edges = np.linspace(0, np.percentile(sides.envelope, 99), _HISTOGRAM_EDGES)
    for axis, (title, where) in zip(axes, parts.items(), strict=True):
        axis.hist(sides.envelope[where], edges, color="0.55")
        axis.set(title=title, xlabel="envelope", yticks=[])
    page.add_figure("Histograms inside regions and across a border", figure, private=True)


def draw_map_network_run(page: Page, results: MapResults) -> None:
    _add_score_table(page, results)
    first = results.examples[0]
    for name in first.truth:
        if name in first.estimates[NETWORK]:
            _draw_maps(page, results.examples, name)
    if results.sides is not None:
        _draw_histograms(page, results.sides)
