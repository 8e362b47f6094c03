"""LightningModules: each trains one stage of a network."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, Self

import pytorch_lightning as pl
import torch
from torch import Tensor, nn
from torch.nn import functional

from qusnet.batch import Batch
from qusnet.errors import InputError
from qusnet.nets.base import Mapper, Network
from qusnet.scan.grid import pick_frames
from qusnet.stats.scores import auc
from qusnet.training.augment import Augment
from qusnet.training.data import BatchData
from qusnet.training.losses import interval_loss, paper_loss

_OBSERVED_BATCHES = 32


def truth_name(output: str) -> str:
    """The true map that an output estimates or bounds."""
    return output.removesuffix("_low").removesuffix("_high")


def with_targets(network: Network, batch: Batch) -> Batch:
    """The network's inputs, with the targets that it is trained on."""
    wanted = {truth_name(name) for name in network.outputs} if isinstance(network, Mapper) else {"label"}
    if not wanted <= set(batch):
        raise InputError(
            f"a {type(network).__name__} learns from {', '.join(sorted(wanted))}, which this data does not hold"
        )
    inputs = {**{name: batch[name] for name in wanted}, **network.prepare(batch)}
    if "hk_sigma" in wanted and "unit" in inputs:
        inputs["hk_sigma"] = inputs["hk_sigma"] / inputs["unit"]
    return inputs


class Task(pl.LightningModule):
    """Trains `network.trainable(stage)`; the rest is frozen, its batch norm and dropout included.

    A subclass gives `loss`, per-sample `results` for validation, and the `scores` that sum those up.
    """

    monitor: str
    higher_is_better: bool

    def __init__(
        self,
        network: Network,
        stage: str,
        data: BatchData,
        optimizer: Callable[..., torch.optim.Optimizer],
        scheduler: Callable[..., Any] | None = None,
        augment: Augment | None = None,
        compiled: bool = False,
    ) -> None:
        super().__init__()
        self.network, self.stage, self.data = network, stage, data
        self.continuing = stage in network.trained  # taken now, since the first epoch marks the stage as trained
        self.build_optimizer, self.build_scheduler, self.augment = optimizer, scheduler, augment
        self.run: Callable[..., Tensor] = torch.compile(network.__call__) if compiled else network.__call__
        self.latest: dict[str, float] = {}
        self._results: list[Batch] = []
        network.requires_grad_(False).trainable(stage).requires_grad_(True)
        self.train()

    def train(self, mode: bool = True) -> Self:
        super().train(False)
        self.training = mode
        self.network.trainable(self.stage).train(mode)
        return self

    def prepared(self, split: str) -> Iterator[Batch]:
        return (with_targets(self.network, batch) for batch in self.data.batches(split, self.device))

    def on_fit_start(self) -> None:
        if not self.continuing and not self.trainer.ckpt_path:
            self.network.observe(self.stage, islice(self.prepared("train"), _OBSERVED_BATCHES))

    def configure_optimizers(self) -> Any:
        optimizer = self.build_optimizer(self.network.trainable(self.stage).parameters())
        if self.build_scheduler is None:
            return optimizer
        epochs = self.trainer.max_epochs or 1
        scheduler = self.build_scheduler(optimizer, max(self.trainer.estimated_stepping_batches // epochs, 1), epochs)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, "interval": "step"}}

    def on_after_batch_transfer(self, batch: dict[str, Any], dataloader_idx: int) -> Batch:
        """Runs outside autocast, so statistics keep their full precision."""
        request = batch.pop("request")
        inputs = with_targets(self.network, batch)
        if request.split == "train" and self.augment:
            inputs = self.augment(inputs, self.data.streams(request, self.device, "augment"))
        return {**inputs, "index": torch.tensor(request.indices)}

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor | None:
        loss = self.loss(self.run(batch, self.stage), batch)
        self.log(f"{self.stage}/train/loss", loss, prog_bar=True, batch_size=len(batch["index"]))
        return loss

    def validation_step(self, batch: Batch, batch_idx: int) -> None:
        results = self.results(self.network(batch, self.stage), batch)
        self._results.append(
            {"index": batch["index"].cpu(), **{name: values.float().cpu() for name, values in results.items()}}
        )

    def on_validation_epoch_end(self) -> None:
        """Score every rank's samples together, each sample once."""
        parts: list[Any] = [self._results] * self.trainer.world_size
        if self.trainer.world_size > 1:
            torch.distributed.all_gather_object(parts, self._results)
        results = {name: torch.cat([batch[name] for part in parts for batch in part]) for name in self._results[0]}
        rows = torch.tensor(
            [row for _, row in sorted({index: row for row, index in enumerate(results["index"].tolist())}.items())]
        )
        self._results = []
        self.latest = self.scores({name: values[rows] for name, values in results.items()})
        self.log_dict({f"{self.stage}/val/{name}": value for name, value in self.latest.items()}, prog_bar=True)

    def loss(self, outputs: Tensor, batch: Batch) -> Tensor:
        raise NotImplementedError

    def results(self, outputs: Tensor, batch: Batch) -> Batch:
        raise NotImplementedError

    def scores(self, results: Batch) -> dict[str, float]:
        raise NotImplementedError


class ClassifierTask(Task):
    """Binary cross-entropy, watched through the validation AUC."""

    monitor, higher_is_better = "auc", True

    def loss(self, outputs: Tensor, batch: Batch) -> Tensor:
        logits = outputs.float().reshape(len(outputs), -1)
        return functional.binary_cross_entropy_with_logits(logits, batch["label"][:, None].expand_as(logits))

    def results(self, outputs: Tensor, batch: Batch) -> Batch:
        return {"logit": outputs.reshape(len(outputs), -1)[:, 0], "label": batch["label"]}

    def scores(self, results: Batch) -> dict[str, float]:
        if results["label"].min() == results["label"].max():
            raise InputError("the validation data hold only one class, so there is no AUC to stop on; enlarge them")
        return {
            "auc": auc(results["label"].numpy(), results["logit"].numpy()),
            "loss": float(self.loss(results["logit"], results)),
        }


class MapTask(Task):
    """Regresses true maps where they are known, by `interval_loss` if there are intervals and else by `paper_loss`."""

    monitor, higher_is_better = "loss", False

    def train(self, mode: bool = True) -> Self:
        """A batch's statistics hold its mean alpha, so a trained network goes on with those that it predicts by."""
        super().train(mode)
        if self.continuing:
            for layer in self.network.modules():
                if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d):
                    layer.eval()
        return self

    def _errors(self, outputs: Tensor, batch: Batch) -> tuple[dict[str, Tensor], Tensor]:
        assert isinstance(self.network, Mapper)
        size = (outputs.shape[2], outputs.shape[3])
        truth = functional.interpolate(
            torch.stack([batch[truth_name(name)] for name in self.network.outputs], 1), size, mode="bilinear"
        )
        known = truth.sum(1).isfinite() & (pick_frames(batch["valid"], size) if "valid" in batch else True)
        errors = torch.where(known[:, None], outputs.float() - truth.nan_to_num(), 0)
        return dict(zip(self.network.outputs, errors.unbind(1), strict=True)), known

    def results(self, outputs: Tensor, batch: Batch) -> Batch:
        errors, known = self._errors(outputs, batch)
        loss = (interval_loss if any(name.endswith("_low") for name in errors) else paper_loss)(errors)
        return {
            "loss": (loss * known).sum((1, 2)),
            "square": next(iter(errors.values())).square().sum((1, 2)),
            "pixels": known.sum((1, 2)),
        }

    def loss(self, outputs: Tensor, batch: Batch) -> Tensor:
        results = self.results(outputs, batch)
        return results["loss"].sum() / results["pixels"].sum().clamp(min=1)

    def scores(self, results: Batch) -> dict[str, float]:
        pixels = results["pixels"].sum()
        return {"loss": float(results["loss"].sum() / pixels), "rmse": float((results["square"].sum() / pixels).sqrt())}
