"""Stages that need no gradients: scikit-learn heads."""

from typing import Any

import torch
from torch import nn

from qusnet.batch import Batch
from qusnet.nets.fused import ClassicalClassifier
from qusnet.stats.scores import auc
from qusnet.training.tasks import ClassifierTask, Task


class OnePass(Task):
    """A stage that needs no gradients: `settle` does the work on rank 0, and one empty epoch scores it."""

    def settle(self) -> None:
        raise NotImplementedError

    def __init__(self, *values: Any, **named: Any) -> None:
        super().__init__(*values, **named)
        self.automatic_optimization = False
        self.idle = nn.Parameter(torch.zeros(1))  # DDP refuses a module without weights to learn

    def on_train_start(self) -> None:
        if self.trainer.is_global_zero:
            with torch.no_grad():
                self.settle()
        self.network.load_state_dict(
            self.trainer.strategy.broadcast({name: values.cpu() for name, values in self.network.state_dict().items()})
        )

    def configure_optimizers(self) -> None:
        return None

    def training_step(self, batch: Batch, batch_idx: int) -> None:
        return None


class ClassicalTask(OnePass, ClassifierTask):
    """Fits a scikit-learn head on the training features, tuned on the validation AUC."""

    def settle(self) -> None:
        assert isinstance(self.network, ClassicalClassifier)
        head = self.network.head
        (features, labels), (val_features, val_labels) = (
            [
                torch.cat(column)
                for column in zip(*((batch["features"], batch["label"]) for batch in self.prepared(split)), strict=True)
            ]
            for split in ("train", "val")
        )

        def fit(settings: dict[str, Any]) -> float:
            head.fit(features.double().cpu().numpy(), labels.cpu().numpy(), self.data.seed, **settings)
            return auc(val_labels.cpu().numpy(), head(val_features).cpu().numpy())

        fit(max(head.candidates(), key=fit))
