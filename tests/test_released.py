"""What earlier releases stored opens whole, with the answers that they gave. `released/freeze.py` wrote the files."""

import hashlib
import json
import lzma
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from helpers import ROOT, train
from hydra.utils import get_object
from safetensors.torch import load_file, save_file
from torch.optim.optimizer import register_optimizer_step_pre_hook

import qusnet
from qusnet.nets.store import read_tensors
from qusnet.results import read_record
from qusnet.training.runs import MOVED_SINCE_VERSION_1, read_config

V1 = ROOT / "tests/released/v1"
COHORT = V1 / "results/simulate/cohort.csv"


@pytest.mark.parametrize("name", ["fused", "classical", "density", "speckle", "deeplab"])
def test_models_give_their_answers(tmp_path, name):
    path = V1 / f"models/{name}.safetensors"
    if name == "deeplab":
        (path := tmp_path / path.name).write_bytes(lzma.decompress((V1 / f"models/{path.name}.xz").read_bytes()))
    maps = qusnet.load_model(path).predict(qusnet.load_scan(V1 / "scan.npz"))
    answers = {key.split("/")[1]: values for key, values in np.load(V1 / "models/answers.npz").items() if name in key}
    assert maps.keys() == answers.keys()
    for output, wanted in answers.items():
        assert np.ptp(wanted) > 1e-3
        np.testing.assert_allclose(maps[output][0, ::8, ::2], wanted, atol=0.02 * np.ptp(wanted))


@pytest.fixture
def rates():
    """The learning rate of each step that any optimiser takes."""
    taken = []
    hook = register_optimizer_step_pre_hook(lambda optimizer, *_: taken.append(optimizer.param_groups[0]["lr"]))
    yield taken
    hook.remove()


REMAINING_RATES = {  # each run stopped after two of a stage's four steps
    "fused": [1e-3, 5.5e-4, 1e-4, 5.5e-4, 1e-3, 5.5e-4],
    "speckle": [5e-3 * (1 + np.cos(np.pi * step / 4)) / 2 for step in (2, 3)],
    "tuned": [1e-4, 5.5e-5],
}


@pytest.mark.parametrize("name", REMAINING_RATES)
def test_stopped_runs_finish_as_they_would_have(tmp_path, monkeypatch, rates, name):
    monkeypatch.chdir(V1)  # the tuned run names its first model by a relative path
    run = shutil.copytree(V1 / "stopped" / name, tmp_path / name)
    stopped = load_file(max(run.glob("*/model.safetensors"), key=lambda path: path.parent.name))
    train(run, f"resume={run}")
    assert rates == pytest.approx(REMAINING_RATES[name])
    found, wanted = load_file(run / "model.safetensors"), load_file(V1 / f"stopped/{name}_finished.safetensors")

    def distance(weights):
        return sum((weights[key] - values).square().sum() for key, values in wanted.items() if "weight" in key).sqrt()

    # Other processors round differently, and Adam magnifies that; a run that lost its state would end far further off.
    assert distance(found) < 0.1 * distance(stopped)


def test_a_stopped_outcome_run_finishes(tmp_path):
    run = shutil.copytree(V1 / "stopped/outcome", tmp_path / "run")
    found, wanted = train(run, f"resume={run}"), json.loads((V1 / "stopped/outcome_finished.json").read_text())
    scores = [name for name in wanted if not name.endswith(("_low", "_high"))]  # version 1's intervals were too narrow
    assert found.keys() >= wanted.keys()
    assert [found[name] for name in scores] == pytest.approx([wanted[name] for name in scores])


def test_every_moved_class_is_where_the_table_says():
    for old, new in MOVED_SINCE_VERSION_1.items():
        assert get_object(new).__name__ == old.rpartition(".")[2]


def test_an_old_config_loses_only_the_removed_setting():
    path = V1 / "stopped/tuned/config.yaml"
    saved = yaml.safe_load(path.read_text())
    assert read_config(path) == saved | {"format": 2, "finetune": {"rate": 0.1}}


def test_an_old_and_a_new_run_differ_only_in_what_was_chosen(tmp_path, qusnet_command):
    old, new = (shutil.copytree(V1 / "stopped/outcome", tmp_path / "runs" / name) for name in ("old", "new"))
    model = yaml.safe_load((old / "config.yaml").read_text())["model"]
    model["features"]["_target_"] = "qusnet.outcome.features.FeatureSettings"
    edit_config(new, format=2, model=model, seed=1)
    assert qusnet_command("compare", old, new, "--out", tmp_path / "out")[0] == 0
    columns = [name for name in pd.read_csv(tmp_path / "out/ranking.csv") if not name.startswith("published")]
    assert columns == ["rank", "seed", "val/auc", "run", "failure"]


@pytest.mark.parametrize("head", ["bayes", "svm", "forest", "mlp"])
def test_outcome_heads_give_their_scores(tmp_path, qusnet_command, head):
    model = V1 / f"outcome/{head}.safetensors"
    assert qusnet_command("predict", model, COHORT, "--out", tmp_path)[0] == 0
    wanted = pd.read_csv(V1 / f"outcome/{head}.csv")
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "tumours.csv")[wanted.columns], wanted, rtol=1e-2)
    assert read_record(tmp_path)["models"] == {str(model): hashlib.sha256(model.read_bytes()).hexdigest()}


def test_result_folders_are_known_and_replaced_by_their_own_command(tmp_path, qusnet_command):
    results = shutil.copytree(V1 / "results", tmp_path / "results")
    folders = {"map/scan": "map", "features": "features", "predict": "predict", "simulate": "simulate cohort"}
    assert {name: read_record(results / name)["command"] for name in folders} == folders

    options = ["--parameters", "nakagami_m", "--stride", "4x2", "--out", results / "map", "--overwrite"]
    assert qusnet_command("map", V1 / "scan.npz", *options)[0] == 0
    assert not (results / "map/scan/maps.mat").exists()
    with np.load(results / "map/scan/maps.npz") as found, np.load(V1 / "results/map/scan/maps.npz") as wanted:
        torch.testing.assert_close(dict(found), dict(wanted), atol=0.03, rtol=0)  # flattening moves m that much

    options = ["--laws", "nakagami", "--scales", 2, "--out", results / "features", "--overwrite"]
    assert qusnet_command("features", COHORT, *options)[0] == 0
    found, wanted = (pd.read_csv(folder / "features/features.csv") for folder in (results, V1 / "results"))
    pd.testing.assert_frame_equal(found, wanted, rtol=1e-3)


def edit_config(run, **changes):
    config = yaml.safe_load((run / "config.yaml").read_text())
    (run / "config.yaml").write_text(yaml.safe_dump(config | changes))


def test_every_reader_refuses_a_newer_format(tmp_path, qusnet_command):
    run = shutil.copytree(V1 / "stopped/speckle", tmp_path / "run")
    checkpoint = torch.load(run / "train/last.ckpt", weights_only=True)
    torch.save(checkpoint | {"qusnet_format": 99}, run / "train/last.ckpt")
    with pytest.raises(SystemExit, match=r"newer qusnet .checkpoint format 99"):
        train(run, f"resume={run}")
    edit_config(run, format=99)
    with pytest.raises(SystemExit, match=r"newer qusnet .run config format 99"):
        train(run, f"resume={run}")
    assert "run config format 99" in qusnet_command("compare", run, "--out", tmp_path / "ranking")[2]

    tensors, record = read_tensors(V1 / "outcome/bayes.safetensors")
    record["outcome"]["features"] = 99
    save_file(tensors, tmp_path / "head.safetensors", {"qusnet": json.dumps(record)})
    error = qusnet_command("predict", tmp_path / "head.safetensors", COHORT, "--out", tmp_path / "out")[2]
    assert "texture feature format 99" in error

    result = shutil.copytree(V1 / "results/features", tmp_path / "features")
    (result / "settings.json").write_text(json.dumps(read_record(result) | {"format": 99}))
    assert "result folder format 99" in qusnet_command("features", COHORT, "--out", result, "--overwrite")[2]


def test_a_damaged_checkpoint_and_a_removed_recipe_are_named(tmp_path):
    run = shutil.copytree(V1 / "stopped/speckle", tmp_path / "run")
    (run / "train/last.ckpt").write_bytes(b"")
    with pytest.raises(SystemExit, match=r"last\.ckpt is damaged"):
        train(run, f"resume={run}")
    edit_config(run, finetune={"adapt": True})
    with pytest.raises(SystemExit, match="finetune=adapt, which was removed"):
        train(run, f"resume={run}")
