"""Parts that the training tests plug in through the config."""

import os
import signal

import torch
from pytorch_lightning.utilities import rank_zero_only

from qusnet.nets.fused import FusedClassifier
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
