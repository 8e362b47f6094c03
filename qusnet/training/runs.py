"""Reading run directories, those of earlier releases included."""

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
REPORT = "report.html"
FAILURE = "error.txt"

MOVED_SINCE_VERSION_1 = {
    "qusnet.analysis.features.FeatureSettings": "qusnet.outcome.features.FeatureSettings",
}
"""The paths that a version 1 config may give as a `_target_`, and where those classes are."""


@dataclass(frozen=True)
class Run:
    """`settings` has the config's dotted keys; `failure` is the last line of the error that ended the run, if any."""

    folder: Path
    settings: dict[str, Any]
    metrics: dict[str, float]
    failure: str | None


def _with_current_paths(node: Any) -> Any:
    """A part of a version 1 config, with each moved `_target_` replaced."""
    if isinstance(node, list):
        return [_with_current_paths(item) for item in node]
    if not isinstance(node, dict):
        return node
    current = {key: _with_current_paths(value) for key, value in node.items()}
    target = current.get("_target_")
    if isinstance(target, str):
        current["_target_"] = MOVED_SINCE_VERSION_1.get(target, target)
    return current


def _from_version_1(saved: dict[str, Any]) -> dict[str, Any]:
    config = _with_current_paths(saved)
    finetune = config.get("finetune")
    # A true `adapt` stays: it tells such a run from others, and resuming one is refused.
    if isinstance(finetune, dict) and finetune.get("adapt") is False:
        del finetune["adapt"]
    config["format"] = formats.RUN_CONFIG.version
    return config


def read_config(path: Path) -> dict[str, Any]:
    """A run's saved settings, as this release would have written them."""
    try:
        config = yaml.safe_load(path.read_text("utf-8"))
        version = config.get("format")
    except (ValueError, AttributeError, yaml.YAMLError) as error:
        raise InputError(f"{path} is damaged") from error
    if formats.RUN_CONFIG.check(version, path) == 1:
        return _from_version_1(config)
    return config


def _dotted(config: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings under keys such as ``model.optimizer.lr``."""
    settings = {}
    for key, value in config.items():
        if isinstance(value, dict):
            settings.update(_dotted(value, f"{prefix}{key}."))
        else:
            settings[f"{prefix}{key}"] = value
    return settings


def _text_if_any(path: Path) -> str:
    return path.read_text("utf-8") if path.is_file() else ""


def read_run(folder: Path) -> Run:
    """A run has finished once it has metrics. Those that are undefined are left out."""
    settings = _dotted(read_config(folder / CONFIG)) if (folder / CONFIG).is_file() else {}
    metrics_text = _text_if_any(folder / METRICS)
    if not metrics_text:
        error_text = _text_if_any(folder / FAILURE).strip() or "unfinished"
        return Run(folder, settings, metrics={}, failure=error_text.splitlines()[-1])
    try:
        metrics = {name: value for name, value in json.loads(metrics_text).items() if value is not None}
    except (ValueError, AttributeError) as error:
        raise InputError(f"{folder / METRICS} is damaged") from error
    return Run(folder, settings, metrics, failure=None)


def find_runs(folders: Iterable[Path]) -> list[Run]:
    """Every run in or below the folders."""
    found = set()
    for folder in folders:
        for path in (*folder.rglob(CONFIG), *folder.rglob(FAILURE)):
            if "wandb" not in path.relative_to(folder).parts:  # which keeps a config.yaml of its own
                found.add(path.parent)
    # Shorter paths first, so that a sweep's job 2 comes before its job 10.
    in_order = sorted(found, key=lambda folder: (len(str(folder)), folder))
    return [read_run(folder) for folder in in_order]
