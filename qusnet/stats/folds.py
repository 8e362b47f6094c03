"""Splits by patient, so that no model is scored on a patient whom it has seen."""

import random
import warnings
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_SEEDS = 1 << 32  # scikit-learn takes no larger one


class HoldOut(NamedTuple):
    """The patients of each split."""

    train: list[str]
    val: list[str]
    test: list[str]


class Fold(NamedTuple):
    """Indices of the rows to train on, and of those held out."""

    train: NDArray
    held: NDArray


def held_out_count(count: int, fraction: float) -> int:
    """How many of `count` patients or frames a held-out split takes: at least one."""
    return max(round(count * fraction), 1)


def hold_out(patients: list[str], fraction: float, seed_key: int) -> HoldOut:
    """Set `fraction` of at least three patients aside for validation, and as many for the test.

    One always stays for training. A stopped run resumes on the same split only while this assignment stays as it is.
    """
    shuffled = list(patients)
    random.Random(seed_key).shuffle(shuffled)
    most = (len(shuffled) - 1) // 2
    held = min(held_out_count(len(shuffled), fraction), most)
    return HoldOut(train=shuffled[2 * held :], val=shuffled[held : 2 * held], test=shuffled[:held])


def patient_folds(patients: NDArray, labels: NDArray, count: int, seed: int) -> list[Fold]:
    """`count` shuffled folds of rows, given each row's patient and label. A patient's rows stay together.

    The folds are stratified by each patient's first label, unless no class has a patient for every fold. With at least
    as many folds as patients, each patient is left out in turn.
    """
    from sklearn import model_selection

    distinct, first_rows = np.unique(patients, return_index=True)
    _, classes, class_sizes = np.unique(labels[first_rows], return_inverse=True, return_counts=True)
    if count >= len(distinct):
        order = _shuffled_within_classes(classes, seed)
        distinct, classes = distinct[order], classes[order]
        splitter = model_selection.LeaveOneOut()
    elif count <= class_sizes.max():
        splitter = model_selection.StratifiedKFold(count, shuffle=True, random_state=seed % _SEEDS)
    else:
        splitter = model_selection.KFold(count, shuffle=True, random_state=seed % _SEEDS)

    folds = []
    with warnings.catch_warnings():
        # A small class cannot reach every fold, which does no harm where the folds' predictions are pooled.
        warnings.filterwarnings("ignore", "The least populated class", UserWarning)
        for _, held_patients in splitter.split(distinct, classes):
            is_held = np.isin(patients, distinct[held_patients])
            folds.append(Fold(train=np.flatnonzero(~is_held), held=np.flatnonzero(is_held)))
    return folds


def _shuffled_within_classes(classes: NDArray, seed: int) -> NDArray:
    """The order in which patients are left out. It decides which random draw `without_a_rival` makes for whom."""
    shuffled = np.random.default_rng(seed).permutation(len(classes))
    return shuffled[np.argsort(classes[shuffled], kind="stable")]


def without_a_rival(fold: Fold, patients: NDArray, labels: NDArray, draws: np.random.Generator) -> Fold:
    """If a fold holds out a single patient, also drop a random patient of the other class from its training rows.

    The held-out patient's class would be one short in training, and a model's bias would give that away.
    """
    if len(np.unique(patients[fold.held])) > 1:
        return fold
    training_patients = patients[fold.train]
    is_rival = labels[fold.train] != labels[fold.held[0]]
    rivals = np.unique(training_patients[is_rival])
    if len(rivals) < 2:
        return fold
    return fold._replace(train=fold.train[training_patients != draws.choice(rivals)])
