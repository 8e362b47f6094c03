"""Cross-validating a recipe and its rivals, in folds that keep each patient together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from qusnet.errors import InputError
from qusnet.outcome.labels import Classes
from qusnet.outcome.matrix import FeatureMatrix
from qusnet.outcome.recipe import FeatureSet, Recipe
from qusnet.outcome.scoring import all_scores
from qusnet.stats.folds import patient_folds, without_a_rival
from qusnet.stats.scores import Roc, roc

LEFT_OUT = "leave one patient out"
TUMOUR_AUC = "tumour_auc"


@dataclass(frozen=True)
class ValidationPlan:
    """How to validate, besides leaving one patient out.

    Attributes:
        folds: The k of each k-fold scheme.
        repeats: Of each of those, with other folds; 0 leaves them out.
        bootstrap: Resamplings of the patients for the scores' intervals.
        compare: Whether the texture and the plain summaries of every law are validated too, as rivals.
        permutations: The most shuffles of the labels for the p-value; 0 leaves it out.
    """

    folds: Sequence[int]
    repeats: int
    bootstrap: int
    compare: bool
    permutations: int

    def __post_init__(self) -> None:
        if any(count < 2 for count in self.folds) or min(self.repeats, self.permutations) < 0 or self.bootstrap < 1:
            raise InputError(
                "model.validation needs folds of at least 2, repeats and permutations that are not negative, "
                "and at least 1 bootstrap draw"
            )


@dataclass(frozen=True)
class Repeat:
    """One pass through the folds.

    Attributes:
        logits: (slices,) out of fold.
        curve: Per tumour.
        scores: `TUMOUR_AUC`, then `all_scores` per slice.
    """

    logits: NDArray
    curve: Roc
    scores: dict[str, float]


@dataclass(frozen=True)
class Scheme:
    """The repeats of one way of folding."""

    repeats: list[Repeat]

    def values(self, score: str) -> NDArray:
        """(repeats,)."""
        return np.array([repeat.scores[score] for repeat in self.repeats])

    def mean(self, score: str) -> float:
        return float(self.values(score).mean())

    def deviation(self, score: str) -> float:
        return float(self.values(score).std())


@dataclass(frozen=True)
class Validation:
    """One set of features under every scheme. `k_fold` has names such as ``10-fold``."""

    left_out: Repeat
    k_fold: dict[str, Scheme]

    @property
    def schemes(self) -> dict[str, Scheme]:
        return {LEFT_OUT: Scheme([self.left_out]), **self.k_fold}


def out_of_fold(recipe: Recipe, matrix: FeatureMatrix, folds: int | None = None, repeat: int = 0) -> NDArray:
    """Each slice's logit or value from a predictor that never saw its patient. By default each patient is a fold."""
    seed = recipe.seed + repeat
    draws = np.random.default_rng(seed)
    logits = np.empty(len(matrix.labels))
    for whole in patient_folds(matrix.patients, matrix.labels, folds or len(logits), seed):
        fold = whole if matrix.is_numeric else without_a_rival(whole, matrix.patients, matrix.labels, draws)
        logits[fold.held] = recipe.fit(matrix, fold.train).logits(matrix, fold.held)
    return logits


def cross_validate(
    main: Recipe, matrix: FeatureMatrix, classes: Classes, plan: ValidationPlan
) -> dict[FeatureSet, Validation]:
    """Of the `main` recipe's features, and then of their rivals with the same head."""
    feature_sets = [main.features]
    if plan.compare:
        feature_sets += _rivals(main)
    validations = {}
    for features in tqdm(feature_sets, "validating", disable=None, leave=False):
        recipe = replace(main, family=features.family, law=features.law)
        validations[features] = _validate(recipe, matrix, classes, plan)
    return validations


def _rivals(main: Recipe) -> list[FeatureSet]:
    """Circular harmonics are taken of one law's image alone, so only that law rivals them."""
    laws = list(dict.fromkeys(main.settings.laws))
    if main.family == "chw":
        laws = [law for law in laws if law == main.law]
    candidates = [FeatureSet(family, law) for law in laws for family in ("fractal", "plain")]
    return [features for features in candidates if features != main.features]


def _validate(recipe: Recipe, matrix: FeatureMatrix, classes: Classes, plan: ValidationPlan) -> Validation:
    def run(folds: int | None, repeat: int) -> Repeat:
        logits = out_of_fold(recipe, matrix, folds, repeat)
        tumours = matrix.by_tumour(logits)
        curve = roc(tumours.labels, tumours.logits)
        return Repeat(logits, curve, {TUMOUR_AUC: curve.auc, **all_scores(classes, matrix.labels, logits)})

    left_out = run(folds=None, repeat=0)
    k_fold = {}
    if plan.repeats:
        for count in plan.folds:
            k_fold[f"{count}-fold"] = Scheme([run(count, repeat) for repeat in range(plan.repeats)])
    return Validation(left_out, k_fold)
