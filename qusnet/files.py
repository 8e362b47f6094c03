"""Writing files so that they appear whole or not at all, and keeping two commands out of one folder."""

import json
import math
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from qusnet.errors import InputError

_PACKAGE = Path(__file__).resolve().parent
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
"""Hydra's groups: inside the package in a wheel, and beside it in a checkout."""

PARTIAL = ".partial-"
"""Starts the name of everything that is unfinished, and of the locks that show whether its writer is alive."""
FILE_SCRATCH = f"{PARTIAL}????????-"
"""As a glob pattern: what `new_file` puts before a name."""
LOCK_SUFFIX = ".lock"
_NAME_KEPT = 50  # characters of a file's name in its scratch name; at 4 bytes each, still within any file system's 255
_LOCK_PATIENCE = 0.2  # seconds; a command that is clearing dead scratch holds each lock for a moment
_ABANDONED_AFTER = 600  # seconds; no write of one small file takes this long


class WriteError(OSError):
    """A write failed. The message names the file or folder that the user asked for, never a scratch name."""

    def __init__(self, target: Path, cause: str) -> None:
        super().__init__(f"cannot write {target}: {cause}")
        self.target, self.cause = target, cause


@contextmanager
def writing(target: Path) -> Iterator[None]:
    """Name `target` in any failure of the file system. That of a full disk names nothing by itself."""
    try:
        yield
    except (WriteError, BrokenPipeError):
        raise
    except OSError as error:
        raise WriteError(target, error.strerror or str(error)) from error


@contextmanager
def new_file(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` when the block succeeds."""
    scratch = path.with_name(f"{PARTIAL}{uuid.uuid4().hex[:8]}-{path.name[-_NAME_KEPT:]}")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)


def remove(path: Path) -> None:
    """Delete a scratch file or folder, as far as permissions allow."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
        return
    with suppress(OSError):
        path.unlink()


def clear_scratch(folder: Path) -> None:
    """Remove what a killed command left of `new_file` in a folder that is now locked, and in those just below it."""
    for path in (*folder.glob(f"{FILE_SCRATCH}*"), *folder.glob(f"*/{FILE_SCRATCH}*")):
        remove(path)


def clear_old_scratch(folder: Path) -> None:
    """Remove what killed commands left of `new_file` in a folder that commands share, such as a cache."""
    for path in folder.glob(f"{PARTIAL}*"):
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > _ABANDONED_AFTER:
                path.unlink()


@contextmanager
def locked(lock_file: Path, folder: Path, patience: float = _LOCK_PATIENCE) -> Iterator[None]:
    """Be the only command that writes `folder`. The system frees the lock if the process is killed."""
    lock = FileLock(lock_file, timeout=patience)
    with writing(folder):
        try:
            lock.acquire()
        except Timeout:
            raise InputError(f"another command is writing {folder}; wait for it, or choose another folder") from None
    try:
        yield
    finally:
        remove(lock_file)
        lock.release()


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
