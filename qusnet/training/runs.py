"""Reading run directories."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from qusnet import formats
from qusnet.errors import InputError

CONFIG = "config.yaml"
METRICS = "metrics.json"
MODELS = "models.json"
"""The SHA-256 of the run's model, and of those that it started from."""
FAILURE = "error.txt"


@dataclass(frozen=True)
class Run:
    """`settings` has the config's dotted keys; `failure` is the last line of the error that ended the run, if any."""

    folder: Path
    settings: dict[str, Any]
    metrics: dict[str, float]
    failure: str | None


def _flat(config: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat = {}
    for key, value in config.items():
        flat.update(_flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value})
    return flat


def read_config(path: Path) -> dict[str, Any]:
    """A run's saved settings."""
    try:
        config = yaml.safe_load(path.read_text("utf-8"))
        version = config.get("format")
    except (ValueError, AttributeError, yaml.YAMLError) as error:
        raise InputError(f"{path} is damaged") from error
    formats.RUN_CONFIG.check(version, path)
    return config


def read_run(folder: Path) -> Run:
    metrics, failure = (
        (folder / name).read_text("utf-8") if (folder / name).is_file() else "" for name in (METRICS, FAILURE)
    )
    settings = _flat(read_config(folder / CONFIG)) if (folder / CONFIG).is_file() else {}
    try:
        scores = {name: value for name, value in json.loads(metrics or "{}").items() if value is not None}
    except (ValueError, AttributeError) as error:
        raise InputError(f"{folder / METRICS} is damaged") from error
    return Run(folder, settings, scores, None if metrics else (failure.strip() or "unfinished").splitlines()[-1])


def find_runs(folders: Iterable[Path]) -> list[Run]:
    """Every run in or below the folders."""
    found = {
        path.parent
        for folder in folders
        for name in (CONFIG, FAILURE)
        for path in folder.rglob(name)
        if "wandb" not in path.relative_to(folder).parts
    }
    return [read_run(folder) for folder in sorted(found, key=lambda folder: (len(str(folder)), folder))]
