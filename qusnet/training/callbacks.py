"""Callbacks that make a stage repeatable, resumable and safe to leave running."""

import math
import time
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.callbacks import Checkpoint
from pytorch_lightning.plugins.io import TorchCheckpointIO

from qusnet.errors import InputError
from qusnet.files import new_file
from qusnet.nets.store import FORMAT, MODEL_FILE, save_network
from qusnet.simulate.random import key_of

LAST = "last.ckpt"


class Diverged(InputError):
    """The loss stopped being finite."""


class AtomicCheckpoints(TorchCheckpointIO):
    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        with new_file(Path(path)) as scratch:
            torch.save({**checkpoint, "qusnet_format": FORMAT}, scratch)


class KeepBest(Checkpoint):
    """Early stopping, the best weights and the last checkpoint.

    Lightning keeps these in separate files, which a kill can leave out of step. Here the one checkpoint holds them all.
    """

    def __init__(self, folder: Path, patience: int) -> None:
        self.folder, self.patience = folder, patience
        self.history: list[dict[str, float]] = []
        self.best_epoch = -1
        self.best_weights: dict[str, torch.Tensor] = {}
        self._losses: list[torch.Tensor] = []

    def state_dict(self) -> dict[str, Any]:
        return {"history": self.history, "best_epoch": self.best_epoch, "best_weights": self.best_weights}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state)

    @property
    def exhausted(self) -> bool:
        return len(self.history) - 1 - self.best_epoch >= max(self.patience, 1)

    def on_train_start(self, trainer: pl.Trainer, task: Any) -> None:
        trainer.should_stop = self.exhausted

    def on_train_epoch_start(self, trainer: pl.Trainer, task: Any) -> None:
        # Dropout then draws the same whether or not the run was interrupted.
        torch.manual_seed(key_of(task.data.seed, task.stage, trainer.current_epoch, trainer.global_rank))
        self._losses, self._started, self._samples = [], time.perf_counter(), 0

    def on_train_batch_end(self, trainer: pl.Trainer, task: Any, outputs: Any, batch: Any, batch_idx: int) -> None:
        self._seconds = time.perf_counter() - self._started
        if outputs:
            self._losses.append(outputs["loss"].detach())
            self._samples += len(batch["index"]) * trainer.world_size
            if batch_idx % 20 == 19:  # looking makes a GPU wait
                self._check(trainer, task, float(self._losses[-1]))

    def _check(self, trainer: pl.Trainer, task: Any, value: float) -> None:
        if trainer.strategy.reduce_boolean_decision(not math.isfinite(value), all=False):
            kept = (
                f"the best weights so far are in {self.folder / MODEL_FILE}"
                if self.best_weights
                else "no epoch had finished"
            )
            raise Diverged(
                f"the loss diverged in epoch {trainer.current_epoch} of stage {task.stage}; {kept}. "
                "Try a lower model.optimizer.lr"
            )

    def on_train_epoch_end(self, trainer: pl.Trainer, task: Any) -> None:
        if not self._losses and not task.latest:  # resumed after the last epoch
            return
        record = {f"val/{name}": value for name, value in task.latest.items()}
        if self._losses:
            record["train/loss"] = float(torch.stack(self._losses).mean())
            speed = {
                "samples_per_second": self._samples / self._seconds,
                "learning_rate": trainer.optimizers[0].param_groups[0]["lr"],
            }
            task.log_dict({f"{task.stage}/train/{name}": value for name, value in speed.items()})
        self._check(trainer, task, sum(record.values()))
        self.history.append(record)

        gain = record[f"val/{task.monitor}"] - self.history[self.best_epoch][f"val/{task.monitor}"]
        if gain == 0 and "val/loss" in record:  # an AUC of 1 cannot rise
            improved = record["val/loss"] < self.history[self.best_epoch]["val/loss"]
        else:
            improved = (gain > 0) == task.higher_is_better
        if improved or self.best_epoch < 0:
            self.best_epoch = len(self.history) - 1
            self.best_weights = {
                name: values.detach().cpu().clone() for name, values in task.network.state_dict().items()
            }
            task.network.mark_trained(task.stage)
            if trainer.is_global_zero:
                save_network(task.network, self.folder / MODEL_FILE)
        trainer.should_stop = self.exhausted
        trainer.save_checkpoint(self.folder / LAST)
