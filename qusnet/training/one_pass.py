"""Stages that need no gradients: scikit-learn heads."""

from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from qusnet.batch import Batch
from qusnet.nets.fused import ClassicalClassifier
from qusnet.stats.scores import auc
from qusnet.training.tasks import ClassifierTask, Task


class OnePass(Task):
    """A stage that needs no gradients: `settle` does the work on rank 0, and one empty epoch scores it."""

    def __init__(self, *values: Any, **named: Any) -> None:
        super().__init__(*values, **named)
        self.automatic_optimization = False
        self.idle = nn.Parameter(torch.zeros(1))  # DDP refuses a module without weights to learn

    def settle(self) -> None:
        raise NotImplementedError

    def on_train_start(self) -> None:
        if self.trainer.is_global_zero:
            with torch.no_grad():
                self.settle()
        weights = {name: values.cpu() for name, values in self.network.state_dict().items()}
        self.network.load_state_dict(self.trainer.strategy.broadcast(weights))

    def configure_optimizers(self) -> None:
        return None

    def training_step(self, batch: Batch, batch_idx: int) -> None:
        return None


class ClassicalTask(OnePass, ClassifierTask):
    """Fits a scikit-learn head on the training features, tuned on the validation AUC."""

    def _features_and_labels(self, split: str) -> tuple[Tensor, NDArray]:
        """(patches, features) on the device, and (patches,) on the host."""
        features, labels = [], []
        for batch in self.prepared(split):
            features.append(batch["features"])
            labels.append(batch["label"])
        return torch.cat(features), torch.cat(labels).cpu().numpy()

    def settle(self) -> None:
        assert isinstance(self.network, ClassicalClassifier)
        head = self.network.head
        features, labels = self._features_and_labels("train")
        val_features, val_labels = self._features_and_labels("val")

        def fit(settings: dict[str, Any]) -> None:
            head.fit(features.double().cpu().numpy(), labels, self.data.seed, **settings)

        def validation_auc(settings: dict[str, Any]) -> float:
            fit(settings)
            return auc(val_labels, head(val_features).cpu().numpy())

        best = max(head.candidates(), key=validation_auc)
        fit(best)
