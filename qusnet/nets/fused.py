"""The density classifiers of Tehrani et al.: a CNN, an MLP on patch statistics, their fusion, and classical heads."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from qusnet.batch import Batch
from qusnet.errors import InputError, unknown
from qusnet.nets.base import Classifier
from qusnet.nets.blocks import Residual, conv_block
from qusnet.nets.heads import HEADS
from qusnet.scan.grid import Grid
from qusnet.scan.signal import magnitude
from qusnet.stats import moments
from qusnet.stats.sums import PatchSums

FEATURES = ("R", "S", "entropy", "T")
CHANNELS = {"A": lambda image: image, "AlnA": lambda image: image * image.clamp(min=1e-30).log()}


def patch_features(envelope: Tensor, exponent: float = 0.5) -> Tensor:
    """(batch, depth, lines) envelopes -> (batch, 4) values of `FEATURES`; R and S are of A^exponent."""
    sums = PatchSums(envelope.flatten(1).contiguous(), exponent, histogram=True)
    features = [
        moments.snr(sums, exponent),
        moments.skewness(sums, exponent),
        moments.entropy(sums),
        moments.t_statistic(sums),
    ]
    return torch.stack([feature.float() for feature in features], 1)


class Branch(nn.Module):
    """Hidden features, and a linear output for training them alone."""

    def __init__(self, hidden: nn.Module, width: int) -> None:
        super().__init__()
        self.hidden, self.output = hidden, nn.Linear(width, 1)


def _cnn(channels: int, widths: Sequence[int], stem_stride: int, dropout: float) -> Branch:
    layers: list[nn.Module] = [conv_block(channels, widths[0], (stem_stride, 1), (stem_stride // 2 * 2 + 3, 3))]
    for before, after in pairwise(widths):
        layers += [Residual(before, after), conv_block(after, after), nn.AvgPool2d(2, ceil_mode=True)]
    layers += [conv_block(widths[-1], widths[-1]), nn.AdaptiveAvgPool2d(1), nn.Flatten()]
    return Branch(nn.Sequential(*layers, nn.Linear(widths[-1], 64), nn.ReLU(), nn.Dropout(dropout)), 64)


class MinMax(nn.Module):
    """Scales each feature by its extremes in training."""

    limits: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("limits", torch.tensor([[0.0] * len(FEATURES), [1.0] * len(FEATURES)]))

    def forward(self, features: Tensor) -> Tensor:
        return (features - self.limits[0]) / (self.limits[1] - self.limits[0])


def _mlp(dropout: float) -> Branch:
    first = (MinMax(), nn.Linear(len(FEATURES), 128), nn.BatchNorm1d(128), nn.Tanh())
    return Branch(nn.Sequential(*first, nn.Linear(128, 32), nn.BatchNorm1d(32), nn.Tanh(), nn.Dropout(dropout)), 32)


class FusedClassifier(Classifier):
    """A residual CNN on the envelope and an MLP on its statistics, joined by a linear head.

    Args:
        channels: The CNN's inputs, from ``A`` and ``AlnA``; with none there is only the MLP.
        statistics: Whether there is an MLP.
        exponent: R and S are taken of the envelope to this power.
        widths: Channels of the stem and of each residual block.
        stem_stride: Stride of the first convolution along depth, where the paper's data are oversampled.
        cell: Samples per resolution cell of the training data, which scans are resampled to.
    """

    def __init__(
        self,
        channels: Sequence[str] = ("A", "AlnA"),
        statistics: bool = True,
        exponent: float = 0.5,
        widths: Sequence[int] = (16, 32, 64, 64),
        stem_stride: int = 1,
        dropout: float = 0.3,
        patch: Sequence[int] = (256, 32),
        cell: Sequence[float] = (16.4, 3.0),
    ) -> None:
        super().__init__()
        for name in set(channels) - set(CHANNELS):
            raise unknown("channel", name, CHANNELS)
        if not channels and not statistics:
            raise InputError("the classifier needs image channels, statistics or both")
        self.channels, self.exponent = tuple(channels), exponent
        self.patch = (patch[0], patch[1])
        self.grid = Grid((cell[0], cell[1]), upsample=True)
        self.parts = nn.ModuleDict()
        if channels:
            self.parts["cnn"] = _cnn(len(channels), widths, stem_stride, dropout)
        if statistics:
            self.parts["mlp"] = _mlp(dropout)
        if channels and statistics:
            self.parts["fusion"] = nn.Linear(64 + 32, 1)
        self.stages = tuple(self.parts)

    def prepare(self, batch: Batch) -> Batch:
        envelope = magnitude(batch["signal"])
        low, high = envelope.amin((1, 2), keepdim=True), envelope.amax((1, 2), keepdim=True)
        return {"image": (envelope - low) / (high - low), "features": patch_features(envelope, self.exponent)}

    def observe(self, stage: str, batches: Iterable[Batch]) -> None:
        if stage == "mlp":
            extremes = torch.cat([batch["features"] for batch in batches]).aminmax(dim=0)
            self.get_buffer("parts.mlp.hidden.0.limits").copy_(torch.stack(extremes))
        if stage == "fusion":  # start from the mean of the branches' own answers
            cnn, mlp = (self.get_submodule(f"parts.{name}.output").state_dict() for name in ("cnn", "mlp"))
            self.parts[stage].load_state_dict(
                {"weight": torch.cat([cnn["weight"], mlp["weight"]], 1) / 2, "bias": (cnn["bias"] + mlp["bias"]) / 2}
            )

    def trainable(self, stage: str) -> nn.Module:
        return self.parts[stage]

    def embed(self, inputs: Batch, stage: str | None = None) -> Tensor:
        """The hidden features that a stage's output reads."""
        stage = stage or self.answering
        if stage == "fusion":
            return torch.cat([self.embed(inputs, "cnn"), self.embed(inputs, "mlp")], 1)
        if stage == "mlp":
            values = inputs["features"]
        else:
            channels_last = torch.stack([CHANNELS[name](inputs["image"]) for name in self.channels], 3)
            values = channels_last.movedim(3, 1)
        return self.parts[stage].get_submodule("hidden")(values)

    def forward(self, inputs: Batch, stage: str | None = None) -> Tensor:
        stage = stage or self.answering
        output = self.parts[stage] if stage == "fusion" else self.parts[stage].get_submodule("output")
        return output(self.embed(inputs, stage))[:, 0]


class ClassicalClassifier(Classifier):
    """One of `HEADS` on the patch statistics."""

    def __init__(
        self,
        head: str = "svm",
        exponent: float = 0.5,
        patch: Sequence[int] = (256, 32),
        cell: Sequence[float] = (16.4, 3.0),
    ) -> None:
        super().__init__()
        if head not in HEADS:
            raise unknown("head", head, HEADS)
        self.head, self.exponent = HEADS[head](), exponent
        self.patch = (patch[0], patch[1])
        self.grid = Grid((cell[0], cell[1]), upsample=True)

    def prepare(self, batch: Batch) -> Batch:
        return {"features": patch_features(magnitude(batch["signal"]), self.exponent)}

    def forward(self, inputs: Batch, stage: str | None = None) -> Tensor:
        return self.head(inputs["features"]).float()
