"""NumPy's .npy and .npz, without pickle."""

import math
import zipfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from qusnet.errors import InputError
from qusnet.scan.readers.choice import reading_of
from qusnet.scan.readers.reading import Reading, Request, check_size
from qusnet.scan.readers.variables import Variables
from qusnet.scan.stored import Stored

_EAGER_BYTES = 1 << 26


def _header(file: Any) -> tuple[tuple[int, ...], bool, np.dtype]:
    version = np.lib.format.read_magic(file)
    return (np.lib.format.read_array_header_1_0 if version == (1, 0) else np.lib.format.read_array_header_2_0)(file)


def _mapped(path: Path, file: Any, start: int = 0) -> Stored:
    """The array whose .npy form `file` reads, and which lies uncompressed at `start` in `path`."""
    shape, fortran, dtype = _header(file)
    if dtype.hasobject:
        raise InputError("it holds pickled Python objects, which could run code; save plain numeric arrays")
    if not math.prod(shape):
        raise InputError("it holds an empty array")
    check_size(path, start + file.tell() + math.prod(shape) * dtype.itemsize)
    return Stored.mapped(partial(np.memmap, path, dtype, "r", start + file.tell(), shape, "F" if fortran else "C"))


def npy_array(path: Path) -> Stored:
    with path.open("rb") as file:
        return _mapped(path, file)


def npz_variables(path: Path) -> Variables:
    variables: dict[str, Any] = {}
    with zipfile.ZipFile(path) as archive, path.open("rb") as whole:
        for member in archive.infolist():
            with archive.open(member) as file:
                shape, _, dtype = _header(file)
                if dtype.hasobject:
                    continue
                size = math.prod(shape) * dtype.itemsize
                check_size(path, size, member.compress_type != zipfile.ZIP_STORED)
                file.seek(0)
                if member.compress_type == zipfile.ZIP_STORED and size > _EAGER_BYTES:
                    # A member's data follow its 30-byte header, its name and its extra field.
                    whole.seek(member.header_offset + 26)
                    value: Any = _mapped(
                        path, file, member.header_offset + 30 + int(np.frombuffer(whole.read(4), "<u2").sum())
                    )
                else:
                    value = np.lib.format.read_array(file, allow_pickle=False)
            variables[member.filename.removesuffix(".npy")] = value
    return variables


def read_npy(path: Path, request: Request) -> Reading:
    return Reading(npy_array(path))


def read_npz(path: Path, request: Request) -> Reading:
    return reading_of(npz_variables(path), request, "array")
