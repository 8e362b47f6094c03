"""Writes a tiny file of every stored format, with the answers that its release gives from it.

Run it with the release to be frozen on `PYTHONPATH`:

    python tests/released/freeze.py tests/released/v1

What it has written is never written again: `tests/test_released.py` opens it with every later release.
"""

import contextlib
import lzma
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage

import qusnet
from qusnet.mapping.model import Model
from qusnet.nets.deeplab import DeepLab
from qusnet.nets.store import save_network

HEADS = ("bayes", "svm", "forest", "mlp")
SIZES = "data.train=64 data.val=32 data.test=32 data.batch_size=32 trainer.max_epochs=2"
PATCHES = f"data=hk_patches model.network.patch=[32,16] model.network.cell=[1,1] {SIZES}"
FUSED = f"experiment=hk model.network.widths=[2,2] {SIZES}"
SPECKLE = (
    "experiment=maps model.network.widths=[4,4] model.network.residuals=1 model.network.filters=2 data.reuse=1 "
    "data.train=8 data.val=4 data.test=4 data.batch_size=4 data.source.shape=[32,32] trainer.max_epochs=2"
)
MODELS = {
    "fused": FUSED,
    "classical": f"experiment=svm {PATCHES}",
    "density": f"experiment=density model.network.filters=2 model.network.width=2 {SIZES}",
    "speckle": SPECKLE,
}
STOPPED = {
    "fused": (FUSED, 3),
    "speckle": (SPECKLE, 1),
    "tuned": (f"{FUSED} init=models/fused.safetensors finetune=paper stages=[fusion]", 1),
}
"""Each run's settings, and the number of checkpoints after which it is killed."""
OUTCOME = (
    "experiment=fractal data.simulation.patients=6 data.simulation.slices=1 data.simulation.shape=[48,40] "
    "model.features.laws=[nakagami] model.validation.repeats=0 model.validation.bootstrap=10 "
    "model.validation.compare=false"
)
KILLER = """
import os, signal, sys
from qusnet.training.callbacks import AtomicCheckpoints
from qusnet.training.entry import main

left, save = int(sys.argv.pop(1)), AtomicCheckpoints.save_checkpoint

def save_then_die(*arguments, **options):
    global left
    save(*arguments, **options)
    left -= 1
    if not left:
        os.kill(os.getpid(), signal.SIGKILL)

AtomicCheckpoints.save_checkpoint = save_then_die
main()
"""
ON_CPU = "trainer.accelerator=cpu trainer.enable_progress_bar=false"


def command(words):
    subprocess.run([sys.executable, "-m", "qusnet", *words.split()], check=True)


def write_scan():
    parts = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(2, 240, 40)), (0, 1.5, 0.8))
    carrier = np.exp(2j * np.pi * 0.2 * np.arange(240))[:, None]
    np.savez("scan.npz", rf=(5000 * (parts[0] + 1j * parts[1]) * carrier).real.astype(np.int16), fs=4e6, pitch=5e-5)


def write_deeplab():
    """Its smallest backbone has 11 million weights, so they repeat, and the file is compressed."""
    torch.manual_seed(0)
    network = DeepLab("mobilenet_v3_large")
    for weights in network.parameters():
        if weights.ndim > 1:
            weights.data = weights.flatten()[torch.arange(weights.numel()) % 61].view_as(weights)
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = None
    with torch.no_grad():
        network(network.prepare({"signal": torch.randn(8, 64, 24, dtype=torch.complex64)}))
        wild = Model(network).predict(qusnet.load_scan("scan.npz"))
    # Untrained, its answers are far from any tissue's.
    network.model.classifier[-1].weight.data /= 2 * max(np.abs(values).max() for values in wild.values())
    network.model.classifier[-1].bias.data.fill_(0.8)
    network.mark_trained("train")
    save_network(network, Path("models/deeplab.safetensors"))


def write_models(work):
    Path("models").mkdir()
    for name, settings in MODELS.items():
        command(f"train {settings} {ON_CPU} hydra.run.dir={work}/{name}")
        shutil.copy(work / name / "model.safetensors", f"models/{name}.safetensors")
    write_deeplab()
    write_answers()


def write_answers():
    scan = qusnet.load_scan("scan.npz")
    answers = {
        f"{path.stem}/{name}": values[0, ::8, ::2]
        for path in Path("models").glob("*.safetensors")
        for name, values in qusnet.load_model(path).predict(scan).items()
    }
    np.savez("models/answers.npz", **answers)
    large = Path("models/deeplab.safetensors")
    large.with_suffix(".safetensors.xz").write_bytes(lzma.compress(large.read_bytes()))
    large.unlink()


def write_stopped_runs(work):
    for name, (settings, checkpoints) in STOPPED.items():
        overrides = f"{settings} {ON_CPU} hydra.run.dir=stopped/{name}".split()
        subprocess.run([sys.executable, "-c", KILLER, str(checkpoints), *overrides], check=False)
        finished = shutil.copytree(f"stopped/{name}", work / f"finished_{name}")
        command(f"train resume={finished}")
        shutil.copy(finished / "model.safetensors", f"stopped/{name}_finished.safetensors")


def write_outcomes(work):
    Path("outcome").mkdir()
    command("simulate cohort --patients 2 --slices 1 --shape 48x40 --seed 7 --out results/simulate")
    for head in HEADS:
        command(f"train {OUTCOME} model.head={head} {ON_CPU} hydra.run.dir={work}/{head}")
        shutil.copy(work / head / "model.safetensors", f"outcome/{head}.safetensors")
        command(f"predict outcome/{head}.safetensors results/simulate/cohort.csv --out {work}/{head}_predicted")
        shutil.copy(work / f"{head}_predicted/tumours.csv", f"outcome/{head}.csv")
    shutil.copytree(work / "bayes/cohort", "stopped/outcome/cohort")
    shutil.copy(work / "bayes/config.yaml", "stopped/outcome")
    shutil.copy(work / "bayes/metrics.json", "stopped/outcome_finished.json")


def write_results():
    command("map scan.npz --parameters nakagami_m --stride 4x2 --export mat,nii --out results/map")
    command("features results/simulate/cohort.csv --laws nakagami --scales 2 --out results/features")
    command("predict outcome/bayes.safetensors results/simulate/cohort.csv --out results/predict")


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir()
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(folder):
        write_scan()
        write_models(Path(scratch))
        write_stopped_runs(Path(scratch))
        write_outcomes(Path(scratch))
        write_results()
