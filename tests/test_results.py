"""Results never destroy anything else."""

import hashlib
import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
import pandas as pd
import pytest
from helpers import TINY, hk, train

from qusnet import InputError
from qusnet.files import locked
from qusnet.nets.store import model_path
from qusnet.results import new_result, read_record
from qusnet.training.job import RUN_LOCK

QUICK_MAP = ["--parameters", "snr", "--window", 9]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def scan(tmp_path):
    np.save(tmp_path / "scan.npy", hk((160, 64), 5))
    return tmp_path / "scan.npy"


@pytest.fixture
def cohort(tmp_path, qusnet_command):
    qusnet_command("simulate", "cohort", "--patients", 2, "--slices", 1, "--shape", "48x40", "--out", tmp_path / "data")
    return tmp_path / "data/cohort.csv"


def test_only_the_same_command_overwrites(tmp_path, qusnet_command, scan, cohort):
    qusnet_command("map", scan, *QUICK_MAP, "--out", tmp_path / "maps")
    before = contents(tmp_path)
    for *command, folder in [
        ("features", cohort, cohort.parent),
        ("fit", cohort, cohort.parent),
        ("simulate", "nodes", cohort.parent),
        ("fit", scan, tmp_path / "maps/scan"),
        ("simulate", "cohort", tmp_path / "maps/scan"),
    ]:
        assert "never replaces" in qusnet_command(*command, "--out", folder, "--overwrite")[2]
    assert contents(tmp_path) == before
    assert qusnet_command("simulate", "cohort", "--patients", 1, "--out", cohort.parent, "--overwrite")[0] == 0
    assert not (cohort.parent / "patient001.npz").exists()


@pytest.mark.parametrize("text", ['{"files": ["scan.npy"], "format": 1}', "[]", "", '{"versions": {"qusnet": "1"}}'])
def test_a_settings_file_does_not_make_a_folder_ours(tmp_path, qusnet_command, scan, text):
    (tmp_path / "settings.json").write_text(text)
    before = contents(tmp_path)
    assert "not a qusnet result" in qusnet_command("fit", scan, "--out", tmp_path, "--overwrite")[2]
    assert contents(tmp_path) == before


def test_an_input_inside_an_earlier_result_survives(tmp_path, qusnet_command, scan):
    np.save(scan, np.pad(np.load(scan), ((0, 20), (0, 0))))  # so that its flags are not an empty mask
    command = ["map", scan, *QUICK_MAP, "--out", tmp_path / "out", "--overwrite"]
    qusnet_command(*command, "--export", "nii")
    (tmp_path / "link.nii.gz").symlink_to(tmp_path / "out/scan/flags.nii.gz")
    before = contents(tmp_path)
    assert "which this command reads" in qusnet_command(*command, "--mask", tmp_path / "link.nii.gz")[2]
    assert contents(tmp_path) == before


def test_a_users_file_in_a_result_is_not_replaced_by_one_of_its_name(tmp_path, qusnet_command, scan):
    command = ["map", scan, *QUICK_MAP, "--out", tmp_path / "out", "--overwrite"]
    qusnet_command(*command)
    (tmp_path / "out/scan/maps.mat").write_text("mine")
    before = contents(tmp_path)
    assert "maps.mat is not part of an earlier result" in qusnet_command(*command, "--export", "mat")[2]
    assert contents(tmp_path) == before


@pytest.mark.parametrize("start", ["new", "empty", "earlier result"])
def test_of_two_racing_commands_one_fails(tmp_path, start):
    folder, together = tmp_path / "deep/out", Barrier(2)
    if start == "empty":
        folder.mkdir(parents=True)
    elif start == "earlier result":
        with new_result(folder, "fit") as draft:
            (draft.folder / "old").touch()

    def race(name):
        together.wait()
        try:
            with new_result(folder, "fit", overwrite=True) as draft:
                (draft.folder / name).touch()
                together.wait(10)
                return name
        except InputError as error:
            assert "another command is writing" in str(error)
            together.wait(10)

    with ThreadPoolExecutor() as pool:
        (winner,) = filter(None, pool.map(race, "ab"))
    assert {path.name for path in tmp_path.rglob("*")} == {"deep", "out", "settings.json", winner}


def test_a_run_directory_takes_one_command(tmp_path):
    with locked(tmp_path / RUN_LOCK, tmp_path), pytest.raises(SystemExit, match="another command is writing"):
        train(tmp_path, "experiment=hk", *TINY)
    assert not (tmp_path / "config.yaml").exists()


def test_a_run_leaves_the_users_cohort_folder_alone(tmp_path):
    (tmp_path / "cohort").mkdir()
    (tmp_path / "cohort/cohort.csv").write_text("mine")
    with pytest.raises(SystemExit, match="not a qusnet result"):
        train(tmp_path, "experiment=fractal")
    assert (tmp_path / "cohort/cohort.csv").read_text() == "mine"


@pytest.mark.parametrize("existing", [False, True])
def test_scratch_of_a_killed_command_is_cleared_and_that_of_a_live_one_is_not(tmp_path, existing):
    if existing:
        (tmp_path / "a").mkdir()
    code = (
        "import os, pathlib, signal, sys; from qusnet.results import new_result\n"
        "with new_result(pathlib.Path(sys.argv[1]), 'map') as draft:\n"
        "    (draft.folder / 'half').touch(); os.kill(os.getpid(), signal.SIGKILL)"
    )
    for name in "ab":
        assert subprocess.run([sys.executable, "-c", code, tmp_path / name]).returncode == -signal.SIGKILL
    assert list(tmp_path.rglob("half")) and not (tmp_path / "b").exists()
    with new_result(tmp_path / "live", "map") as live:
        (live.folder / "kept").touch()
        with new_result(tmp_path / "a", "map"):
            pass
    assert {path.name for path in tmp_path.rglob("*")} == {"a", "live", "kept", "settings.json"}


@pytest.mark.skipif(os.name != "posix", reason="limits the size of files")
@pytest.mark.parametrize("limit", [1_000, 300_000])
def test_a_failed_write_names_its_target_and_leaves_the_earlier_result(tmp_path, qusnet_command, scan, limit):
    import resource

    command = ["map", scan, *QUICK_MAP, "--out", tmp_path / "out", "--overwrite"]
    qusnet_command(*command)
    before, limits = contents(tmp_path), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limits[1]))
    try:
        status, _, error = qusnet_command(*command)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert status == 1 and f"cannot write {tmp_path / 'out/scan'}" in error and ".partial" not in error
    assert contents(tmp_path) == before


def test_a_nifti_file_that_itk_cuts_short_is_noticed(tmp_path, qusnet_command, scan, monkeypatch):
    monkeypatch.setattr("SimpleITK.WriteImage", lambda image, path: path.write_bytes(bytes(400)))
    error = qusnet_command("map", scan, *QUICK_MAP, "--export", "nii", "--out", tmp_path / "out")[2]
    assert "snr.nii.gz was cut short" in error and not (tmp_path / "out").exists()


@pytest.mark.parametrize("damage", [b"", b'{"fra', bytes(64), b"{}", b"[1]", b'{"a": "b"}', b"\xff\xfe"])
def test_a_damaged_cache_entry_is_computed_again(tmp_path, qusnet_command, cohort, damage):
    command = ["features", cohort, "--laws", "rayleigh", "--scales", 0, "--cache", tmp_path / "cache", "--out"]
    qusnet_command(*command, tmp_path / "first")
    for path in (tmp_path / "cache").rglob("*.json"):
        path.write_bytes(damage)
    (abandoned := tmp_path / "cache/features/.partial-0-a.json").touch()
    os.utime(abandoned, (0, 0))
    assert qusnet_command(*command, tmp_path / "second")[0] == 0
    assert (tmp_path / "second/features.csv").read_text() == (tmp_path / "first/features.csv").read_text()
    assert not abandoned.exists()


def test_models_with_one_file_name_keep_their_own_columns_and_digests(tmp_path, qusnet_command, cohort, scan):
    from safetensors.torch import save_file

    from qusnet.nets.store import read_tensors

    tensors, record = read_tensors("maps")
    paths = [tmp_path / name / "model.safetensors" for name in "ab"]
    for shift, path in enumerate(paths):
        path.parent.mkdir()
        save_file(tensors | {"output.0.bias": tensors["output.0.bias"] - shift}, path, {"qusnet": json.dumps(record)})
    options = ["--laws", "rayleigh", "--scales", 0, "--models", ",".join(map(str, paths)), "--out", tmp_path / "out"]
    assert qusnet_command("features", cohort, *options)[0] == 0
    alphas = pd.read_csv(tmp_path / "out/features.csv").filter(regex="model_.*alpha_mean")
    np.testing.assert_allclose(alphas.iloc[:, 0] - alphas.iloc[:, 1], 0.5, atol=1e-3)
    assert list(read_record(tmp_path / "out")["models"].values()) == [
        hashlib.sha256(path.read_bytes()).hexdigest() for path in paths
    ]
    qusnet_command("map", scan, "--model", "maps", "--out", tmp_path / "maps")
    digest = hashlib.sha256(model_path("maps").read_bytes()).hexdigest()
    assert read_record(tmp_path / "maps/scan")["models"] == {"maps": digest}
