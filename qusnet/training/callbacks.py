"""Callbacks that make a stage repeatable, resumable and safe to leave running."""

import io
import math
import time
import warnings
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.callbacks import Callback, Checkpoint
from pytorch_lightning.plugins.io import TorchCheckpointIO

from qusnet import formats
from qusnet.errors import InputError
from qusnet.files import new_file
from qusnet.nets.store import MODEL_FILE, save_network
from qusnet.report.training_curves import TRAIN_LOSS
from qusnet.simulate.random import key_of
from qusnet.training.log_lines import epoch_line
from qusnet.training.tasks import Task

LAST = "last.ckpt"

_FORMAT_KEY = "qusnet_format"
_STEPS_TO_REPLAY = "qusnet_steps_to_replay"
_STEPS_BETWEEN_CHECKS = 20  # of the loss for divergence; each look makes a GPU wait


class Diverged(InputError):
    """The loss stopped being finite."""


class AtomicCheckpoints(TorchCheckpointIO):
    """Checkpoints that appear whole or not at all, state their format, and load without running any code."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        content = io.BytesIO()  # torch's own writer reports a full disk as a fault in its archive
        torch.save({**checkpoint, _FORMAT_KEY: formats.CHECKPOINT.version}, content)
        with new_file(Path(path)) as scratch:
            scratch.write_bytes(content.getbuffer())

    def load_checkpoint(self, path: Any, *_: Any, **__: Any) -> dict[str, Any]:
        try:
            checkpoint = torch.load(path, map_location="cpu", weights_only=True)
        except (RuntimeError, EOFError, OSError, UnpicklingError) as error:
            raise InputError(f"{path} is damaged; delete it to train that stage from its start") from error
        if formats.CHECKPOINT.check(checkpoint.get(_FORMAT_KEY), path) == 1:
            return _from_version_1(checkpoint)
        return checkpoint


def _from_version_1(checkpoint: dict[str, Any]) -> dict[str, Any]:
    """Its schedulers were of another class, so their state gives way to a number of steps for `ReplaySchedule`."""
    return {**checkpoint, "lr_schedulers": [], _STEPS_TO_REPLAY: checkpoint["global_step"]}


class ReplaySchedule(Callback):
    """Brings a new scheduler to the step of a checkpoint that holds no state for it."""

    def __init__(self) -> None:
        self._steps = 0

    def on_load_checkpoint(self, trainer: pl.Trainer, _: pl.LightningModule, checkpoint: dict[str, Any]) -> None:
        self._steps = checkpoint.get(_STEPS_TO_REPLAY, 0)

    def on_train_start(self, trainer: pl.Trainer, _: pl.LightningModule) -> None:
        if not self._steps:
            return
        for config in trainer.lr_scheduler_configs:
            scheduler = config.scheduler
            # The optimiser came back with its saved rate, and some schedulers work from the rate that they find.
            for group, first_rate in zip(scheduler.optimizer.param_groups, scheduler.get_last_lr(), strict=True):
                group["lr"] = first_rate
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", r"Detected call of `lr_scheduler\.step\(\)` before")
                for _step in range(self._steps):
                    scheduler.step()  # type: ignore[call-arg]


class KeepBest(Checkpoint):
    """Early stopping, the best weights and the last checkpoint.

    Lightning keeps these in separate files, which a kill can leave out of step. Here the one checkpoint holds them all.
    If it `prints`, each epoch gets a line once its checkpoint is written.
    """

    def __init__(self, task: Task, folder: Path, patience: int, prints: bool = False) -> None:
        self.prints = prints
        self.task = task
        self.folder = folder
        self.patience = patience
        self.history: list[dict[str, float]] = []
        self.best_epoch = -1  # until one has finished
        self.best_weights: dict[str, torch.Tensor] = {}
        self._reset_epoch()

    def _reset_epoch(self) -> None:
        self._losses: list[torch.Tensor] = []
        self._samples = 0
        self._started = time.perf_counter()
        self._seconds = 0.0  # up to the last training batch, so without validation

    def state_dict(self) -> dict[str, Any]:
        return {"history": self.history, "best_epoch": self.best_epoch, "best_weights": self.best_weights}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.history = state["history"]
        self.best_epoch = state["best_epoch"]
        self.best_weights = state["best_weights"]

    @property
    def exhausted(self) -> bool:
        """Only an epoch that was validated can show that training has stalled."""
        if not self.history or not any(name.startswith("val/") for name in self.history[-1]):
            return False
        epochs_since_best = len(self.history) - 1 - self.best_epoch
        return epochs_since_best >= max(self.patience, 1)

    def on_train_start(self, trainer: pl.Trainer, _: pl.LightningModule) -> None:
        trainer.should_stop = self.exhausted

    def on_train_epoch_start(self, trainer: pl.Trainer, _: pl.LightningModule) -> None:
        # Dropout then draws the same whether or not the run was interrupted.
        torch.manual_seed(key_of(self.task.data.seed, self.task.stage, trainer.current_epoch, trainer.global_rank))
        self._reset_epoch()
        self.task.latest = {}
        is_last_epoch = trainer.current_epoch + 1 == trainer.max_epochs
        if trainer.check_val_every_n_epoch and is_last_epoch:
            trainer.check_val_every_n_epoch = 1  # or the epochs since the last check would be lost

    def on_train_batch_end(
        self, trainer: pl.Trainer, _: pl.LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        self._seconds = time.perf_counter() - self._started
        if not outputs:  # a stage without gradients has no loss
            return
        self._losses.append(outputs["loss"].detach())
        self._samples += len(batch["index"]) * trainer.world_size
        if (batch_idx + 1) % _STEPS_BETWEEN_CHECKS == 0:
            self._check_finite(trainer, float(self._losses[-1]))

    def on_train_epoch_end(self, trainer: pl.Trainer, _: pl.LightningModule) -> None:
        if not self._losses and not self.task.latest:  # resumed after the last epoch
            return
        scores = {f"val/{name}": value for name, value in self.task.latest.items()}
        if self._losses:
            scores[TRAIN_LOSS] = float(torch.stack(self._losses).mean())
            self._log_progress(trainer)
        self._check_finite(trainer, sum(scores.values()))
        self.history.append(scores)
        if self._improves(scores):
            self._keep_weights(trainer)
        trainer.should_stop = self.exhausted
        trainer.save_checkpoint(self.folder / LAST)
        if self.prints and trainer.is_global_zero:
            seconds = time.perf_counter() - self._started
            print(epoch_line(self.task.stage, len(self.history), trainer.max_epochs, scores, seconds), flush=True)

    def _log_progress(self, trainer: pl.Trainer) -> None:
        prefix = f"{self.task.stage}/train"
        self.task.log(f"{prefix}/samples_per_second", self._samples / self._seconds)
        self.task.log(f"{prefix}/learning_rate", trainer.optimizers[0].param_groups[0]["lr"])

    def _check_finite(self, trainer: pl.Trainer, value: float) -> None:
        """All ranks stop together if any has diverged."""
        if not trainer.strategy.reduce_boolean_decision(not math.isfinite(value), all=False):
            return
        if self.best_weights:
            kept = f"the best weights so far are in {self.folder / MODEL_FILE}"
        else:
            kept = "no epoch had finished"
        raise Diverged(
            f"the loss diverged in epoch {trainer.current_epoch} of stage {self.task.stage}; {kept}. "
            "Try a lower model.optimizer.lr"
        )

    def _improves(self, scores: dict[str, float]) -> bool:
        """Until an epoch has been validated, the latest counts as the best."""
        if self.best_epoch < 0:
            return True
        best = self.history[self.best_epoch]
        watched = f"val/{self.task.monitor}"
        if watched not in best:
            return True
        if watched not in scores:
            return False
        if scores[watched] == best[watched]:  # an AUC of 1 cannot rise
            return scores["val/loss"] < best["val/loss"]
        if self.task.higher_is_better:
            return scores[watched] > best[watched]
        return scores[watched] < best[watched]

    def _keep_weights(self, trainer: pl.Trainer) -> None:
        network = self.task.network
        self.best_epoch = len(self.history) - 1
        self.best_weights = {name: values.detach().cpu().clone() for name, values in network.state_dict().items()}
        network.mark_trained(self.task.stage)
        if trainer.is_global_zero:
            save_network(network, self.folder / MODEL_FILE)
