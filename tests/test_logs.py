"""Training as a batch job sees it: its log, its errors, and being requeued."""

import os
import signal
import subprocess
import sys

import pytest
import torch
from helpers import ROOT, TINY, train
from safetensors.torch import load_file

SMALL = [
    "experiment=hk",
    "model.network.widths=[4,8]",
    "stages=[cnn]",
    *TINY[1:-1],
    "data.train=256",
    "trainer.max_epochs=12",
]


@pytest.mark.parametrize(
    ("override", "named"),
    [
        ("data.train=many", "data.train=many: it should be a valid integer"),
        ("seed=first", "seed=first"),
        ("data.source.snr=loud", "data.source.snr=loud"),
        ("model.optimizer.lr=fast", "model.optimizer.lr=fast"),
        ("model.network.widths=8", "model.network.widths=8"),
        ("trainer.precision=half", "trainer.precision=half"),
        ("data.trian=64", "data.trian"),
        ("+trainer.max_epoch=1", "did you mean 'max_epochs'"),
        ("logger=wand", "did you mean 'wandb'"),
        ("stages=[cnn", "stages=[cnn"),
        ("probe=missing.yaml", "no probe at missing.yaml"),
        ("data=hk_patches probe=p4-2v", "do not use probe="),
        ("data=twin", "add probe="),
    ],
)
def test_a_wrong_override_is_one_line_that_names_it(override, named, tmp_path, qusnet_command, monkeypatch):
    monkeypatch.setattr(sys, "argv", sys.argv)
    status, _, error = qusnet_command("train", *override.split(), f"hydra.run.dir={tmp_path}")
    assert named in status and "\n" not in status and not error
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(sys.platform == "win32", reason="SLURM is for Unix")
def test_a_requeued_job_goes_on_in_its_run_with_one_line_an_epoch(tmp_path, monkeypatch, qusnet_command):
    (tmp_path / "scontrol").write_text(f'#!/bin/sh\necho "$@" > {tmp_path}/asked\nkill -TERM $PPID\n')
    (tmp_path / "scontrol").chmod(0o755)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", sys.argv)
    train(tmp_path / "whole", *SMALL)

    slurm = {"JOB_ID": "77", "NTASKS": "1", "PROCID": "0", "LOCALID": "0", "NODEID": "0", "JOB_NAME": "study"}
    for name, value in slurm.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    arguments = [*SMALL, "trainer.accelerator=cpu"]
    job = subprocess.Popen([sys.executable, ROOT / "train.py", *arguments], stdout=subprocess.PIPE, text=True)
    log = job.stdout.readline()
    job.send_signal(signal.SIGUSR1)
    log += job.communicate()[0]
    (run,) = (tmp_path / "runs/hk").iterdir()
    assert (tmp_path / "asked").read_text() == "requeue 77\n" and not (run / "metrics.json").exists()

    monkeypatch.setenv("SLURM_RESTART_COUNT", "1")
    status, printed, errors = qusnet_command("train", *arguments)
    log += printed + errors
    assert not status and list((tmp_path / "runs/hk").iterdir()) == [run]
    assert [line.split()[2] for line in log.splitlines() if " epoch " in line] == [f"{n}/12:" for n in range(1, 13)]
    assert "test: auc" in log and len(log) < 3000 and log.replace("\n", "").isprintable()
    resumed, whole = (load_file(folder / "model.safetensors") for folder in (run, tmp_path / "whole"))
    assert all(torch.equal(resumed[name], whole[name]) for name in whole if ".cnn." in name)
