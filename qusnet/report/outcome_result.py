"""Scores, comparisons and figures of a cross-validated outcome predictor."""

from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from qusnet.outcome.features import IMAGES, Slice
from qusnet.outcome.labels import Classes
from qusnet.outcome.validation import LEFT_OUT, Recipe, Slices
from qusnet.report.page import Page
from qusnet.report.plots import decibels, draw_bars, draw_image, draw_roc, literal, panels
from qusnet.stats import scores as metrics
from qusnet.texture import fractal_dimension, lacunarity_map

_SYMMETRIC = ("accuracy", "balanced_accuracy")
_OF_ONE_CLASS = ("sensitivity", "precision", "dice")


def sensitivity_names(classes: Classes) -> list[str]:
    return ["sensitivity"] if classes.has_positive else [f"sensitivity/{name}" for name in classes.names]


def all_scores(
    classes: Classes, labels: NDArray, logits: NDArray, rows: NDArray | slice = slice(None)
) -> dict[str, float]:
    """Without a positive class, each score that needs one is given for both, as ``<score>/<class>``."""
    labels, logits = labels[rows], logits[rows]
    decisions = metrics.decision_scores(labels, logits > 0)
    if not classes.has_positive:
        by_class = dict(zip(classes.names, (metrics.decision_scores(1 - labels, logits <= 0), decisions), strict=True))
        decisions = {score: decisions[score] for score in _SYMMETRIC}
        decisions |= {f"{score}/{name}": own[score] for score in _OF_ONE_CLASS for name, own in by_class.items()}
    papers_dice = 2 * decisions["accuracy"] / (1 + decisions["accuracy"])
    return {"auc": metrics.auc(labels, logits), **decisions, "papers_dice": papers_dice}


def score_table(
    page: Page, title: str, prefix: str, classes: Classes, slices: Slices, logits: NDArray, draws: int
) -> dict[str, float]:
    """Add the scores per tumour and per slice. Returns ``<prefix>/<score>`` and ``<prefix>/slice/<score>``."""
    flat: dict[str, float] = {}
    records = []
    for level, key, (labels, scores, patients) in (
        ("tumour", prefix, slices.by_tumour(logits)),
        ("slice", f"{prefix}/slice", (slices.labels, logits, slices.patients)),
    ):
        values = all_scores(classes, labels, scores)
        intervals = metrics.bootstrap(partial(all_scores, classes, labels, scores), patients, draws)
        for name, (low, high) in intervals.items():
            flat |= {f"{key}/{name}": values[name], f"{key}/{name}_low": low, f"{key}/{name}_high": high}
        records.append(
            {
                f"per {level} (n = {len(labels)})": {
                    name: f"{values[name]:.3f} ({low:.3f} to {high:.3f})" for name, (low, high) in intervals.items()
                }
            }
        )
    columns = records[0] | records[1]
    caption = (
        "With 95% intervals, bootstrapped by patient. What the fractal paper calls ROC area is balanced_accuracy, "
        "and its Dice is papers_dice."
    )
    page.add_table(
        title,
        [{"score": name, **{column: cells[name] for column, cells in columns.items()}} for name in values],
        caption,
    )
    return flat


@dataclass(frozen=True)
class Validation:
    """The `logits` that `cross_validate` gave for a recipe and its rivals."""

    recipe: Recipe
    classes: Classes
    slices: Slices
    repeats: int
    logits: dict[tuple[str, str], dict[str, NDArray]]

    def _repeats(self, key: tuple[str, str], scheme: str, score: str) -> NDArray:
        if score == "tumour_auc":
            return np.array([metrics.auc(*self.slices.by_tumour(logits)[:2]) for logits in self.logits[key][scheme]])
        return np.array(
            [all_scores(self.classes, self.slices.labels, logits)[score] for logits in self.logits[key][scheme]]
        )

    def report(self, page: Page) -> dict[str, float]:
        main = (self.recipe.family, self.recipe.law)
        scores = all_scores(self.classes, self.slices.labels, self.logits[main][LEFT_OUT][0])
        names = ["tumour_auc", *(name for name in scores if name not in ("balanced_accuracy", "papers_dice"))]
        records = []
        for key, schemes in self.logits.items():
            for scheme in schemes:
                means = {name: round(float(self._repeats(key, scheme, name).mean()), 3) for name in names}
                spread = round(float(self._repeats(key, scheme, "accuracy").std()), 3) if scheme != LEFT_OUT else None
                records.append(
                    {"features": key[0], "law": key[1], "validation": scheme, **means, "accuracy deviation": spread}
                )
        page.add_table(
            "Features, laws and validation schemes",
            records,
            f"Per slice, apart from tumour_auc. k-fold rows are means over {self.repeats} repeats.",
        )

        figure, (axis,) = panels(1, size=(4.6, 4.2))
        shown = {
            f"{family}, {law}": self.slices.by_tumour(own[LEFT_OUT][0])[:2]
            for (family, law), own in self.logits.items()
            if law == main[1] or family != "plain"
        }
        draw_roc(axis, f"per tumour, {LEFT_OUT}", shown)
        page.add_figure("ROC curves", figure, f"For finding {self.classes.names[1]}.")
        flat = {
            f"{scheme}/auc": float(self._repeats(main, scheme, "tumour_auc").mean())
            for scheme in self.logits[main]
            if scheme != LEFT_OUT
        }
        flat |= {
            f"test/{family}_{law}/auc": float(self._repeats((family, law), LEFT_OUT, "tumour_auc")[0])
            for family, law in self.logits
        }
        if len(self.logits) > 1:
            self._against_plain(page)
        if self.recipe.family != "plain" and len(self.recipe.settings.fractal_windows) > 1:
            self._against_window(page)
        return flat

    def _against_plain(self, page: Page) -> None:
        texture = [key for key in self.logits if key[0] != "plain" and ("plain", key[1]) in self.logits]
        schemes, records = list(next(iter(self.logits.values()))), []
        for key in texture:
            pair = (key, ("plain", key[1]))
            correct = (
                np.bincount(self.slices.patients, (self.logits[each][LEFT_OUT][0] > 0) == self.slices.labels)
                / np.bincount(self.slices.patients)
                for each in pair
            )
            first, second = correct
            record: dict[str, Any] = {
                "features": key[0],
                "law": key[1],
                "accuracy gain": round((first - second).mean(), 3),
            }
            record["p, accuracy paired by patient"] = _wilcoxon(first, second)
            for scheme, score in product(schemes[1:], sensitivity_names(self.classes)):
                record[f"p, {score} paired by {scheme} repeat"] = _wilcoxon(
                    *(self._repeats(each, scheme, score) for each in pair)
                )
            records.append(record)
        caption = (
            "Wilcoxon signed-rank tests. Pairing by repeat is the paper's; repeats share their patients, "
            "so it overstates the evidence."
        )
        page.add_table("Texture against plain parameters", records, caption)

        shown = list(product([*sensitivity_names(self.classes), "accuracy"], schemes))
        figure, axes = panels(len(shown), len(schemes), (4.4, 2.7), sharey=True)
        for axis, (score, scheme) in zip(axes, shown, strict=True):
            series = {"texture": texture, "plain": [("plain", law) for _, law in texture]}
            groups = [law if family == "fractal" else family for family, law in texture]
            draw_bars(
                axis,
                groups,
                {name: [self._repeats(key, scheme, score).mean() for key in keys] for name, keys in series.items()},
            )
            axis.set(title=scheme, ylabel=literal(score), ylim=(0, 1.02))
        axes[0].legend(fontsize=8, loc="lower left")
        page.add_figure("Sensitivity and accuracy per slice", figure)

    def _against_window(self, page: Page) -> None:
        windows = sorted(self.recipe.settings.fractal_windows)
        accuracy = [
            ((self.recipe.with_window(window).out_of_fold(self.slices, 10) > 0) == self.slices.labels).mean()
            for window in windows
        ]
        figure, (axis,) = panels(1, size=(4.6, 3.4))
        axis.plot(windows, accuracy, "o-")
        axis.set(xlabel="window of the fractal dimension (pixels)", ylabel="accuracy per slice", xticks=windows)
        page.add_figure(
            "Accuracy against the window",
            figure,
            "10-fold. Only for description: the scores above tune the window within each fold.",
        )


def _wilcoxon(first: NDArray, second: NDArray) -> float:
    return float(stats.wilcoxon(first, second).pvalue) if (first != second).sum() > 1 else 1.0


def draw_cases(page: Page, cases: dict[str, Slice]) -> None:
    """For one slice of each class: B-mode, Nakagami m, and its fractal dimension and lacunarity.

    Then every law's images.
    """
    figure, axes = panels(4 * len(cases), size=(3.3, 3.0))
    for row, (label, case) in enumerate(cases.items()):
        window = case.settings.fractal_windows[0]
        m = case.images(["nakagami_m"])["nakagami_m"].cpu().numpy()
        dimension = fractal_dimension(m, window)
        pictures = {
            f"{label}: B-mode (dB)": decibels(case.scan.envelope[0]),
            "Nakagami m": m,
            "fractal dimension": dimension,
            "lacunarity": lacunarity_map(dimension, window),
        }
        styles: tuple[dict[str, Any], ...] = (
            {"cmap": "gray", "vmin": -45, "vmax": 0},
            {"vmin": 0.2, "vmax": 1.4},
            {"cmap": "magma", "vmin": 2, "vmax": 2.7},
            {"cmap": "cividis", "vmin": 0, "vmax": 0.012},
        )
        for axis, (title, values), style in zip(axes[4 * row :], pictures.items(), styles, strict=False):
            draw_image(figure, axis, values, title, aspect="auto", **style)
            axis.contour(case.mask.cpu(), [0.5], colors="w", linewidths=0.8)
    page.add_figure("One case of each class", figure, private=True)

    images = {
        name: values.cpu().numpy()
        for law in case.settings.laws
        for name, values in case.images(IMAGES[law], case.crop).items()
    }
    if images:
        figure, axes = panels(2 * len(images), 6, (2.3, 1.9))
        for index, (name, values) in enumerate(images.items()):
            draw_image(figure, axes[2 * index], values, name, aspect="auto")
            draw_image(
                figure,
                axes[2 * index + 1],
                fractal_dimension(values, window),
                "its dimension",
                aspect="auto",
                cmap="magma",
                vmin=2,
                vmax=3,
            )
        page.add_figure(
            "Parametric images and their fractal dimension", figure, "Around the last case's tumour.", private=True
        )
