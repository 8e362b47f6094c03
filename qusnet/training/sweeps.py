"""What a sweep adds to its jobs: checks before the first, failures that lose nothing, and a ranking after the last."""

import math
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from hydra.experimental.callback import Callback
from omegaconf import DictConfig

from qusnet.errors import InputError
from qusnet.files import LOCK_SUFFIX, PARTIAL, locked, new_file
from qusnet.training.runs import CONFIG, FAILURE, find_runs

_locks = ExitStack()
"""Held from a sweep's start to its end. It is not the callback's own, since launchers pickle that."""


def is_distributed(config: DictConfig) -> bool:
    return config.trainer.devices != 1 or config.trainer.num_nodes != 1


def record_failure(config: DictConfig, folder: Path, message: str) -> float:
    """Leave the cause in the job's folder, and return the worst objective there is."""
    with new_file(folder / FAILURE) as scratch:
        scratch.write_text(message + "\n", "utf-8")
    return -math.inf if config.direction == "maximize" else math.inf


class SweepSummary(Callback):
    """Hydra only warns of a callback's exceptions, so these hooks exit instead."""

    def on_multirun_start(self, config: DictConfig, **_: Any) -> None:
        if "optuna" in config.hydra.sweeper._target_ and is_distributed(config):
            sys.exit(
                "error: an Optuna search takes one device per trial, since ranks could draw different settings; "
                "drop trainer=ddp"
            )
        self.folder = Path(config.hydra.sweep.dir)
        try:
            _locks.enter_context(locked(self.folder / f"{PARTIAL}sweep{LOCK_SUFFIX}", self.folder))
        except (InputError, OSError) as error:
            sys.exit(f"error: {error}")
        if any(self.folder.glob(f"*/{CONFIG}")) or any(self.folder.glob("ranking.*")):
            _locks.close()
            sys.exit(f"error: {self.folder} already holds a sweep or a ranking; choose another hydra.sweep.dir")

    def on_multirun_end(self, config: DictConfig, **_: Any) -> None:
        from qusnet.training.ranking import write_ranking

        with _locks:
            runs = find_runs([self.folder])
            if runs:
                print(write_ranking(runs, self.folder))
                print(f"Ranking: {(self.folder / 'ranking.html').resolve()}")
        failed = [run for run in runs if run.failure is not None]
        if failed:
            sys.exit(f"error: {len(failed)} of {len(runs)} jobs failed; each has an {FAILURE}")
