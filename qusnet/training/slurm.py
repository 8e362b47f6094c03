"""Going on after SLURM has requeued a job, which runs the same command again."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from qusnet.cache import key_of
from qusnet.files import write_json

_MARK = "slurm.json"


def _job() -> str | None:
    """As `scontrol` names it."""
    if "SLURM_ARRAY_JOB_ID" in os.environ:
        return f"{os.environ['SLURM_ARRAY_JOB_ID']}_{os.environ['SLURM_ARRAY_TASK_ID']}"
    return os.environ.get("SLURM_JOB_ID")


def _identity(settings: dict[str, Any]) -> dict[str, str | None]:
    return {"job": _job(), "settings": key_of(settings)}


def mark(folder: Path, settings: dict[str, Any]) -> None:
    """Record which job a run with those resolved settings belongs to, if any."""
    if _job():
        write_json(folder / _MARK, _identity(settings))


def earlier_start(folder: Path, settings: dict[str, Any], *, beside: bool) -> Path | None:
    """The run that this job began before it was requeued: in the folder, or with a time in its name `beside` it."""
    if not int(os.environ.get("SLURM_RESTART_COUNT", "0")):
        return None
    for path in (folder / _MARK, *(sorted(folder.parent.glob(f"*/{_MARK}")) if beside else ())):
        if path.is_file() and json.loads(path.read_text("utf-8")) == _identity(settings):
            return path.parent
    return None


@contextmanager
def requeued_on_signal(is_leader: bool) -> Iterator[None]:
    """On SIGUSR1, ask for the job to be requeued. SLURM then ends it, and each epoch has left a checkpoint.

    Lightning leaves a signal that has a handler alone. Its own would save a checkpoint that knows nothing of stages.
    """
    job = _job()
    if job is None or sys.platform == "win32":
        yield
        return

    def requeue(*_: object) -> None:
        if is_leader:
            os.write(sys.stdout.fileno(), f"Requeuing job {job}\n".encode())  # print is not safe within a print
            subprocess.run(["scontrol", "requeue", job], check=False)

    previous = signal.signal(signal.SIGUSR1, requeue)
    try:
        yield
    finally:
        signal.signal(signal.SIGUSR1, previous)
