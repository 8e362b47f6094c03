"""Simulation, training steps and inference."""

import math
from collections.abc import Iterator
from functools import partial

import torch
from against_pymust import simus_seconds
from timing import Row, envelope, seconds

import qusnet
from qusnet.nets.deeplab import DeepLab
from qusnet.nets.fused import FusedClassifier
from qusnet.simulate.field import beam_at
from qusnet.simulate.hk import HKScenes
from qusnet.simulate.patches import FieldPatches
from qusnet.simulate.phantom import Phantom
from qusnet.simulate.probe import PRESETS
from qusnet.simulate.random import Streams
from qusnet.training.augment import DeviceAugment
from qusnet.training.tasks import with_targets


def phantom(scale: float, device: str = "cpu") -> Iterator[Row]:
    block = Phantom(PRESETS["paper"], width=0.03 * scale)

    def simulate() -> None:
        beam_at.cache_clear()
        block.scan(Streams([0], device))

    field, ours = block.field(), seconds(simulate)
    scatterers = block.density * block.height * block.width * 1e-3 / field.focal_cell
    work = f"Phantom, 30 x {30 * scale:g} x 1 mm, {field.shape[1]} lines, {device}"
    yield Row(work, "one second per 30 mm", ours, max(scale, 1), 1)
    if scale == 1 and device == "cpu":
        yield Row(work, "PyMUST simus, extrapolated", ours, simus_seconds(2000) * scatterers / 2000 * field.shape[1], 2)


def training_steps(scale: float, device: str = "cpu") -> Iterator[Row]:
    """Making a batch should take at most a quarter of the whole step."""
    cnn, small = FusedClassifier(), FusedClassifier(widths=(16, 16, 32), stem_stride=4)
    cases = {
        "CNN": (cnn, FieldPatches(cnn.grid), 64),
        "narrow CNN": (small, FieldPatches(cnn.grid), 64),
        "DeepLabV3-ResNet50": (DeepLab(), HKScenes(), 16 if device == "cuda" else 4),
        "DeepLabV3-MobileNet": (DeepLab("mobilenet_v3_large"), HKScenes(), 8),
    }
    if scale != 1:  # the network with the least work per sample is the hardest case
        cases = {"narrow CNN": (small, FieldPatches(cnn.grid), round(64 * scale))}
    for name, (network, source, batch) in cases.items():
        network.to(device, memory_format=torch.channels_last)
        optimizer = torch.optim.Adam(network.parameters())

        def make(network=network, source=source, batch=batch) -> dict[str, torch.Tensor]:  # noqa: ANN001
            streams = Streams(list(range(batch)), device)
            return DeviceAugment(noise=0.02)(with_targets(network, source(streams)), streams)

        def step(network=network, optimizer=optimizer, make=make) -> None:  # noqa: ANN001
            inputs = make()
            with torch.autocast(device, torch.bfloat16, enabled=device == "cuda"):
                network(inputs, network.stages[0]).square().mean().backward()
            optimizer.step()
            optimizer.zero_grad()

        whole = seconds(step)
        yield Row(
            f"Batch of {batch} for {name}, {device}",
            "the whole step",
            seconds(make),
            whole,
            4,
            f"{batch / whole:.0f} samples per second",
        )


def inference(scale: float, device: str = "cpu") -> Iterator[Row]:
    frame = torch.from_numpy(envelope(max(round(256 * scale), 64), 128)).to(device)
    scan = qusnet.Scan(frame)
    deeplab = DeepLab().eval().to(device, memory_format=torch.channels_last)
    predict = partial(qusnet.load_model("maps").predict, scan)
    with torch.no_grad():
        baseline = seconds(lambda: deeplab({"image": frame[None]}))
    yield Row(
        f"maps model, {len(frame)} x 128, {device}",
        "DeepLabV3-ResNet50",
        seconds(predict),
        baseline,
        10,
        f"log10 alpha off by {float((predict()['hk_log10_alpha'] - math.log10(3)).abs().median()):.2f}",
    )
