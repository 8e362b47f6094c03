"""Whether a cohort's features say anything of its labels, by shuffling those between the patients."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from tqdm import trange

from qusnet.outcome.matrix import FeatureMatrix
from qusnet.outcome.recipe import Recipe
from qusnet.outcome.scoring import spearman
from qusnet.outcome.validation import out_of_fold
from qusnet.stats.scores import auc

FOLDS = 10
_ENOUGH = 20  # shuffles that do as well as the true labels; p is then known to a fifth of itself (Besag and Clifford)
_ROUNDING = 1e-9


def shuffled_labels(matrix: FeatureMatrix, draws: np.random.Generator) -> NDArray:
    """(slices,): each patient takes the labels of another who has as many tumours."""
    _, first_rows, tumour_of_row = np.unique(matrix.tumours, return_index=True, return_inverse=True)
    labels, owners = matrix.labels[first_rows], matrix.patients[first_rows]
    by_count: dict[int, list[NDArray]] = {}
    for patient in np.unique(owners):
        tumours = np.flatnonzero(owners == patient)
        by_count.setdefault(len(tumours), []).append(tumours)
    shuffled = labels.copy()
    for alike in by_count.values():
        shuffled[np.array(alike)] = labels[draws.permutation(alike)]
    return shuffled[tumour_of_row]


def permutation_p(recipe: Recipe, matrix: FeatureMatrix, shuffles: int) -> float:
    """The chance that meaningless labels score as well, in cross-validation of the recipe at its default settings.

    Tuning would take a hundred times as long, and the test is exact without it.
    """
    untuned = replace(recipe, tunes=False)

    def score(labels: NDArray) -> float:
        labelled = replace(matrix, labels=labels)
        tumours = labelled.by_tumour(out_of_fold(untuned, labelled, FOLDS))
        return (spearman if matrix.is_numeric else auc)(tumours.labels, tumours.logits)

    true_score = score(matrix.labels) - _ROUNDING
    draws = np.random.default_rng(recipe.seed)
    as_good = 0
    for done in trange(1, shuffles + 1, desc="shuffling", disable=None, leave=False):
        as_good += score(shuffled_labels(matrix, draws)) >= true_score
        if as_good == _ENOUGH:
            return as_good / done
    return (as_good + 1) / (shuffles + 1)
