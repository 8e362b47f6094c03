"""Training on a user's probe."""

from dataclasses import replace

import pytest
import torch
import yaml
from helpers import TINY, train
from safetensors.torch import load_file

import qusnet
from qusnet.nets.store import load_network, model_path, save_network
from qusnet.scan.cell import measure_cell
from qusnet.scan.grid import Grid
from qusnet.simulate.frames.source import WholeFrames
from qusnet.simulate.random import Streams
from qusnet.simulate.sheet_files import write_probe

FEW = ["finetune=probe", "data.train=8", "data.val=2", "data.test=4", "data.batch_size=2", "trainer.max_epochs=1"]


@pytest.mark.parametrize(
    ("name", "settings"), [("l11-5v", {"transmit": "plane"}), ("c5-2v", {"foci": (0.04, 0.08)}), ("p4-2v", {})]
)
def test_a_twins_frames_have_the_sampling_that_the_network_is_told(name, settings):
    source = WholeFrames(
        Grid((2.0, 2.0)), independent=0, envelope=0, probe=replace(qusnet.load_probe(name), **settings)
    )
    batch = source(Streams(list(range(8)), torch.device("cpu")))
    cells = torch.tensor([measure_cell(frame.abs()[None], frame[None]).size for frame in batch["signal"]])
    assert (cells / batch["sampling"]).median(0).values.tolist() == pytest.approx([1, 1], abs=0.2)


def test_tuning_that_does_not_help_leaves_the_original_weights(tmp_path, capfd):
    write_probe(qusnet.load_probe("p4-2v"), tmp_path / "my probe.yaml")
    metrics = train(tmp_path / "run", "init=density", f"probe={tmp_path / 'my probe.yaml'}", *FEW, "finetune.rate=30")
    assert metrics["tuning/error_after"] > metrics["tuning/error_before"] and not metrics["tuning/kept"]
    kept, original = load_file(tmp_path / "run/model.safetensors"), load_file(model_path("density"))
    assert all(torch.equal(kept[name], original[name]) for name in original)
    assert "original weights are kept" in capfd.readouterr().out
    assert yaml.safe_load((tmp_path / "run/config.yaml").read_text())["data"]["probe"]["pitch"] == "0.3mm"


def test_tuning_that_helps_is_kept(tmp_path):
    biased = load_network("maps")
    biased.output[0].bias.data[:4] += 1  # log10 alpha reads 0.5 too high
    save_network(biased, tmp_path / "biased.safetensors")
    metrics = train(
        tmp_path / "run", f"init={tmp_path / 'biased.safetensors'}", "probe=L11-5v", *FEW, "finetune.rate=0.5"
    )
    assert metrics["tuning/error_after"] < metrics["tuning/error_before"] and metrics["tuning/kept"]
    assert not torch.equal(load_network(tmp_path / "run").output[0].bias, biased.output[0].bias)


def test_the_papers_classifier_trains_on_a_probe(tmp_path):
    metrics = train(tmp_path, "experiment=smoke", "probe=c5-2v", "probe.foci=[50mm]", "stages=[mlp]", *TINY)
    assert metrics["test/auc"] > 0.7
    assert yaml.safe_load((tmp_path / "config.yaml").read_text())["data"]["source"]["probe"]["foci"] == ["50mm"]
