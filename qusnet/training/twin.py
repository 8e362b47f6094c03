"""`finetune=probe`: tuning a model on a probe's simulated twin, and keeping the result only if it is better."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from qusnet.batch import tensors_of
from qusnet.errors import InputError
from qusnet.nets.base import FrameClassifier, Mapper, Network
from qusnet.scan.grid import stretch
from qusnet.simulate.frames.labelled import FramePatches
from qusnet.simulate.frames.source import WholeFrames
from qusnet.simulate.sheet_files import load_probe
from qusnet.training.data import BatchData, SimulatedData
from qusnet.training.tasks import with_targets

_STANDARD_ERRORS = 2  # by which the error must fall, over the held-out frames
_LEAST_GAIN = 0.02  # of the error; less is not worth a model that serves one probe


class TwinData(SimulatedData):
    """Frames of a probe's twins: whole for a map network, and cut into patches for a classifier.

    Sizes count frames, and the other arguments are those of `SimulatedData`.
    """

    reread = ("train", "val", "test")

    def __init__(
        self,
        probe: Mapping[str, Any] | str | None,
        train: int,
        val: int,
        test: int,
        batch_size: int,
        seed: int = 0,
        reuse: int = 1,
    ) -> None:
        if probe is None:
            raise InputError("a twin needs its probe: add probe=NAME or probe=FILE")
        self.sheet = load_probe(probe)
        super().__init__(WholeFrames, train, val, test, batch_size, seed, reuse=reuse)
        self._in_frames = dict(self.sizes), batch_size

    def bind(self, network: Network) -> None:
        if isinstance(network, Mapper):
            self._build, per_frame = partial(WholeFrames, probe=self.sheet, independent=0, group=1), 1
        elif isinstance(network, FrameClassifier):
            self._build, per_frame = partial(FramePatches, probe=self.sheet), FramePatches.group
        else:
            raise InputError("a twin tunes a model that reads whole frames: give init=maps or init=density")
        sizes, batch_size = self._in_frames
        self.sizes = {split: size * per_frame for split, size in sizes.items()}
        self.batch_size = batch_size * per_frame
        super().bind(network)


@torch.no_grad()
def _squared_errors(network: Network, data: BatchData, device: torch.device) -> NDArray:
    """(2, frames) of the test set: each one's sum of squared errors, and how many values that is of."""
    network = network.to(device).eval()
    parts = []
    for batch in data.batches("test", device):
        inputs = with_targets(network, batch)
        outputs = network(inputs)
        if isinstance(network, Mapper):
            truth = tensors_of(batch)[network.outputs[0]]
            squares = (stretch(outputs[:, 0], truth.shape) - truth).square()  # NaN where there is no truth
            parts.append(torch.stack([squares.nansum((1, 2)), squares.isfinite().sum((1, 2))]))
        else:  # patches of one frame share their scanner
            squares = (outputs.reshape(len(outputs), -1)[:, 0].sigmoid() - inputs["label"]).square()
            parts.append(torch.stack([squares, torch.ones_like(squares)]).unflatten(1, (-1, data.group)).sum(2))
    return torch.cat(parts, 1).double().cpu().numpy()


@dataclass(frozen=True)
class Verdict:
    """The error on held-out frames `before` and `after` tuning, what that `measure` is, and whether tuning `helped`."""

    measure: str
    before: float
    after: float
    helped: bool

    @property
    def sentence(self) -> str:
        change = f"On held-out frames of the twin, the {self.measure} went from {self.before:.3f} to {self.after:.3f}"
        kept = "tuned weights are kept" if self.helped else "gain is not clear, so the original weights are kept"
        return f"{change} ({self.after / self.before - 1:+.0%}). The {kept}."

    @property
    def metrics(self) -> dict[str, float]:
        return {"tuning/error_before": self.before, "tuning/error_after": self.after, "tuning/kept": float(self.helped)}


def judge(original: Network, tuned: Network, data: BatchData, device: torch.device) -> Verdict:
    """Both see the same frames, so it is each frame's difference that counts."""
    (before, counts), (after, _) = (_squared_errors(network, data, device) for network in (original, tuned))
    gains = before - after
    is_clear = gains.mean() > _STANDARD_ERRORS * gains.std() / np.sqrt(len(gains))
    error_before, error_after = (float(np.sqrt(squares.sum() / counts.sum())) for squares in (before, after))
    return Verdict(
        measure="RMSE of log10 alpha" if isinstance(tuned, Mapper) else "RMSE of p_fds",
        before=error_before,
        after=error_after,
        helped=bool(is_clear and error_after < (1 - _LEAST_GAIN) * error_before),
    )
