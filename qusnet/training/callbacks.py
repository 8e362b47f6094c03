"""Callbacks that make a stage repeatable, resumable and safe to leave running."""

import io
import math
import time
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.callbacks import Checkpoint
from pytorch_lightning.plugins.io import TorchCheckpointIO

from qusnet import formats
from qusnet.errors import InputError
from qusnet.files import new_file
from qusnet.nets.store import MODEL_FILE, save_network
from qusnet.simulate.random import key_of

LAST = "last.ckpt"


class Diverged(InputError):
    """The loss stopped being finite."""


class AtomicCheckpoints(TorchCheckpointIO):
    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        content = io.BytesIO()  # torch's own writer reports a full disk as a fault in its archive
        torch.save({**checkpoint, "qusnet_format": formats.CHECKPOINT.version}, content)
        with new_file(Path(path)) as scratch:
            scratch.write_bytes(content.getbuffer())

    def load_checkpoint(self, path: Any, *_: Any, **__: Any) -> dict[str, Any]:
        try:
            checkpoint = torch.load(path, map_location="cpu", weights_only=True)
        except (RuntimeError, EOFError, OSError, UnpicklingError) as error:
            raise InputError(f"{path} is damaged; delete it to train that stage from its start") from error
        formats.CHECKPOINT.check(checkpoint.get("qusnet_format"), path)
        return checkpoint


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
        """Only an epoch that was validated can show that training has stalled."""
        validated = bool(self.history) and any(name.startswith("val/") for name in self.history[-1])
        return validated and len(self.history) - 1 - self.best_epoch >= max(self.patience, 1)

    def on_train_start(self, trainer: pl.Trainer, task: Any) -> None:
        trainer.should_stop = self.exhausted

    def on_train_epoch_start(self, trainer: pl.Trainer, task: Any) -> None:
        # Dropout then draws the same whether or not the run was interrupted.
        torch.manual_seed(key_of(task.data.seed, task.stage, trainer.current_epoch, trainer.global_rank))
        self._losses, self._started, self._samples = [], time.perf_counter(), 0
        task.latest = {}
        if trainer.check_val_every_n_epoch and trainer.current_epoch + 1 == trainer.max_epochs:
            trainer.check_val_every_n_epoch = 1  # or the epochs since the last check would be lost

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

        if self.best_epoch < 0 or _improves(record, self.history[self.best_epoch], task):
            self.best_epoch = len(self.history) - 1
            self.best_weights = {
                name: values.detach().cpu().clone() for name, values in task.network.state_dict().items()
            }
            task.network.mark_trained(task.stage)
            if trainer.is_global_zero:
                save_network(task.network, self.folder / MODEL_FILE)
        trainer.should_stop = self.exhausted
        trainer.save_checkpoint(self.folder / LAST)


def _improves(record: dict[str, float], best: dict[str, float], task: Any) -> bool:
    """Until an epoch has been validated, the latest counts as the best."""
    score = f"val/{task.monitor}"
    if score not in best or score not in record:
        return score not in best
    if record[score] == best[score]:  # an AUC of 1 cannot rise
        return record["val/loss"] < best["val/loss"]
    return (record[score] > best[score]) == task.higher_is_better
