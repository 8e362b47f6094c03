"""DataModules whose batches are made on the training device.

Loaders yield only sample numbers. A sample depends on (seed, split, epoch, index) alone, so ranks never overlap,
validation is fixed, and a resumed run continues the same stream.
"""

import inspect
import random
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import pytorch_lightning as pl
import torch

from qusnet.batch import Batch
from qusnet.errors import InputError
from qusnet.nets.base import Classifier, Network
from qusnet.simulate.random import Streams, key_of

Source = Callable[[Streams], Batch]
"""Makes one sample per stream. An optional `group` attribute says how many consecutive samples are made together."""

_KEPT_BYTES = 1 << 32  # samples that will be asked for again are kept, up to this much


@dataclass(frozen=True)
class Request:
    split: str
    epoch: int
    indices: list[int]


class Loader:
    """One rank's share of a split. Every rank gets as many batches; repeats that pad validation are dropped later."""

    def __init__(self, data: "BatchData", split: str, rank: int = 0, ranks: int = 1) -> None:
        self.data, self.split, self.rank, self.ranks = data, split, rank, ranks

    def __len__(self) -> int:
        per_step = self.data.batch_size * self.ranks
        size = self.data.sizes[self.split]
        return max(size // per_step, 1) if self.split == "train" else -(-size // per_step)

    def __iter__(self) -> Iterator[Request]:
        data, batch = self.data, self.data.batch_size
        if self.split == "train":
            epoch = data.trainer.current_epoch if data.trainer else 0
            order, first, stride = data.order(epoch, self.rank, self.ranks), 0, batch
        else:
            epoch = 0
            order, first, stride = list(range(data.sizes[self.split])), self.rank * batch, self.ranks * batch
        for start in range(first, first + len(self) * stride, stride):
            yield Request(self.split, epoch, order[start : start + batch] or order[:batch])


class BatchData(pl.LightningDataModule):
    """A subclass fills `sizes` in `bind` and implements `make`. Splits other than train and val are test sets."""

    simulated = False
    """Whether pictures of the data may be uploaded without asking."""
    notes: tuple[str, ...] = ()
    """For the report."""

    def __init__(self, batch_size: int, seed: int) -> None:
        super().__init__()
        self.batch_size, self.seed, self.group = batch_size, seed, 1
        self.sizes: dict[str, int] = {}

    def bind(self, network: Network) -> None:
        """Get ready to serve data on this network's grid."""
        raise NotImplementedError

    def make(self, request: Request, device: torch.device) -> Batch:
        raise NotImplementedError

    def order(self, epoch: int, rank: int, ranks: int) -> list[int]:
        """A rank's training indices, shuffled in whole groups. Its share is fixed, so it can keep what it has made."""
        count = self.sizes["train"] // self.group
        # An unbroken run, since a subclass may alternate classes by index.
        start, stop = rank * count // ranks, (rank + 1) * count // ranks
        groups = list(range(start, stop)) or [start]
        random.Random(key_of(self.seed, "order", epoch)).shuffle(groups)
        return [group * self.group + offset for group in groups for offset in range(self.group)]

    def streams(self, request: Request, device: torch.device, purpose: str) -> Streams:
        return Streams(
            [key_of(self.seed, request.split, request.epoch, index, purpose) for index in request.indices], device
        )

    def batches(self, split: str, device: torch.device) -> Iterator[Batch]:
        """A whole split, outside a trainer."""
        return (self.make(request, device) for request in Loader(self, split))

    def _loader(self, split: str) -> Loader:
        assert self.trainer is not None
        return Loader(self, split, self.trainer.global_rank, self.trainer.world_size)

    def train_dataloader(self) -> Loader:
        return self._loader("train")

    def val_dataloader(self) -> Loader:
        return self._loader("val")

    def transfer_batch_to_device(self, batch: Request, device: torch.device, dataloader_idx: int) -> dict[str, Any]:
        return {**self.make(batch, device), "request": batch}


class SimulatedData(BatchData):
    """Batches from a simulator.

    Args:
        source: Builds the `Source`; see `source_for`.
        train: Samples in an epoch, over all ranks.
        val: Validation samples.
        test: Samples in each test set.
        tests: Test sets by name, as settings that differ from the training source's.
        reuse: Epochs for which the same training samples serve, in a new order and with new augmentation.
    """

    simulated = True

    def __init__(
        self,
        source: Callable[..., Source],
        train: int,
        val: int,
        test: int,
        batch_size: int,
        seed: int = 0,
        tests: Mapping[str, Mapping[str, Any]] | None = None,
        reuse: int = 1,
    ) -> None:
        super().__init__(batch_size, seed)
        if min(train, batch_size) < 2 or min(val, test, reuse) < 1:
            raise InputError(
                "data.train and data.batch_size must be at least 2, and data.val, data.test and data.reuse at least 1"
            )
        self._build, self.reuse = source, reuse
        self._settings = {"train": {}, "val": {}, **(tests or {"test": {}})}
        self.sizes = {**dict.fromkeys(self._settings, test), "train": train, "val": val}
        self._kept: dict[tuple[str, int], Batch] = {}
        self._generation = self._kept_bytes = 0

    def bind(self, network: Network) -> None:
        self.sources = {split: source_for(self._build, network, settings) for split, settings in self._settings.items()}
        self.group = getattr(self.sources["train"], "group", 1)
        if any(size % self.group for size in (self.batch_size, *self.sizes.values())):
            raise InputError(
                f"data.batch_size, train, val and test must be multiples of data.source.group, which is {self.group}"
            )

    def make(self, request: Request, device: torch.device) -> Batch:
        def simulate(indices: list[int], generation: int) -> Batch:
            return self.sources[request.split](
                self.streams(Request(request.split, generation, indices), device, "sample")
            )

        generation = request.epoch // self.reuse
        if request.split == "train" and self.reuse == 1:
            return simulate(request.indices, generation)
        if request.split == "train" and generation != self._generation:
            self._kept = {key: group for key, group in self._kept.items() if key[0] != "train"}
            self._generation = generation
            self._kept_bytes = sum(map(_bytes, self._kept.values()))

        firsts = request.indices[:: self.group]
        groups = {first: self._kept[request.split, first] for first in firsts if (request.split, first) in self._kept}
        missing = [first for first in firsts if first not in groups]
        if missing:
            made = simulate([first + offset for first in missing for offset in range(self.group)], generation)
            for number, first in enumerate(missing):
                groups[first] = {
                    name: values[number * self.group : (number + 1) * self.group] for name, values in made.items()
                }
                if request.split in ("train", "val") and self._kept_bytes < _KEPT_BYTES:
                    self._kept[request.split, first] = groups[first]
                    self._kept_bytes += _bytes(groups[first])
        return {name: torch.cat([groups[first][name].to(device) for first in firsts]) for name in groups[firsts[0]]}


def _bytes(batch: Batch) -> int:
    return sum(values.nbytes for values in batch.values())


def source_for(build: Callable[..., Source], network: Network, settings: Mapping[str, Any]) -> Source:
    """Build a source, passing the network's `grid` and its patch `shape` if it takes them."""
    offered = {"grid": network.grid, **({"shape": network.patch} if isinstance(network, Classifier) else {})}
    taken = inspect.signature(build).parameters
    return build(**{**{name: value for name, value in offered.items() if name in taken}, **settings})
