"""Where a run's curves and results go: CSV files, TensorBoard or wandb."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from pytorch_lightning.loggers import CSVLogger, Logger, TensorBoardLogger, WandbLogger

from qusnet.nets.store import MODEL_FILE

if TYPE_CHECKING:
    from qusnet.report.page import Page

_PATH_KEYS = ("cohort", "test_cohort", "init", "resume", "cache")


class CSVTracker:
    """Curves go to `<stage>/logs/`. The other trackers add to this interface."""

    def start(self, config: dict[str, Any], folder: Path, sweep: str | None, simulated: bool) -> None:
        """Called once per job, on rank 0."""

    def logger(self, folder: Path) -> Logger:
        return CSVLogger(folder, name="logs")

    def results(self, metrics: dict[str, float], page: "Page", folder: Path) -> None:
        """Called on rank 0 with the finished run."""

    def finish(self, failed: bool) -> None:
        """Called however the job ends."""


class TensorBoardTracker(CSVTracker):
    def logger(self, folder: Path) -> Logger:
        return TensorBoardLogger(folder, name="tensorboard", version="", default_hp_metric=False)

    def results(self, metrics: dict[str, float], page: "Page", folder: Path) -> None:
        from torch.utils.tensorboard import SummaryWriter

        with SummaryWriter(folder / "tensorboard") as writer:
            for name, value in metrics.items():
                writer.add_scalar(name, value)
            for picture in page.pictures:
                writer.add_image(picture.title, picture.pixels(), dataformats="HWC")


class WandbTracker(CSVTracker):
    """One wandb run per job, with metrics under their stage's name and a sweep's jobs in one group.

    The run is offline unless you are logged in. Unless `share_patient_data` is set, runs on real scans keep back their
    pictures, per-patient tables, model and file paths.
    """

    def __init__(self, project: str, entity: str | None, offline: bool, share_patient_data: bool) -> None:
        self.project, self.entity, self.offline, self.share = project, entity, offline, share_patient_data
        self.run: Any = None

    def start(self, config: dict[str, Any], folder: Path, sweep: str | None, simulated: bool) -> None:
        import wandb

        self.open = self.share or simulated
        # Without a prompt this only looks for a key, for the user's own server, and is false if they set wandb offline.
        online = not self.offline and wandb.login(prompt=False, verify=False)
        if not online and not self.offline:
            print("wandb is not logged in, or is set to offline, so this run stays here; `wandb sync` uploads it later")
        self.run = wandb.init(
            project=self.project,
            entity=self.entity,
            group=sweep,
            job_type=config["name"],
            name=f"{config['name']}-{folder.name}" if self.open else None,
            dir=folder,
            config=config if self.open else _without_paths(config),
            mode="online" if online else "offline",
            # The command line, the console and the git state can all name patients.
            settings=wandb.Settings(x_disable_meta=True, console="off", disable_git=True, save_code=False, quiet=True),
        )

    def logger(self, folder: Path) -> Logger:
        return WandbLogger(experiment=self.run) if self.run else super().logger(folder)

    def results(self, metrics: dict[str, float], page: "Page", folder: Path) -> None:
        import wandb

        self.run.summary.update(metrics)
        media: dict[str, Any] = {
            f"figures/{picture.title}": wandb.Image(picture.pixels())
            for picture in page.pictures
            if self.open or not picture.private
        }
        for table in page.tables:
            if self.open or not table.private:
                media[f"tables/{table.title}"] = wandb.Table(list(table.columns), [list(row) for row in table.rows])
        self.run.log(media)
        if self.open:
            artifact = wandb.Artifact(f"model-{self.run.id}", type="model")
            artifact.add_file(str(folder / MODEL_FILE))
            self.run.log_artifact(artifact)

    def finish(self, failed: bool) -> None:
        if self.run:
            self.run.finish(exit_code=int(failed))  # otherwise a sweep's jobs merge into one run


def _without_paths(config: dict[str, Any]) -> dict[str, Any]:
    return {
        key: _without_paths(value) if isinstance(value, dict) else value
        for key, value in config.items()
        if key not in _PATH_KEYS
    }
