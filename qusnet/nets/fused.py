"""The density classifiers of Tehrani et al.: a CNN, an MLP on patch statistics, their fusion, and classical heads."""

from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import cast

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

_PAPER_PATCH = (256, 32)
_PAPER_CELL = (16.4, 3.0)  # samples and lines per resolution cell, as the simulator's "paper" probe gives them
_CNN_FEATURES = 64  # the widths of the hidden layers are the paper's
_MLP_WIDTH, _MLP_FEATURES = 128, 32
_LEAST_AMPLITUDE = 1e-30  # scaling a patch to [0, 1] makes a zero, where A ln A would be NaN


def _a_ln_a(image: Tensor) -> Tensor:
    return image * image.clamp(min=_LEAST_AMPLITUDE).log()


CHANNELS: dict[str, Callable[[Tensor], Tensor]] = {"A": lambda image: image, "AlnA": _a_ln_a}
"""What the CNN can read, from the amplitude A."""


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
        self.hidden = hidden
        self.output = nn.Linear(width, 1)


def _cnn(channels: int, widths: Sequence[int], stem_stride: int, dropout: float) -> Branch:
    stem_height = 2 * (stem_stride // 2) + 3  # odd, and longer than the stride, so that no sample is skipped
    layers = nn.Sequential(conv_block(channels, widths[0], stride=(stem_stride, 1), size=(stem_height, 3)))
    for before, after in pairwise(widths):
        layers.extend([Residual(before, after), conv_block(after, after), nn.AvgPool2d(2, ceil_mode=True)])
    last = widths[-1]
    layers.extend([conv_block(last, last), nn.AdaptiveAvgPool2d(1), nn.Flatten()])
    layers.extend([nn.Linear(last, _CNN_FEATURES), nn.ReLU(), nn.Dropout(dropout)])
    return Branch(layers, _CNN_FEATURES)


class MinMax(nn.Module):
    """Scales each feature by its extremes in training."""

    limits: Tensor
    """(2, features): the lowest values, then the highest."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("limits", torch.tensor([[0.0] * len(FEATURES), [1.0] * len(FEATURES)]))

    def forward(self, features: Tensor) -> Tensor:
        low, high = self.limits
        return (features - low) / (high - low)


def _mlp(dropout: float) -> Branch:
    layers = nn.Sequential(
        MinMax(),
        nn.Linear(len(FEATURES), _MLP_WIDTH),
        nn.BatchNorm1d(_MLP_WIDTH),
        nn.Tanh(),
        nn.Linear(_MLP_WIDTH, _MLP_FEATURES),
        nn.BatchNorm1d(_MLP_FEATURES),
        nn.Tanh(),
        nn.Dropout(dropout),
    )
    return Branch(layers, _MLP_FEATURES)


class FusedClassifier(Classifier):
    """A residual CNN on the envelope and an MLP on its statistics, joined by a linear head.

    Its stages are ``cnn``, ``mlp`` and ``fusion``, as far as it has those parts.

    Args:
        channels: The CNN's inputs, from ``A`` and ``AlnA``; with none there is only the MLP.
        statistics: Whether there is an MLP.
        exponent: R and S are taken of the envelope to this power.
        widths: Channels of the stem and of each residual block.
        stem_stride: Stride of the first convolution along depth, where the paper's data are oversampled.
        dropout: Before the output of each branch.
        patch: Samples and lines in a patch.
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
        patch: Sequence[int] = _PAPER_PATCH,
        cell: Sequence[float] = _PAPER_CELL,
    ) -> None:
        super().__init__()
        for name in channels:
            if name not in CHANNELS:
                raise unknown("channel", name, CHANNELS)
        if not channels and not statistics:
            raise InputError("the classifier needs image channels, statistics or both")
        self.channels = tuple(channels)
        self.exponent = exponent
        self.patch = (patch[0], patch[1])
        self.grid = Grid((cell[0], cell[1]), upsample=True)
        self.parts = nn.ModuleDict()
        if channels:
            self.parts["cnn"] = _cnn(len(channels), widths, stem_stride, dropout)
        if statistics:
            self.parts["mlp"] = _mlp(dropout)
        if channels and statistics:
            self.parts["fusion"] = nn.Linear(_CNN_FEATURES + _MLP_FEATURES, 1)
        self.stages = tuple(self.parts)

    def prepare(self, batch: Batch) -> Batch:
        envelope = magnitude(batch["signal"])
        low, high = envelope.amin((1, 2), keepdim=True), envelope.amax((1, 2), keepdim=True)
        return Batch(image=(envelope - low) / (high - low), features=patch_features(envelope, self.exponent))

    def _branch(self, stage: str) -> Branch:
        return cast(Branch, self.parts[stage])

    def observe(self, stage: str, batches: Iterable[Batch]) -> None:
        if stage == "mlp":
            extremes = torch.cat([batch["features"] for batch in batches]).aminmax(dim=0)
            scaling = next(layer for layer in self.modules() if isinstance(layer, MinMax))
            scaling.limits.copy_(torch.stack(extremes))
        if stage == "fusion":  # start from the mean of the branches' own answers
            cnn, mlp = self._branch("cnn").output, self._branch("mlp").output
            with torch.no_grad():
                weight = torch.cat([cnn.weight, mlp.weight], 1) / 2
                bias = (cnn.bias + mlp.bias) / 2
            self.parts["fusion"].load_state_dict({"weight": weight, "bias": bias})

    def trainable(self, stage: str) -> nn.Module:
        return self.parts[stage]

    def embed(self, inputs: Batch, stage: str | None = None) -> Tensor:
        """The (batch, n) hidden features that a stage's output reads."""
        stage = stage or self.answering
        if stage == "fusion":
            return torch.cat([self.embed(inputs, "cnn"), self.embed(inputs, "mlp")], 1)
        if stage == "mlp":
            return self._branch(stage).hidden(inputs["features"])
        images = [CHANNELS[name](inputs["image"]) for name in self.channels]
        channels_last = torch.stack(images, 3).movedim(3, 1)  # (batch, channels, depth, lines), in the faster layout
        return self._branch(stage).hidden(channels_last)

    def forward(self, inputs: Batch, stage: str | None = None) -> Tensor:
        """(batch,) logits of a stage, by default the answering one."""
        stage = stage or self.answering
        output = self.parts["fusion"] if stage == "fusion" else self._branch(stage).output
        return output(self.embed(inputs, stage))[:, 0]


class ClassicalClassifier(Classifier):
    """One of `HEADS` on the patch statistics. The other arguments are those of `FusedClassifier`."""

    def __init__(
        self,
        head: str = "svm",
        exponent: float = 0.5,
        patch: Sequence[int] = _PAPER_PATCH,
        cell: Sequence[float] = _PAPER_CELL,
    ) -> None:
        super().__init__()
        if head not in HEADS:
            raise unknown("head", head, HEADS)
        self.head = HEADS[head]()
        self.exponent = exponent
        self.patch = (patch[0], patch[1])
        self.grid = Grid((cell[0], cell[1]), upsample=True)

    def prepare(self, batch: Batch) -> Batch:
        return Batch(features=patch_features(magnitude(batch["signal"]), self.exponent))

    def forward(self, inputs: Batch, stage: str | None = None) -> Tensor:
        return self.head(inputs["features"]).float()
