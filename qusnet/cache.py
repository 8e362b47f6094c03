"""Work that is kept by what it depends on, so that an interrupted command resumes."""

import hashlib
import json
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from qusnet import __version__
from qusnet.files import clear_old_scratch, write_json


def key_of(depends_on: object) -> str:
    """From its `repr`. Each release has its own keys, since a fix to a correction changes the results too."""
    return hashlib.blake2b(repr((__version__, depends_on)).encode(), digest_size=16).hexdigest()


class Cache:
    """One `kind` of work, below `root`: by default $QUSNET_CACHE or ~/.cache/qusnet."""

    def __init__(self, kind: str, root: str | Path | None = None) -> None:
        self._folder = Path(root or os.environ.get("QUSNET_CACHE") or "~/.cache/qusnet").expanduser() / kind
        clear_old_scratch(self._folder)

    def get[Result](self, depends_on: object, compute: Callable[[], Any], read: Callable[[Any], Result]) -> Result:
        """An entry, which is computed first if it is missing or damaged.

        `compute` gives what JSON can hold, where NaN becomes None. `read` makes the result of that, and fails if it is
        not what `compute` gives.
        """
        path = self._folder / f"{key_of(depends_on)}.json"
        with suppress(OSError, ValueError, TypeError, KeyError, AttributeError):
            return read(json.loads(path.read_text("utf-8")))
        write_json(path, compute())
        return read(json.loads(path.read_text("utf-8")))
