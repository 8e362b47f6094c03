import numpy as np
import pandas as pd
import pytest
import torch
from helpers import train
from sklearn import ensemble, naive_bayes, neural_network, preprocessing, svm
from sklearn import metrics as sklearn_metrics

from qusnet.nets.heads import HEADS
from qusnet.outcome import features
from qusnet.outcome.features import FeatureSettings
from qusnet.outcome.validation import Recipe, Slices
from qusnet.stats import scores as metrics

QUICK = [
    "model.features.laws=[nakagami]",
    "model.validation.repeats=1",
    "model.validation.folds=[4]",
    "model.validation.bootstrap=50",
]


@pytest.fixture
def cohort(tmp_path, qusnet_command):
    assert (
        qusnet_command(
            "simulate", "cohort", "--patients", 8, "--slices", 2, "--shape", "80x60", "--out", tmp_path / "data"
        )[0]
        == 0
    )
    return tmp_path / "data/cohort.csv"


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", HEADS)
def test_heads_predict_as_scikit_learn_does(name):
    random = np.random.default_rng(0)
    values = random.normal(size=(120, 3)) * [1, 1e3, 1e-20]
    labels = (values[:, 0] + random.normal(size=120) > 0).astype(int)
    scaled = preprocessing.scale(values / values.std(0))
    model = {
        "bayes": naive_bayes.GaussianNB(),
        "svm": svm.SVC(gamma=1 / 3, class_weight="balanced"),
        "forest": ensemble.RandomForestClassifier(300, random_state=0),
        "mlp": neural_network.MLPClassifier((32,), "tanh", solver="lbfgs", alpha=10, max_iter=100, random_state=0),
    }[name].fit(scaled, labels)
    head = HEADS[name]()
    head.load_state_dict(HEADS[name]().fit(values, labels, **({"alpha": 10} if name == "mlp" else {})).state_dict())
    logits = head(torch.tensor(values))
    found, wanted = (
        (logits / 2, model.decision_function(scaled))
        if name == "svm"
        else (logits.sigmoid(), model.predict_proba(scaled)[:, 1])
    )
    np.testing.assert_allclose(found, wanted, atol=2e-3)


def test_metrics_against_scikit_learn():
    random = np.random.default_rng(0)
    labels = random.integers(2, size=200)
    scores = np.round(labels + random.normal(size=200), 1)
    false, true, _ = sklearn_metrics.roc_curve(labels, scores)
    assert (metrics.auc(labels, scores), metrics.youden(labels, scores)) == pytest.approx(
        (sklearn_metrics.roc_auc_score(labels, scores), (true - false).max())
    )
    found = metrics.decision_scores(labels, scores > 0)
    for name, other in {
        "dice": "f1",
        "sensitivity": "recall",
        "precision": "precision",
        "balanced_accuracy": "balanced_accuracy",
    }.items():
        assert found[name] == pytest.approx(getattr(sklearn_metrics, f"{other}_score")(labels, scores > 0))


def test_bootstrap_by_patient_is_not_narrowed_by_repeated_slices():
    values, groups = np.repeat(np.random.default_rng(0).normal(size=25), 16), np.repeat(np.arange(25), 16)
    low, high = metrics.bootstrap(lambda rows: {"mean": values[rows].mean()}, groups)["mean"]
    assert high - low == pytest.approx(2 * 1.96 * values.std() / 5, rel=0.15)


@pytest.mark.parametrize("head", ["bayes", "svm"])
def test_features_that_only_identify_the_patient_score_at_chance(head):
    patients, scores = np.repeat(np.arange(24), 6), []
    for seed in range(5):
        random = np.random.default_rng(seed)
        values = random.normal(size=(24, 4))[patients] + 0.05 * random.normal(size=(144, 4))
        names = [f"plain_nakagami_{image}_{measure}" for image in ("m", "omega") for measure in ("mean", "deviation")]
        slices = Slices(values, dict(zip(names, range(4), strict=True)), patients % 2, patients, patients)
        for training, held in slices.folds(np.arange(144), 5, seed):
            assert not set(patients[training]) & set(patients[held]) and len(training) + len(held) == 144
        scores.append(
            metrics.auc(*slices.by_tumour(Recipe("plain", "nakagami", head, FeatureSettings()).out_of_fold(slices))[:2])
        )
    assert 0.3 < np.mean(scores) < 0.62


@pytest.mark.parametrize("experiment", ["fractal", "chw"])
def test_a_real_difference_is_found_and_applied_to_new_patients(tmp_path, qusnet_command, experiment):
    qusnet_command("simulate", "cohort", "--patients", 10, "--seed", 5, "--out", tmp_path / "new")
    table = tmp_path / "new/cohort.csv"
    table.write_text(table.read_text().replace("mask.npz,patient", "mask.npz,=other"))
    found = train(
        tmp_path / "run", f"experiment={experiment}", "data.simulation.patients=24", f"data.test_cohort={table}", *QUICK
    )
    assert found["test/auc"] > 0.9 and found["holdout/auc"] > 0.85
    assert "non-responder" in (tmp_path / "run/report.html").read_text()

    assert qusnet_command("predict", tmp_path / "run", table, "--out", tmp_path / "predicted")[0] == 0
    tumours = pd.read_csv(tmp_path / "predicted/tumours.csv")
    assert metrics.auc((tumours.label == "non-responder").to_numpy(), tumours.score.to_numpy()) == pytest.approx(
        found["holdout/auc"]
    )
    assert tumours.patient[0] == "'=other000"  # a spreadsheet would run it otherwise


@pytest.mark.parametrize("experiment", ["fractal", "chw"])
def test_meaningless_labels_score_at_chance(tmp_path, experiment):
    simulation = ["patients=40", "slices=3", "shape=[80,72]", "difference=0", "variation=3"]
    found = train(
        tmp_path, f"experiment={experiment}", *(f"data.simulation.{setting}" for setting in simulation), *QUICK
    )
    assert found["test/auc_low"] < 0.5 < found["test/auc_high"]


def test_features_are_cached_by_content(tmp_path, qusnet_command, cohort, monkeypatch):
    command = [
        "features",
        cohort,
        "--laws",
        "nakagami,rician",
        "--models",
        "maps",
        "--cache",
        tmp_path / "cache",
        "--out",
    ]
    assert qusnet_command(*command, tmp_path / "first")[0] == 0
    first = pd.read_csv(tmp_path / "first/features.csv")
    counts = {
        prefix: sum(name.startswith(prefix) for name in first) for prefix in ("fra_", "chw_", "plain_", "model_maps_")
    }
    assert (len(first), counts) == (16, {"fra_": 4 * 84 * 2, "chw_": 48, "plain_": 8, "model_maps_": 8})
    assert first.drop(columns="lesion").notna().all(axis=None)

    computed, original = [], features.Slice.harmonic_features
    monkeypatch.setattr(features.Slice, "harmonic_features", lambda piece: computed.append(1) or original(piece))
    with np.load(cohort.parent / "patient003.npz") as file:
        changed = dict(file)
    changed["envelope"][1] = changed["envelope"][1, ::-1].copy()
    np.savez(cohort.parent / "patient003.npz", **changed)
    assert qusnet_command(*command, tmp_path / "second")[0] == 0
    differs = (pd.read_csv(tmp_path / "second/features.csv").fillna(0) != first.fillna(0)).any(axis=1)
    assert (len(computed), list(np.flatnonzero(differs))) == (1, [7])


def test_faulty_rows_are_named_before_any_work(tmp_path, qusnet_command, cohort):
    command = ["features", cohort, "--cache", tmp_path / "cache", "--out", tmp_path / "out"]
    np.savez(cohort.parent / "patient007_mask.npz", mask=np.ones((9, 9)))
    assert "row 9" in (error := qusnet_command(*command)[2]) and "does not fit" in error
    (cohort.parent / "patient005.npz").unlink()
    assert "row 7: its scan" in qusnet_command(*command)[2]
    assert not (tmp_path / "cache").exists() and not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("edit", "overrides", "message"),
    [
        (("patient001,non", "patient000,non"), [], "has two labels"),
        (("patient001,non-responder", "patient001,stable"), [], "the cohort has 3"),
        (("patient002.npz", "patient000.npz"), [], "also listed under another patient"),
        (("", ""), ["data.test_cohort=${data.cohort}"], "in the training cohort too"),
    ],
)
def test_cohorts_that_would_leak_or_mislead_are_refused(tmp_path, cohort, edit, overrides, message):
    cohort.write_text(cohort.read_text().replace(*edit))
    with pytest.raises(SystemExit, match=message):
        train(tmp_path / "run", "experiment=fractal", f"data.cohort={cohort}", *overrides)
