"""The page of an outcome experiment."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import Any

from matplotlib.figure import Figure
from numpy.typing import NDArray

from qusnet.outcome.comparison import SWEEP_FOLDS, AgainstPlain
from qusnet.outcome.examples import Case, ParametricImage
from qusnet.outcome.experiment import Findings
from qusnet.outcome.labels import Classes
from qusnet.outcome.model import OutcomeModel
from qusnet.outcome.recipe import FeatureSet
from qusnet.outcome.scoring import Scorecard, sensitivity_names
from qusnet.outcome.validation import LEFT_OUT
from qusnet.quantities import Quantity, quantity_of
from qusnet.report.page import Page
from qusnet.report.plots import decibels, draw_bars, draw_image, draw_roc, literal, panels

_DECIMALS = 3
_DERIVED_SCORES = ("balanced_accuracy", "papers_dice")  # they follow from others, so the wide table does without
_B_MODE = Quantity("B-mode", own_unit="dB", limits=(-45, 0))
_DIMENSION = Quantity("fractal dimension", limits=(2, 2.7))
_ANY_DIMENSION = Quantity("its dimension", limits=(2, 3))  # from a plane to white noise
_LACUNARITY = Quantity("lacunarity", limits=(0, 0.012))


def outcome_page(title: str, findings: Findings, is_simulated: bool) -> Page:
    page = Page(title, [_about(findings.classes)])
    if is_simulated:
        page.notes.append("This cohort is simulated, so its scores say nothing about real patients.")
    recipe = findings.recipe
    _add_scores(page, f"Scores: {recipe.family} features, {recipe.head} head, {LEFT_OUT}", findings.scores)
    if findings.holdout is not None:
        _add_scores(page, "Scores: independent test table", findings.holdout)
    _add_schemes(page, findings)
    _add_curves(page, findings)
    if findings.against_plain:
        _add_tests(page, findings.against_plain)
        _add_bars(page, findings)
    if findings.accuracy_by_window:
        _add_windows(page, findings.accuracy_by_window)
    _add_final_head(page, findings.model)
    _add_cases(page, findings.examples.cases)
    if findings.examples.images:
        _add_images(page, findings.examples.images)
    return page


def _about(classes: Classes) -> str:
    first, second = classes.names
    if classes.has_positive:
        return f"The positive class is {second!r}, against {first!r}."
    return f"No positive class was given (data.positive), so scores are given for {first!r} and {second!r} by name."


def _add_scores(page: Page, title: str, card: Scorecard) -> None:
    rows = []
    for name in card.per_tumour.estimates:
        row = {"score": name}
        for level, scores in (("tumour", card.per_tumour), ("slice", card.per_slice)):
            value, low, high = scores.estimates[name]
            row[f"per {level} (n = {scores.count})"] = f"{value:.3f} ({low:.3f} to {high:.3f})"
        rows.append(row)
    caption = (
        "With 95% intervals, bootstrapped by patient. What the fractal paper calls ROC area is balanced_accuracy, "
        "and its Dice is papers_dice."
    )
    page.add_table(title, rows, caption)


def _add_schemes(page: Page, findings: Findings) -> None:
    rows = []
    for features, validation in findings.validations.items():
        scores = [score for score in validation.left_out.scores if score not in _DERIVED_SCORES]
        for name, scheme in validation.schemes.items():
            row: dict[str, Any] = {"features": features.family, "law": features.law, "validation": name}
            row |= {score: round(scheme.mean(score), _DECIMALS) for score in scores}
            row["accuracy deviation"] = None if name == LEFT_OUT else round(scheme.deviation("accuracy"), _DECIMALS)
            rows.append(row)
    caption = f"Per slice, apart from tumour_auc. k-fold rows are means over {findings.plan.repeats} repeats."
    page.add_table("Features, laws and validation schemes", rows, caption)


def _add_curves(page: Page, findings: Findings) -> None:
    """Of every law's texture, and of the plain summaries of the recipe's own law."""
    curves = {}
    for features, validation in findings.validations.items():
        if features.family != "plain" or features.law == findings.recipe.law:
            curves[f"{features.family}, {features.law}"] = validation.left_out.curve
    figure, (axis,) = panels(1, size=(4.6, 4.2))
    draw_roc(axis, f"per tumour, {LEFT_OUT}", curves)
    _, positive = findings.classes.names
    page.add_figure("ROC curves", figure, f"For finding {positive}.")


def _add_tests(page: Page, comparisons: Sequence[AgainstPlain]) -> None:
    rows = []
    for comparison in comparisons:
        row = {
            "features": comparison.texture.family,
            "law": comparison.texture.law,
            "accuracy gain": round(comparison.accuracy_gain, _DECIMALS),
            "p, accuracy paired by patient": comparison.p_by_patient,
        }
        for test in comparison.by_repeat:
            row[f"p, {test.score} paired by {test.scheme} repeat"] = test.p
        rows.append(row)
    caption = (
        "Wilcoxon signed-rank tests. Pairing by repeat is the paper's; repeats share their patients, "
        "so it overstates the evidence."
    )
    page.add_table("Texture against plain parameters", rows, caption)


def _add_bars(page: Page, findings: Findings) -> None:
    """A row of panels for each score, and a column for each scheme."""
    textures = [comparison.texture for comparison in findings.against_plain]
    plains = [comparison.plain for comparison in findings.against_plain]
    groups = [features.law if features.family == "fractal" else features.family for features in textures]
    scores = [*sensitivity_names(findings.classes), "accuracy"]
    schemes = list(findings.validations[findings.recipe.features].schemes)

    def heights(feature_sets: list[FeatureSet], scheme: str, score: str) -> list[float]:
        return [findings.validations[features].schemes[scheme].mean(score) for features in feature_sets]

    figure, axes = panels(len(scores) * len(schemes), columns=len(schemes), size=(4.4, 2.7), sharey=True)
    for axis, (score, scheme) in zip(axes, product(scores, schemes), strict=True):
        draw_bars(axis, groups, {"texture": heights(textures, scheme, score), "plain": heights(plains, scheme, score)})
        axis.set(title=scheme, ylabel=literal(score), ylim=(0, 1.02))
    axes[0].legend(fontsize=8, loc="lower left")
    page.add_figure("Sensitivity and accuracy per slice", figure)


def _add_windows(page: Page, accuracies: dict[int, float]) -> None:
    windows = list(accuracies)
    figure, (axis,) = panels(1, size=(4.6, 3.4))
    axis.plot(windows, list(accuracies.values()), "o-")
    axis.set(xlabel="window of the fractal dimension (pixels)", ylabel="accuracy per slice", xticks=windows)
    caption = f"{SWEEP_FOLDS}-fold. Only for description: the scores above tune the window within each fold."
    page.add_figure("Accuracy against the window", figure, caption)


def _add_final_head(page: Page, model: OutcomeModel) -> None:
    choice = model.predictor.choice
    row = {"head": model.head, "features": len(model.predictor.columns), **choice.head, **choice.of_features}
    page.add_table("Final head", [row], "Tuned and fitted on every patient.")


def _draw(figure: Figure, axis: Any, quantity: Quantity, values: NDArray, colours: str = "viridis") -> None:
    low, high = quantity.limits or (None, None)
    draw_image(figure, axis, values, quantity.heading, aspect="auto", cmap=colours, vmin=low, vmax=high)


def _add_cases(page: Page, cases: Sequence[Case]) -> None:
    """A row for each case, with its tumour outlined."""
    columns = 4
    figure, axes = panels(columns * len(cases), columns, size=(3.3, 3.0))
    for row, case in enumerate(cases):
        b_mode = replace(_B_MODE, label=f"{case.label}: {_B_MODE.label}")
        pictures = [
            (b_mode, decibels(case.envelope), "gray"),
            (quantity_of("nakagami_m"), case.nakagami_m, "viridis"),
            (_DIMENSION, case.dimension, "magma"),
            (_LACUNARITY, case.lacunarity, "cividis"),
        ]
        for column, (quantity, values, colours) in enumerate(pictures):
            axis = axes[row * columns + column]
            _draw(figure, axis, quantity, values, colours)
            axis.contour(case.mask, [0.5], colors="w", linewidths=0.8)
    page.add_figure("One case of each class", figure, private=True)


def _add_images(page: Page, images: Sequence[ParametricImage]) -> None:
    figure, axes = panels(2 * len(images), columns=6, size=(2.3, 1.9))
    for image, left, right in zip(images, axes[::2], axes[1::2], strict=True):
        _draw(figure, left, quantity_of(image.name), image.values)
        _draw(figure, right, _ANY_DIMENSION, image.dimension, "magma")
    caption = "Around the last case's tumour."
    page.add_figure("Parametric images and their fractal dimension", figure, caption, private=True)
