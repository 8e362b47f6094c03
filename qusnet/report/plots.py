"""Small helpers that give every figure the same look. No figure touches pyplot's global state."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from qusnet.stats.scores import auc, roc

DPI = 125


def panels(
    count: int, columns: int = 4, size: tuple[float, float] = (3.6, 3.0), **options: Any
) -> tuple[Figure, list[Any]]:
    """A figure and `count` axes, in rows of at most `columns`."""
    columns = min(columns, count)
    rows = -(-count // columns)
    figure = Figure((size[0] * columns, size[1] * rows), DPI, layout="constrained")
    axes = figure.subplots(rows, columns, squeeze=False, **options).ravel().tolist()
    for unused in axes[count:]:
        unused.remove()
    for axis in axes:
        axis.spines[["top", "right"]].set_visible(False)
    return figure, axes[:count]


def literal(text: object) -> str:
    """A user's text, safe from being read as mathematics or hidden from a legend."""
    return str(text).replace("$", r"\$").lstrip("_")


def draw_roc(axis: Any, title: str, curves: dict[str, tuple[NDArray, NDArray]]) -> None:
    """ROC curves from (labels, scores) by name."""
    for name, (labels, scores) in curves.items():
        axis.plot(*roc(labels, scores), label=f"{name} ({auc(labels, scores):.3f})")
    axis.plot([0, 1], [0, 1], ":", color="0.6")
    axis.set(title=literal(title), xlabel="1 - specificity", ylabel="sensitivity")
    axis.legend(fontsize=8, loc="lower right", title="AUC", title_fontsize=8)


def draw_bars(axis: Any, groups: list[str], series: dict[str, Any]) -> None:
    """Bars side by side: one cluster per group, one colour per series."""
    width = 0.8 / len(series)
    for index, (name, values) in enumerate(series.items()):
        axis.bar(np.arange(len(groups)) + (index + 0.5) * width - 0.4, values, width, label=literal(name))
    axis.set_xticks(range(len(groups)), [literal(group) for group in groups])


def draw_image(figure: Figure, axis: Any, values: NDArray, title: str, **options: Any) -> None:
    figure.colorbar(axis.imshow(values, **options), ax=axis, shrink=0.8)
    axis.set_title(literal(title), fontsize=9)
    axis.set_axis_off()


def decibels(envelope: NDArray) -> NDArray:
    """Relative to nearly the brightest sample."""
    return 20 * np.log10(np.maximum(envelope / (np.percentile(envelope[::2, ::2], 99.9) or 1), 1e-6))
