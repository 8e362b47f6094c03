"""The curves of a run's stages, epoch by epoch."""

from collections.abc import Mapping
from dataclasses import dataclass

from qusnet.report.page import Page
from qusnet.report.plots import panels
from qusnet.tables import columns_of

TRAIN_LOSS = "train/loss"


@dataclass(frozen=True)
class StageOutcome:
    """How a stage's training went. Its fields are the keys of the stage's `done.json`.

    Attributes:
        history: Each epoch's scores, such as ``train/loss`` and, if it was validated, ``val/auc``.
        best_epoch: The one whose weights were kept, counted from 0.
    """

    history: list[dict[str, float]]
    best_epoch: int

    @property
    def best(self) -> dict[str, float]:
        return self.history[self.best_epoch]


def draw_training_curves(page: Page, outcomes: Mapping[str, StageOutcome]) -> None:
    """A panel for each stage that was trained by gradients."""
    trained = {stage: outcome for stage, outcome in outcomes.items() if TRAIN_LOSS in outcome.history[0]}
    if not trained:
        return
    figure, axes = panels(len(trained))
    for axis, (stage, outcome) in zip(axes, trained.items(), strict=True):
        for name in columns_of(outcome.history):
            by_epoch = {epoch: scores[name] for epoch, scores in enumerate(outcome.history, 1) if name in scores}
            axis.plot(list(by_epoch), list(by_epoch.values()), ".-", label=name)
        axis.axvline(outcome.best_epoch + 1, color="0.6", linestyle=":", label="kept")
        axis.set(title=stage, xlabel="epoch")
        axis.xaxis.get_major_locator().set_params(integer=True)
    axes[0].legend(frameon=False, fontsize=8)
    page.add_figure("Training", figure)
