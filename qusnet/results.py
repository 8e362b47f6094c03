"""Result folders. One appears whole or not at all, and replaces nothing but an earlier result of the same command."""

import glob
import json
import platform
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

from qusnet import __version__, formats
from qusnet.errors import InputError
from qusnet.files import FILE_SCRATCH, LOCK_SUFFIX, PARTIAL, WriteError, locked, remove, write_json, writing

SETTINGS = "settings.json"
"""Every result folder's record: the command that made it, its settings, and which files are its own."""
_LIBRARIES = ("torch", "numpy", "numba")  # whose versions can change a number
_LEFT_BY_DESKTOPS = (".DS_Store", "Thumbs.db", "desktop.ini")
_VERSION_1_COMMANDS = {"facts": "map", "notes": "fit", "features": "features", "positive": "predict"}
"""Version 1 does not name its command, but each of these wrote a key that no other did."""


@dataclass
class Draft:
    """A result being made: write its files into `folder`, and put into `record` what `settings.json` should hold."""

    folder: Path
    record: dict[str, Any] = field(default_factory=dict)


def read_record(folder: Path) -> dict[str, Any] | None:
    """A result folder's record in today's format, or None if the folder is not a result."""
    path = folder / SETTINGS
    try:
        record = json.loads(path.read_text("utf-8"))
        ours = "qusnet" in record["versions"] and isinstance(record["files"], list)
    except (OSError, ValueError, KeyError, TypeError):
        return None
    if not ours:
        return None
    if formats.RESULT.check(record.get("format"), path) == 1:
        record["command"] = _version_1_command(record)
    return record


def _version_1_command(record: dict[str, Any]) -> str:
    for key, command in _VERSION_1_COMMANDS.items():
        if key in record:
            return command
    options = record.get("options", {})
    return f"simulate {options['kind']}" if "kind" in options else "compare"


@contextmanager
def new_result(folder: Path, command: str, overwrite: bool = False, inputs: Iterable[Path] = ()) -> Iterator[Draft]:
    """Claim `folder` for the whole block, and yield a draft whose files move there when the block succeeds.

    Args:
        folder: New, empty, or with `overwrite` an earlier result of the same `command`. The files that such a result
            lists as its own go, and any others stay.
        command: Such as ``map`` or ``simulate phantom``.
        inputs: The files that the command reads, none of which may be replaced.
    """
    target = folder.resolve()
    if target.exists() and not target.is_dir():
        raise InputError(f"{folder} is a file; choose a new or empty folder for --out")
    # A new folder is made beside its place and renamed. One that exists may have a parent that cannot be written.
    home = target if target.is_dir() else target.parent
    scratch = home / f"{PARTIAL}{zlib.crc32(bytes(target).lower()):08x}"
    with _created(home, folder), locked(scratch.with_name(scratch.name + LOCK_SUFFIX), folder):
        replaced = _replaceable(folder, command, overwrite)
        _check_inputs_survive(folder, replaced, inputs)
        _clear_dead_scratch(scratch, target)
        try:
            with _blamed_on(folder, scratch):
                scratch.mkdir()
                draft = Draft(scratch)
                yield draft
                record = _complete_record(draft, command)
                write_json(scratch / SETTINGS, record)
                if home == target:
                    _move_into(folder, scratch, record, replaced)
                else:
                    scratch.rename(target)
        finally:
            remove(scratch)


@contextmanager
def _created(home: Path, folder: Path) -> Iterator[None]:
    """Make the folder `home` and its parents, and take back those that are still empty afterwards."""
    missing = [path for path in (home, *home.parents) if not path.exists()]
    try:
        with writing(folder):
            home.mkdir(parents=True, exist_ok=True)
        yield
    finally:
        for path in missing:
            with suppress(OSError):
                path.rmdir()


@contextmanager
def _blamed_on(folder: Path, scratch: Path) -> Iterator[None]:
    """Name a failed write by where it was bound."""
    try:
        with writing(folder):
            yield
    except WriteError as error:
        if not error.target.is_relative_to(scratch):
            raise
        raise WriteError(folder / error.target.relative_to(scratch), error.cause) from error


def _replaceable(folder: Path, command: str, overwrite: bool) -> set[str]:
    """The names of the files in `folder` that the new result replaces. A folder that it may not use is refused."""
    present = {path.name for path in folder.iterdir()} if folder.exists() else set()
    if all(name.startswith(PARTIAL) or name in _LEFT_BY_DESKTOPS for name in present):
        return set()
    record = read_record(folder)
    if record is None:
        raise InputError(f"{folder} exists and is not a qusnet result; choose a new or empty folder for --out")
    if record.get("command") != command:
        raise InputError(
            f"{folder} holds the output of `qusnet {record.get('command')}`, which `qusnet {command}` never replaces; "
            "choose another --out"
        )
    if not overwrite:
        raise InputError(f"{folder} holds an earlier result; pass --overwrite or choose another --out")
    return {name for name in present if name in record["files"]} | {SETTINGS}


def _check_inputs_survive(folder: Path, replaced: set[str], inputs: Iterable[Path]) -> None:
    if not replaced:
        return
    for path in inputs:
        real = path.expanduser().resolve()
        twin = folder / real.name
        if real.name in replaced and real.exists() and real.samefile(twin):
            raise InputError(f"--overwrite would replace {twin}, which this command reads; choose another --out")


def _clear_dead_scratch(scratch: Path, target: Path) -> None:
    """Remove what killed commands left for this result, and for any other beside it or within it."""
    remove(scratch)
    own_lock = scratch.name + LOCK_SUFFIX
    # These have no lock of their own: files of `new_file`, and the scratch folders of version 1.
    for path in (*target.glob(f"{FILE_SCRATCH}*"), *target.parent.glob(FILE_SCRATCH + glob.escape(target.name))):
        remove(path)
    for home in {target.parent, scratch.parent}:
        for lock_file in home.glob(f"{PARTIAL}????????{LOCK_SUFFIX}"):
            if lock_file != scratch.with_name(own_lock):
                with suppress(InputError, OSError), locked(lock_file, home, patience=0):
                    remove(lock_file.with_suffix(""))


def _complete_record(draft: Draft, command: str) -> dict[str, Any]:
    versions = {"qusnet": __version__, "python": platform.python_version()}
    versions |= {name: version(name) for name in _LIBRARIES}
    files = sorted({SETTINGS, *(path.name for path in draft.folder.iterdir())})
    return {"format": formats.RESULT.version, "command": command, **draft.record, "versions": versions, "files": files}


def _move_into(folder: Path, scratch: Path, record: dict[str, Any], replaced: set[str]) -> None:
    fresh = set(record["files"])
    for name in fresh - replaced:
        if (folder / name).exists():
            raise InputError(
                f"{folder / name} is not part of an earlier result, and would be replaced; "
                "move it or choose another --out"
            )
    # Until the last move the record owns both sets of files, so a folder left by a kill can still be overwritten.
    write_json(folder / SETTINGS, record | {"files": sorted(fresh | replaced), "unfinished": True})
    for name in fresh - {SETTINGS}:
        (scratch / name).replace(folder / name)
    for name in replaced - fresh:
        (folder / name).unlink()
    (scratch / SETTINGS).replace(folder / SETTINGS)
