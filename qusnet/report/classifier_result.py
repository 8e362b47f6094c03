"""Scores and figures of a patch classifier."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from qusnet.nets.fused import FEATURES
from qusnet.report.page import Page
from qusnet.report.plots import decibels, draw_roc, panels
from qusnet.stats import scores as metrics

_CLASSES = ("sparse", "developed")
_EMBEDDED = 400


@dataclass(frozen=True)
class Classified:
    """One split's patches.

    `logits` holds each output by name, the model's answer first; `groups` are resampled whole.
    """

    labels: NDArray
    logits: dict[str, NDArray]
    groups: NDArray
    features: NDArray
    examples: NDArray
    embeddings: dict[str, NDArray]

    def scores(self, name: str) -> dict[str, float]:
        labels, logits = self.labels, self.logits[name]
        low, high = metrics.bootstrap(lambda rows: {"auc": metrics.auc(labels[rows], logits[rows])}, self.groups)["auc"]
        return {
            "auc": metrics.auc(labels, logits),
            "auc_low": low,
            "auc_high": high,
            "youden": metrics.youden(labels, logits),
            "accuracy": float(((logits > 0) == labels).mean()),
            "calibration_error": metrics.calibration_error(labels, expit(logits)),
        }


def _features(page: Page, split: str, patches: Classified) -> None:
    figure, axes = panels(len(FEATURES) + 1, 5, (2.9, 2.7))
    for axis, name, values in zip(axes, FEATURES, patches.features.T, strict=False):
        edges = np.linspace(np.percentile(values, 0.5), np.percentile(values, 99), 31)
        for label, kind in enumerate(_CLASSES):
            axis.hist(values[patches.labels == label], edges, alpha=0.55, label=kind)
        axis.set(title=f"{name} (AUC {max(auc := metrics.auc(patches.labels, values), 1 - auc):.3f})", yticks=[])
    axes[0].legend(frameon=False, fontsize=8)
    correlation = np.corrcoef(patches.features.T)
    axes[-1].imshow(correlation, cmap="RdBu_r", vmin=-1.6, vmax=1.6)
    for (row, column), value in np.ndenumerate(correlation):
        axes[-1].text(column, row, f"{value:.2f}", ha="center", va="center", fontsize=8)
    axes[-1].set(title="correlation", xticks=range(4), yticks=range(4), xticklabels=FEATURES, yticklabels=FEATURES)
    page.add_figure("Patch statistics", figure, f"By class, on the {split} set.")


def _embeddings(page: Page, patches: Classified) -> None:
    from sklearn.manifold import TSNE

    figure, axes = panels(len(patches.embeddings))
    labels = patches.labels[:_EMBEDDED]
    for axis, (name, hidden) in zip(axes, patches.embeddings.items(), strict=True):
        points = TSNE(perplexity=min(30, len(labels) / 4), max_iter=400, init="random", random_state=0).fit_transform(
            hidden[:_EMBEDDED]
        )
        for label, kind in enumerate(_CLASSES):
            axis.plot(*points[labels == label].T, ".", ms=4, label=kind)
        axis.set(title=name, xticks=[], yticks=[])
    axes[0].legend(frameon=False, fontsize=8)
    page.add_figure("t-SNE of hidden features", figure)


def _examples(page: Page, patches: Classified) -> None:
    figure, axes = panels(len(patches.examples), 8, (1.75, 1.9))
    for axis, envelope, label, logit in zip(
        axes, patches.examples, patches.labels, next(iter(patches.logits.values())), strict=False
    ):
        axis.imshow(decibels(envelope), cmap="gray", vmin=-40, vmax=0, aspect="auto")
        axis.set_title(f"{_CLASSES[int(label)]}: {expit(logit):.2f}", fontsize=9)
        axis.set_axis_off()
    page.add_figure("Patches", figure, "True class, and the predicted probability of developed speckle.", private=True)


def report_classifier(page: Page, splits: dict[str, Classified]) -> dict[str, float]:
    """Add tables and figures.

    Returns ``<split>/<score>`` for the answer and ``<split>/<output>/<score>`` for the others.
    """
    flat: dict[str, float] = {}
    records: list[dict[str, Any]] = []
    for split, patches in splits.items():
        for index, name in enumerate(patches.logits):
            scores = patches.scores(name)
            flat |= {f"{split}/{name}/{key}" if index else f"{split}/{key}": value for key, value in scores.items()}
            records.append(
                {
                    "set": split,
                    "output": name,
                    "patches": len(patches.labels),
                    **{key: round(value, 3) for key, value in scores.items()},
                }
            )
    page.add_table(
        "Scores",
        records,
        "auc_low and auc_high bound a 95% bootstrap interval. The positive class is fully developed speckle.",
    )
    figure, axes = panels(len(splits), size=(3.6, 3.6))
    for axis, (split, patches) in zip(axes, splits.items(), strict=True):
        draw_roc(axis, split, {name: (patches.labels, logits) for name, logits in patches.logits.items()})
    page.add_figure("ROC curves", figure)

    split = next((split for split in splits if split != "val"), "val")
    _examples(page, splits[split])
    _features(page, split, splits[split])
    if splits[split].embeddings and len(splits[split].labels) >= 16:
        _embeddings(page, splits[split])
    return flat
