"""NumPy's .npy and .npz, without pickle."""

import math
import struct
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from qusnet.errors import InputError
from qusnet.scan.readers.choice import reading_of
from qusnet.scan.readers.reading import Reading, Request, check_size
from qusnet.scan.readers.variables import Variables
from qusnet.scan.stored import Stored

_EAGER_BYTES = 1 << 26  # a larger member that is not compressed stays on disk
_LOCAL_HEADER_BYTES = 30  # of a member of a zip file; its last four give the lengths of the name and the extra field


def _header(file: Any) -> tuple[tuple[int, ...], bool, np.dtype]:
    """The shape, whether it is in Fortran's order, and the type."""
    version = np.lib.format.read_magic(file)
    if version == (1, 0):
        return np.lib.format.read_array_header_1_0(file)
    return np.lib.format.read_array_header_2_0(file)


def _mapped(path: Path, file: Any, start: int = 0) -> Stored:
    """The array whose .npy form `file` reads, and which lies uncompressed at `start` in `path`."""
    shape, fortran, dtype = _header(file)
    if dtype.hasobject:
        raise InputError("it holds pickled Python objects, which could run code; save plain numeric arrays")
    if not math.prod(shape):
        raise InputError("it holds an empty array")
    offset = start + file.tell()
    check_size(path, offset + math.prod(shape) * dtype.itemsize)
    return Stored.mapped(lambda: np.memmap(path, dtype, "r", offset, shape, order="F" if fortran else "C"))


def npy_array(path: Path) -> Stored:
    with path.open("rb") as file:
        return _mapped(path, file)


def _member_start(path: Path, member: zipfile.ZipInfo) -> int:
    with path.open("rb") as file:
        file.seek(member.header_offset + _LOCAL_HEADER_BYTES - 4)
        name_bytes, extra_bytes = struct.unpack("<HH", file.read(4))
    return member.header_offset + _LOCAL_HEADER_BYTES + name_bytes + extra_bytes


def npz_variables(path: Path) -> Variables:
    """Without any pickled member."""
    variables: dict[str, Any] = {}
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            with archive.open(member) as file:
                shape, _, dtype = _header(file)
                if dtype.hasobject:
                    continue
                size = math.prod(shape) * dtype.itemsize
                compressed = member.compress_type != zipfile.ZIP_STORED
                check_size(path, size, compressed)
                file.seek(0)
                name = member.filename.removesuffix(".npy")
                if compressed or size <= _EAGER_BYTES:
                    variables[name] = np.lib.format.read_array(file, allow_pickle=False)
                else:
                    variables[name] = _mapped(path, file, _member_start(path, member))
    return variables


def read_npy(path: Path, request: Request) -> Reading:
    return Reading(npy_array(path))


def read_npz(path: Path, request: Request) -> Reading:
    return reading_of(npz_variables(path), request, "array")
