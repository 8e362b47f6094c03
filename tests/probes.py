"""Parts that the training tests plug in through the config."""

import os
import signal

import torch
from pytorch_lightning.utilities import rank_zero_only

from qusnet.nets.base import Mapper
from qusnet.nets.fused import FusedClassifier
from qusnet.scan.grid import Grid
from qusnet.simulate.hk import HKPatches

_steps = 0


class Watched(FusedClassifier):
    """Records each rank's batches and weights, and can be killed or diverge at a given training step."""

    def forward(self, inputs, stage=None):
        global _steps
        if torch.is_grad_enabled():
            _steps += 1
            if _steps == int(os.environ.get("KILL_AT", 0)):
                os.kill(os.getpid(), signal.SIGKILL)
            if "WATCH" in os.environ:
                weights = sum(values.double().sum().item() for values in self.parameters())
                with open(f"{os.environ['WATCH']}/rank{rank_zero_only.rank}", "a") as file:  # noqa: PTH123
                    print(stage, weights, *inputs["features"][:, 0].tolist(), file=file)
        return super().forward(inputs, stage) * (torch.nan if _steps >= int(os.environ.get("NAN_FROM", 1 << 30)) else 1)


def fussy_source(shape, fails=False):
    if fails:
        raise RuntimeError("this job was meant to fail")
    return HKPatches(shape)


class Brightness(Mapper):
    """Its one output is nothing that qusnet knows."""

    grid = Grid((1, 1))
    outputs = ("brightness",)

    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Conv2d(1, 1, 1)

    def forward(self, inputs, stage=None):
        return self.layer(inputs["signal"].abs()[:, None])


def brightness_source():
    def source(streams):
        envelope = streams.complex_normal((40, 24)).abs()
        return {"signal": envelope, "brightness": envelope / 2}

    return source
