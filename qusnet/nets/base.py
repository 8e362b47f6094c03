"""What training and prediction expect of a network."""

import inspect
from collections.abc import Iterable
from typing import Any, ClassVar, Self

from torch import Tensor, nn

from qusnet.batch import Batch
from qusnet.scan.grid import Grid


class Network(nn.Module):
    """A module that a model file can name. Its constructor's arguments must be plain values, since they are saved.

    Subclassing registers the class, so importing your own module is all that loading its models takes.
    """

    registry: ClassVar[dict[str, type["Network"]]] = {}

    grid: Grid
    """The sampling that scans are brought to."""
    stages: tuple[str, ...] = ("train",)
    """Trained one after another; the last builds on all the others."""
    coarsest: float = 0.0
    """Scans with fewer samples per resolution cell, along either axis, are refused."""
    trained: tuple[str, ...] = ()
    """The stages that have been trained, in order."""
    arguments: dict[str, Any]
    """What the constructor was given, by name and with its defaults, which a model file records."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        Network.registry[cls.__name__] = cls

    def __new__(cls, *values: Any, **named: Any) -> Self:
        """Record the `arguments` here, so that no subclass has to."""
        network = super().__new__(cls)
        bound = inspect.signature(network.__init__).bind_partial(*values, **named)  # type: ignore[misc]
        bound.apply_defaults()
        # A subclass without a constructor of its own shows those of `nn.Module`, which are no settings.
        arguments = {name: value for name, value in bound.arguments.items() if name not in ("args", "kwargs")}
        network.__dict__["arguments"] = arguments  # past `nn.Module.__setattr__`, since the module is not set up yet
        return network

    def prepare(self, batch: Batch) -> Batch:
        """The inputs of `forward`. Augmentation comes after this and acts on `image`, so statistics belong here."""
        return batch

    @property
    def answering(self) -> str:
        """The stage whose output is the network's answer: the last that has been trained."""
        return (self.trained or self.stages)[-1]

    def mark_trained(self, stage: str) -> None:
        """Record a stage as trained. That outdates the last stage, which builds on it."""
        done = set(self.trained)
        done.discard(self.stages[-1])
        done.add(stage)
        self.trained = tuple(name for name in self.stages if name in done)

    def for_prediction(self) -> Self:
        """A network with the same answers, which may be faster but cannot be trained or saved."""
        return self

    def observe(self, stage: str, batches: Iterable[Batch]) -> None:
        """Set a stage up before its first training, for instance by scaling its inputs to some prepared batches."""

    def trainable(self, stage: str) -> nn.Module:
        """The part that learns in a stage. Everything else is frozen."""
        return self

    def forward(self, inputs: Batch, stage: str | None = None) -> Tensor:
        """The output of a stage, by default the answering one, for what `prepare` made."""
        raise NotImplementedError


class Classifier(Network):
    """Maps a patch to (batch,) logits of fully developed speckle.

    Further columns of a (batch, n) result are trained on the same label; the first is the answer.
    """

    patch: tuple[int, int]
    """Size of a patch on the grid."""
    extra_outputs: tuple[str, ...] = ()
    """Names of those further columns."""
    smallest: tuple[int, int] | None = None
    """The smallest frame that it takes whole in place of a patch, if any."""

    def once(self, inputs: Batch) -> Tensor:
        """The logits without any averaging over reflections, for patches whose overlap averages them already."""
        return self(inputs)


class FrameClassifier(Classifier):
    """A classifier that also reads whole frames in one pass, so that it needs no overlapping patches."""

    def logit_map(self, frames: Batch) -> Tensor:
        """(batch, depth, lines) logits; NaN where too little around is valid."""
        raise NotImplementedError


class Mapper(Network):
    """Maps a frame to (batch, outputs, rows, columns), on any even grid over the frame."""

    outputs: tuple[str, ...]
    """Names of the maps, in the order of their channels."""
    multiple: int = 1
    """Frames are padded to a multiple of this."""
    reach: int = 256
    """From how many samples away one can affect a result, which sets the overlap of tiles."""
