"""Writing results so that they appear whole or not at all."""

import json
import math
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from qusnet.errors import InputError

SETTINGS = "settings.json"
"""Every result folder holds this record, which also marks the folder as ours to replace."""
_PARTIAL = ".partial-"


def _beside(path: Path) -> Path:
    return path.with_name(f"{_PARTIAL}{uuid.uuid4().hex[:8]}-{path.name[-100:]}")


@contextmanager
def new_file(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` when the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = _beside(path)
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def check_free(folder: Path, overwrite: bool) -> None:
    """Refuse a folder that holds anything, unless it is an earlier result and `overwrite` is set."""
    if not folder.exists() or (folder.is_dir() and all(path.name.startswith(_PARTIAL) for path in folder.iterdir())):
        return
    if not (folder / SETTINGS).is_file():
        raise InputError(f"{folder} exists and is not a qusnet result; choose a new or empty folder for --out")
    if not overwrite:
        raise InputError(f"{folder} holds an earlier result; pass --overwrite or choose another --out")


@contextmanager
def new_folder(folder: Path, overwrite: bool = False) -> Iterator[Path]:
    """Yield a scratch folder whose files move to `folder` when the block succeeds.

    On overwriting, the files that the earlier result lists as its own go; any others stay.
    """
    check_free(folder, overwrite)
    folder = folder.resolve()
    created = [parent for parent in folder.parents if not parent.exists()]
    scratch = _beside(folder / "result" if folder.exists() else folder)
    scratch.mkdir(parents=True)
    try:
        yield scratch
        record = json.loads((scratch / SETTINGS).read_text("utf-8"))
        write_json(scratch / SETTINGS, {**record, "files": sorted(path.name for path in scratch.iterdir())})
        if folder.exists():
            _replace_files(scratch, folder)
        else:
            scratch.rename(folder)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
        for parent in created:
            if parent.exists() and not any(parent.iterdir()):
                parent.rmdir()


def _replace_files(source: Path, folder: Path) -> None:
    record = folder / SETTINGS
    earlier = json.loads(record.read_text("utf-8")).get("files", []) if record.exists() else []
    fresh = [path.name for path in source.iterdir()]
    for name in fresh:
        (source / name).replace(folder / name)
    for path in folder.iterdir():
        if path.name in earlier and path.name not in fresh:
            path.unlink()


def write_json(path: Path, content: Any) -> None:
    """Write strict JSON atomically; NaN and infinity become null."""
    with new_file(path) as scratch:
        scratch.write_text(json.dumps(_finite(content), indent=2, default=str) + "\n", "utf-8")


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
