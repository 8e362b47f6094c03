import json
import subprocess
import sys

import pandas as pd
import pytest
import yaml

from qusnet import formats


@pytest.fixture
def runs(tmp_path):
    """Three finished runs that differ in their seed, and one that failed."""
    scores = {1: (0.8, 0.3), 2: (0.9, 0.5), 3: (0.7, 0.1), 4: None}
    for seed, own in scores.items():
        folder = tmp_path / "runs" / str(seed)
        folder.mkdir(parents=True)
        config = {"name": "a", "seed": seed, "data": {"seed": seed}, "objective": "val/auc", "direction": "maximize"}
        (folder / "config.yaml").write_text(yaml.safe_dump({"format": formats.RUN_CONFIG.version, **config}))
        if own is None:
            (folder / "error.txt").write_text("Traceback\nout of memory\n")
        else:
            auc, error = own
            (folder / "metrics.json").write_text(json.dumps({"val/auc": auc, "test/calibration_error": error}))
    return tmp_path / "runs"


@pytest.mark.parametrize(
    ("choice", "metric", "seeds"),
    [([], "val/auc", [2, 1, 3, 4]), (["--metric", "test/calibration_error"], "test/calibration_error", [3, 1, 2, 4])],
)
def test_the_best_run_comes_first_and_a_failure_last(tmp_path, runs, qusnet_command, choice, metric, seeds):
    status, output, _ = qusnet_command("compare", runs, *choice, "--out", tmp_path / "out")
    assert status == 0
    table = pd.read_csv(tmp_path / "out/ranking.csv")
    assert list(table.columns) == ["rank", "seed", metric, "run", "failure"]
    assert list(table.seed) == seeds
    assert list(table["rank"].fillna(0)) == [1, 2, 3, 0]
    assert output.splitlines()[4].split() == ["-", "-", "seed=4", "out", "of", "memory"]


def test_an_unknown_metric_is_named(tmp_path, runs, qusnet_command):
    error = qusnet_command("compare", runs, "--metric", "val/acu", "--out", tmp_path / "out")[2]
    assert "did you mean 'val/auc'" in error


def test_comparing_and_drawing_runs_import_no_numerical_library_but_numpy(tmp_path, runs):
    code = f"""
import sys
import qusnet.report.classifier_run, qusnet.report.map_network_run, qusnet.report.training_curves
from qusnet.cli.main import main
assert main(["compare", {str(runs)!r}, "--out", {str(tmp_path / "out")!r}]) == 0
heavy = {{"pytorch_lightning", "hydra", "torch", "sklearn", "scipy"}} & set(sys.modules)
assert not heavy, heavy
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
