"""The tables and figures of a run that trained a classifier of patches."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qusnet.report.page import Page
from qusnet.report.plots import decibels, draw_roc, panels
from qusnet.stats.scores import Roc

_CLASSES = ("sparse", "developed")  # labels 0 and 1
_DYNAMIC_RANGE = 40  # dB
_HISTOGRAM_BINS = 30
_HISTOGRAM_PERCENTILES = (0.5, 99)  # so that a few outliers do not squeeze the rest into one bin
_CORRELATION_LIMIT = 1.6  # beyond 1, which keeps the colours pale enough for black text


@dataclass(frozen=True)
class OutputScores:
    """Of one output on one split, named as in `metrics.json`. The AUC's bounds are of a 95% bootstrap interval."""

    auc: float
    auc_low: float
    auc_high: float
    youden: float
    accuracy: float
    calibration_error: float


@dataclass(frozen=True)
class ScoredSplit:
    """`scores` and `curves` are by output, the model's answer first."""

    patches: int
    scores: dict[str, OutputScores]
    curves: dict[str, Roc]


@dataclass(frozen=True)
class ExamplePatch:
    """A (depth, lines) envelope, its true label, and the predicted probability of label 1."""

    envelope: NDArray
    label: int
    probability: float


@dataclass(frozen=True)
class FeatureSummary:
    """How the patch statistics of a split tell its classes apart.

    Attributes:
        labels: (patches,)
        values: (patches,) for each statistic.
        aucs: Of each statistic alone, in whichever direction is better.
        correlation: (statistics, statistics)
    """

    split: str
    labels: NDArray
    values: dict[str, NDArray]
    aucs: dict[str, float]
    correlation: NDArray


@dataclass(frozen=True)
class Embedding:
    """(patches, 2) t-SNE `points` of a stage's hidden features, and their (patches,) `labels`."""

    points: NDArray
    labels: NDArray


@dataclass(frozen=True)
class ClassifierResults:
    """The scores of every split, and a closer look at one. `embeddings` are by stage, and there may be none."""

    splits: dict[str, ScoredSplit]
    examples: list[ExamplePatch]
    features: FeatureSummary
    embeddings: dict[str, Embedding]


def _add_score_table(page: Page, splits: dict[str, ScoredSplit]) -> None:
    rows = []
    for split, scored in splits.items():
        for output, scores in scored.scores.items():
            rounded = {name: round(value, 3) for name, value in asdict(scores).items()}
            rows.append({"set": split, "output": output, "patches": scored.patches, **rounded})
    caption = "auc_low and auc_high bound a 95% bootstrap interval. The positive class is fully developed speckle."
    page.add_table("Scores", rows, caption)


def _draw_curves(page: Page, splits: dict[str, ScoredSplit]) -> None:
    figure, axes = panels(len(splits), size=(3.6, 3.6))
    for axis, (split, scored) in zip(axes, splits.items(), strict=True):
        draw_roc(axis, split, scored.curves)
    page.add_figure("ROC curves", figure)


def _draw_examples(page: Page, examples: list[ExamplePatch]) -> None:
    figure, axes = panels(len(examples), columns=len(examples), size=(1.75, 1.9))
    for axis, patch in zip(axes, examples, strict=True):
        axis.imshow(decibels(patch.envelope), cmap="gray", vmin=-_DYNAMIC_RANGE, vmax=0, aspect="auto")
        axis.set_title(f"{_CLASSES[patch.label]}: {patch.probability:.2f}", fontsize=9)
        axis.set_axis_off()
    page.add_figure("Patches", figure, "True class, and the predicted probability of developed speckle.", private=True)


def _draw_correlation(axis: Any, names: list[str], correlation: NDArray) -> None:
    axis.imshow(correlation, cmap="RdBu_r", vmin=-_CORRELATION_LIMIT, vmax=_CORRELATION_LIMIT)
    for (row, column), value in np.ndenumerate(correlation):
        axis.text(column, row, f"{value:.2f}", ha="center", va="center", fontsize=8)
    ticks = range(len(names))
    axis.set(title="correlation", xticks=ticks, yticks=ticks, xticklabels=names, yticklabels=names)


def _draw_features(page: Page, features: FeatureSummary) -> None:
    count = len(features.values) + 1
    figure, (*histograms, matrix) = panels(count, columns=count, size=(2.9, 2.7))
    for axis, (name, values) in zip(histograms, features.values.items(), strict=True):
        low, high = (np.percentile(values, percentile) for percentile in _HISTOGRAM_PERCENTILES)
        edges = np.linspace(low, high, _HISTOGRAM_BINS + 1)
        for label, kind in enumerate(_CLASSES):
            axis.hist(values[features.labels == label], edges, alpha=0.55, label=kind)
        axis.set(title=f"{name} (AUC {features.aucs[name]:.3f})", yticks=[])
    histograms[0].legend(frameon=False, fontsize=8)
    _draw_correlation(matrix, list(features.values), features.correlation)
    page.add_figure("Patch statistics", figure, f"By class, on the {features.split} set.")


def _draw_embeddings(page: Page, embeddings: dict[str, Embedding]) -> None:
    figure, axes = panels(len(embeddings))
    for axis, (stage, embedding) in zip(axes, embeddings.items(), strict=True):
        for label, kind in enumerate(_CLASSES):
            x, y = embedding.points[embedding.labels == label].T
            axis.plot(x, y, ".", ms=4, label=kind)
        axis.set(title=stage, xticks=[], yticks=[])
    axes[0].legend(frameon=False, fontsize=8)
    page.add_figure("t-SNE of hidden features", figure)


def draw_classifier_run(page: Page, results: ClassifierResults) -> None:
    _add_score_table(page, results.splits)
    _draw_curves(page, results.splits)
    _draw_examples(page, results.examples)
    _draw_features(page, results.features)
    if results.embeddings:
        _draw_embeddings(page, results.embeddings)
