"""Where a run's curves and results go: CSV files, TensorBoard or wandb."""

from pathlib import Path
from typing import Any

from pytorch_lightning.loggers import CSVLogger, Logger, TensorBoardLogger, WandbLogger

from qusnet.nets.store import MODEL_FILE
from qusnet.report.page import Page

_PATH_KEYS = ("cohort", "test_cohort", "init", "resume", "cache")
"""Settings that hold paths, which can name patients."""


class Tracker:
    """What a job tells its `logger=`. A subclass gives `logger`, and any of the rest that it needs."""

    def start(self, config: dict[str, Any], folder: Path, sweep: str | None, simulated: bool) -> None:
        """Called once per job, on rank 0."""

    def logger(self, folder: Path) -> Logger:
        """For the curves of the stage in `folder`. Called on every rank."""
        raise NotImplementedError

    def results(self, metrics: dict[str, float], page: Page, folder: Path) -> None:
        """Called on rank 0 with the finished run."""

    def finish(self, failed: bool) -> None:
        """Called however the job ends."""


class CSVTracker(Tracker):
    """Curves go to `<stage>/logs/`."""

    def logger(self, folder: Path) -> Logger:
        return CSVLogger(folder, name="logs")


class TensorBoardTracker(Tracker):
    """Curves go to `<stage>/tensorboard/`, and the scores and figures to the run's own `tensorboard/`."""

    def logger(self, folder: Path) -> Logger:
        return TensorBoardLogger(folder, name="tensorboard", version="", default_hp_metric=False)

    def results(self, metrics: dict[str, float], page: Page, folder: Path) -> None:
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
        self.project = project
        self.entity = entity
        self.offline = offline
        self.shares_everything = share_patient_data
        self.run: Any = None  # stays None on ranks other than 0

    def start(self, config: dict[str, Any], folder: Path, sweep: str | None, simulated: bool) -> None:
        import wandb

        self.shares_everything = self.shares_everything or simulated
        # Without a prompt this only looks for a key, for the user's own server, and is false if they set wandb offline.
        online = not self.offline and wandb.login(prompt=False, verify=False)
        if not online and not self.offline:
            print("wandb is not logged in, or is set to offline, so this run stays here; `wandb sync` uploads it later")
        self.run = wandb.init(
            project=self.project,
            entity=self.entity,
            group=sweep,
            job_type=config["name"],
            name=f"{config['name']}-{folder.name}" if self.shares_everything else None,
            dir=folder,
            config=config if self.shares_everything else _without_paths(config),
            mode="online" if online else "offline",
            # The command line, the console and the git state can all name patients.
            settings=wandb.Settings(x_disable_meta=True, console="off", disable_git=True, save_code=False, quiet=True),
        )

    def logger(self, folder: Path) -> Logger:
        return WandbLogger(experiment=self.run) if self.run else super().logger(folder)

    def results(self, metrics: dict[str, float], page: Page, folder: Path) -> None:
        import wandb

        self.run.summary.update(metrics)
        media: dict[str, Any] = {}
        for picture in page.pictures:
            if self.shares_everything or not picture.private:
                media[f"figures/{picture.title}"] = wandb.Image(picture.pixels())
        for table in page.tables:
            if self.shares_everything or not table.private:
                media[f"tables/{table.title}"] = wandb.Table(list(table.columns), [list(row) for row in table.rows])
        self.run.log(media)
        if self.shares_everything:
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
