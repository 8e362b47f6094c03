"""What outcome prediction says of its uncertainty, and outcomes that are grades or numbers."""

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import train
from sklearn import ensemble, linear_model, preprocessing, svm

from qusnet.nets.regressors import REGRESSORS
from qusnet.outcome.features import FeatureSettings
from qusnet.outcome.labels import Classes, Scale
from qusnet.outcome.matrix import FeatureMatrix
from qusnet.outcome.permutation import permutation_p, shuffled_labels
from qusnet.outcome.recipe import Recipe
from qusnet.outcome.scoring import scorecard
from qusnet.outcome.validation import out_of_fold

NAMES = list("abcdef")
RECIPE = Recipe("measured", "nakagami", "bayes", FeatureSettings(measured=NAMES))
CLASSES = Classes(("no", "yes"), has_positive=True)


def matrix_of(values, labels, patients=None, tumours=None):
    patients = np.arange(len(labels)) if patients is None else patients
    column = {f"measured_{name}": index for index, name in enumerate(NAMES)}
    tumours = patients if tumours is None else tumours
    return FeatureMatrix(values, column, labels, patients, tumours, is_numeric=labels.dtype.kind == "f")


@pytest.mark.parametrize("labels", [np.arange(16) % 2, np.arange(16) // 12, np.arange(16.0)], ids=str)
def test_intervals_cover_chance_on_meaningless_labels(labels):
    random = np.random.default_rng(0)
    outcome, name, chance = (Scale("x"), "spearman", 0) if labels.dtype.kind == "f" else (CLASSES, "auc", 0.5)
    covered = []
    for _ in range(100):
        matrix = matrix_of(random.normal(size=(16, 6)), labels)
        _, low, high = scorecard(outcome, matrix, out_of_fold(RECIPE, matrix), draws=1).per_tumour.estimates[name]
        covered.append(low <= chance <= high)
    assert np.mean(covered) >= 0.91


def test_a_small_perfect_cohort_is_not_certain():
    patients = np.repeat(np.arange(8), 4)
    labels = patients % 2
    card = scorecard(CLASSES, matrix_of(np.empty((32, 0)), labels, patients), labels - 0.5, draws=50)
    for scores in (card.per_tumour, card.per_slice):
        for name in ("auc", "accuracy", "sensitivity", "dice", "balanced_accuracy"):
            assert scores.estimates[name].value == 1 and 0.2 < scores.estimates[name].low < 0.7


def test_permutation_p_values_are_small_only_for_a_real_link():
    random, labels = np.random.default_rng(0), np.arange(12) % 2
    of_noise = [permutation_p(RECIPE, matrix_of(random.normal(size=(12, 6)), labels), 9) for _ in range(20)]
    assert 0.35 < np.mean(of_noise) < 0.75
    assert permutation_p(RECIPE, matrix_of(random.normal(size=(12, 6)) + 3 * labels[:, None], labels), 39) <= 0.05


def test_shuffling_keeps_a_patients_tumours_together():
    patients, tumours = np.repeat([0, 0, 1, 1, 2, 3], 2), np.repeat(np.arange(6), 2)
    matrix, random = matrix_of(None, tumours * 1.0, patients, tumours), np.random.default_rng(0)
    found = {tuple(shuffled_labels(matrix, random)[::2]) for _ in range(50)}
    assert found == {(*pairs, *singles) for pairs in ((0, 1, 2, 3), (2, 3, 0, 1)) for singles in ((4, 5), (5, 4))}


@pytest.mark.parametrize("name", REGRESSORS)
def test_regressors_predict_as_scikit_learn_does(name):
    random = np.random.default_rng(0)
    values = random.normal(size=(120, 3)) * [1, 1e3, 1e-20]
    labels = 500 + 100 * (values[:, 0] + 0.1 * random.normal(size=120))
    head = REGRESSORS[name]()
    head.load_state_dict(REGRESSORS[name]().fit(values, labels).state_dict())
    found, wanted, tolerance = head(torch.tensor(values)), labels, 45
    models = {
        "bayes": linear_model.BayesianRidge(),
        "svm": svm.SVR(gamma=1 / 3),
        "forest": ensemble.RandomForestRegressor(300, random_state=0),
    }
    if name in models:
        spread = 1 if name == "forest" else labels.std()
        scaled = preprocessing.scale(values / values.std(0))
        wanted, tolerance = models[name].fit(scaled, labels / spread).predict(scaled) * spread, 0.1
    np.testing.assert_allclose(found, wanted, atol=tolerance)


def test_fat_and_its_grade_are_predicted_from_measured_quantities(tmp_path, qusnet_command):
    for name, seed, patients in (("known", 0, 14), ("new", 2, 8)):
        qusnet_command("simulate", "livers", "--patients", patients, "--seed", seed, "--out", tmp_path / name)
    common = ["experiment=measured", f"data.cohort={tmp_path}/known/cohort.csv", "model.validation.permutations=39"]
    truth = pd.read_csv(tmp_path / "new/cohort.csv")

    found = train(tmp_path / "fat", *common, "data.target=fat_percent")
    assert found["test/spearman_low"] > 0 and found["test/mae"] < 5 and found["test/permutation_p"] <= 0.05
    qusnet_command("predict", tmp_path / "fat", tmp_path / "new/cohort.csv", "--out", tmp_path / "fats")
    assert abs(pd.read_csv(tmp_path / "fats/tumours.csv").prediction - truth.fat_percent).mean() < 7

    found = train(tmp_path / "grade", *common, "data.target=grade", "model.head=svm")
    assert found["test/auc/S2 or above"] > 0.8
    qusnet_command("predict", tmp_path / "grade", tmp_path / "new/cohort.csv", "--out", tmp_path / "grades")
    predicted = pd.read_csv(tmp_path / "grades/tumours.csv").prediction
    assert abs(predicted.str[1].astype(int) - truth.grade.str[1].astype(int)).mean() < 1
