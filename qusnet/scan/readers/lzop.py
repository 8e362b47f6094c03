"""The container that `lzop` writes: a header, then blocks that are each compressed with LZO and checksummed."""

import struct
import zlib
from typing import IO

from lzallright import LZOCompressor

from qusnet.errors import InputError

_MAGIC = b"\x89LZO\0\r\n\x1a\n"
_LONG_HEADER_SINCE = 0x0940  # the version that added three fields
_LARGEST_BLOCK = 1 << 26  # lzop's own limit
_CHECKSUMS_OF_DATA = {0x1: zlib.adler32, 0x100: zlib.crc32}
_CHECKSUMS_OF_PACKED = (0x2, 0x200)
_EXTRA_FIELD, _FILTER = 0x40, 0x800
"""These, like the keys of the checksums, are bits of the header's flags."""


def _take(file: IO[bytes], layout: str) -> int:
    """The last number of some big-endian fields."""
    return struct.unpack(f">{layout}", file.read(struct.calcsize(f">{layout}")))[-1]


def _flags(file: IO[bytes]) -> int:
    """Read past the header."""
    if file.read(len(_MAGIC)) != _MAGIC:
        raise InputError("it is not an lzop file")
    is_long = _take(file, "H") >= _LONG_HEADER_SINCE
    flags = _take(file, "HHBBI" if is_long else "HBI")  # after versions, method and level
    if flags & (_FILTER | _EXTRA_FIELD):
        raise InputError("it uses lzop's filters or extra fields; unpack it with lzop -d")
    name_length = _take(file, "IIIB" if is_long else "IIB")  # after mode and time
    _take(file, f"{name_length}sI")  # the name and the header's checksum
    return flags


def decompress(file: IO[bytes]) -> bytearray:
    flags = _flags(file)
    data = bytearray()
    while size := _take(file, "I"):
        packed_size = _take(file, "I")
        if not packed_size <= size <= _LARGEST_BLOCK:
            raise InputError("damaged: a compressed block has an impossible size")
        sums = {checksum: _take(file, "I") for flag, checksum in _CHECKSUMS_OF_DATA.items() if flags & flag}
        is_packed = packed_size < size  # a block that would not shrink is stored as it is
        if is_packed:
            file.read(4 * sum(bool(flags & flag) for flag in _CHECKSUMS_OF_PACKED))
        block = file.read(packed_size)
        if is_packed:
            block = LZOCompressor.decompress(block, size)
        if len(block) != size or any(checksum(block) != wanted for checksum, wanted in sums.items()):
            raise InputError("truncated or damaged: a compressed block does not match its checksum")
        data += block
    return data
