"""Opening MetaImage, NRRD and NIfTI files through SimpleITK, with the units and kinds of axis that it passes over."""

import math
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from qusnet.errors import InputError
from qusnet.scan.layout import Space
from qusnet.scan.readers.reading import check_size
from qusnet.scan.stored import Index, Stored
from qusnet.units import METRES, metres_in

_STREAMED_BYTES = 1 << 27  # a smaller file is read whole, since ITK opens it anew for each part
_HEADER_BYTES = 1 << 22  # PLUS writes several lines for each frame
NIFTI_HEADER_BYTES = 352
_LARGEST_NIFTI_HEADER = 1 << 24  # with its extensions
_IMAGE_IO = {".mha": "MetaImageIO", ".mhd": "MetaImageIO", ".nrrd": "NrrdImageIO", ".nhdr": "NrrdImageIO"}
_COMPRESSED = re.compile(rb"^(CompressedData\s*=\s*True|encoding:\s*(gz|bz))", re.MULTILINE | re.IGNORECASE)
_NRRD_SUFFIXES = (".nrrd", ".nhdr")
_SERIES_KINDS = ("time", "list")
"""Kinds of axis, in NRRD and in PLUS's MetaImage, that are not directions in space."""
_TIME_UNITS = ("s", "sec", "ms", "us", "µs", "ns")
_NIFTI_SPACE_UNIT_BITS = 0b111


@dataclass(frozen=True)
class ItkImage:
    """An image with ITK's first axis last.

    Attributes:
        array: If its pixels are lists, as in a Slicer sequence or a layered segmentation, those come first.
        series_axis: The axis of frames in time or of a list, if the header names one.
        timed_axes: Those whose spacing is no length: that axis, and the time of the echoes along a line.
        fields: The header's other fields.
    """

    array: NDArray | Stored
    space: Space
    series_axis: int | None
    timed_axes: frozenset[int]
    fields: dict[str, str]


@contextmanager
def quiet() -> Iterator[None]:
    """ITK's C++ writes its complaints straight to the terminal, besides raising them."""
    sys.stderr.flush()
    saved = os.dup(2)
    with open(os.devnull, "w") as nowhere:  # noqa: PTH123
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(saved, 2)
            os.close(saved)


def _reader(path: Path) -> sitk.ImageFileReader:
    """With its format named, since ITK only knows suffixes in lower case."""
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    reader.SetImageIO(_IMAGE_IO.get(path.suffix.lower(), "NiftiImageIO"))
    with quiet():
        reader.ReadImageInformation()
    return reader


def _check_gzipped(path: Path, claimed: int) -> None:
    """A gzip file ends with the length of its content, modulo 2^32."""
    with path.open("rb") as file:
        file.seek(-4, os.SEEK_END)
        length = int.from_bytes(file.read(), "little")
    header_bytes = (length - claimed) % (1 << 32)
    if header_bytes >= _LARGEST_NIFTI_HEADER:
        raise InputError(f"truncated or damaged: its header claims {claimed:,} bytes that the file does not hold")
    check_size(path, claimed, compressed=True)


def _data_place(path: Path, head: bytes) -> tuple[Path, int]:
    """The file that holds the samples, and the least number of bytes before them."""
    named = re.search(rb"^(?:ElementDataFile\s*=|data ?file:)\s*(.*?)\r?\n", head, re.MULTILINE)
    if not named:
        return path, NIFTI_HEADER_BYTES if path.suffix.lower() == ".nii" else 0
    if named[1].upper() == b"LOCAL":
        return path, named.end()
    holder = path.parent / os.fsdecode(named[1].strip())
    if not holder.is_file():
        raise InputError(f"its data file {holder.name} is missing")
    return holder, 0


def _check_whole(path: Path, head: bytes, claimed: int) -> bool:
    """Refuse truncated data, which ITK would fill with whatever is in memory. Returns whether they are compressed."""
    if path.suffix.lower() == ".gz":
        _check_gzipped(path, claimed)
        return True
    compressed = bool(_COMPRESSED.search(head))
    holder, start = _data_place(path, head)
    check_size(holder, start + claimed, compressed)
    packed = re.search(rb"^CompressedDataSize\s*=\s*(\d+)", head, re.MULTILINE)
    if compressed and packed:
        check_size(holder, start + int(packed[1]))
    return compressed


def _unit(head: bytes, fields: dict[str, str]) -> float | None:
    """Metres in the unit of ITK's spacing, if the header names one. ITK itself turns NIfTI's into millimetres."""
    if int(fields.get("xyzt_units", 0)) & _NIFTI_SPACE_UNIT_BITS:
        return METRES["mm"]
    header = re.split(rb"\r?\n\r?\n", head, maxsplit=1)[0] if head.startswith(b"NRRD") else b""
    line = re.search(rb"^(?:space )?units:(.*)", header, re.MULTILINE)
    words = re.findall(r'"([^"]+)"', line[1].decode("utf-8", "replace").lower()) if line else []
    lengths = {metres_in(word) for word in words} - {None}
    if len(lengths) > 1:
        raise InputError(f"its axes are in different units ({', '.join(words)}); save them all in one")
    return lengths.pop() if lengths else None


def _timed_axes(fields: dict[str, str], count: int) -> list[int]:
    """Of the array, in its own order. A fourth axis is time, by NIfTI's rule and by custom elsewhere."""
    kinds = fields.get("Kinds", "").split() or [fields.get(f"NRRD_kinds[{axis}]", "") for axis in range(count)]
    timed = {axis for axis, kind in enumerate(kinds[:count]) if kind.lower() in _SERIES_KINDS}
    timed |= {axis for axis in range(count) if fields.get(f"NRRD_units[{axis}]", "").lower() in _TIME_UNITS}
    if count == 4 and not timed:
        timed = {3}
    return sorted(count - 1 - axis for axis in timed)


def _samples(path: Path, head: bytes, header: sitk.ImageFileReader) -> NDArray | Stored:
    """With any list of values in a pixel on a last axis."""
    dtype = sitk.GetArrayViewFromImage(sitk.Image([1, 1], header.GetPixelID())).dtype
    sizes = header.GetSize()[::-1]
    parts = 1 if dtype.kind == "c" else header.GetNumberOfComponents()
    shape = (*sizes, parts) if parts > 1 else sizes
    # ITK gives floats for a NIfTI file that scales its integers, so its own type says nothing of the file's size.
    stored_bytes = int(header.GetMetaData("bitpix")) // 8 if header.HasMetaDataKey("bitpix") else dtype.itemsize
    claimed = math.prod(shape) * min(stored_bytes, dtype.itemsize)
    compressed = _check_whole(path, head, claimed)

    def fetch(index: Index) -> NDArray:
        reader = _reader(path)
        first, last, _ = index[0].indices(sizes[0])
        if last - first < sizes[0]:
            reader.SetExtractIndex([0] * (len(sizes) - 1) + [first])
            reader.SetExtractSize([*sizes[:0:-1], last - first])
        with quiet():
            return sitk.GetArrayFromImage(reader.Execute())[(slice(None), *index[1:])]

    stored = Stored(shape, dtype, fetch)
    streams = claimed > _STREAMED_BYTES and not compressed and path.suffix.lower() not in _NRRD_SUFFIXES
    return stored if streams else stored[:]


def open_itk(path: Path) -> ItkImage:
    with path.open("rb") as file:
        head = file.read(_HEADER_BYTES)
    if path.suffix.lower().startswith(".mh") and not re.search(rb"^NDims\s*=\s*[234]\s*$", head, re.MULTILINE):
        raise InputError("damaged: a MetaImage scan has NDims of 2, 3 or 4")  # ITK crashes on some other values
    header = _reader(path)
    fields = {key: header.GetMetaData(key).strip() for key in header.GetMetaDataKeys()}
    array = _samples(path, head, header)

    count = header.GetDimension()
    origin, spacing = np.array(header.GetOrigin()), np.array(header.GetSpacing())
    direction = np.reshape(header.GetDirection(), (count, count))
    timed = _timed_axes(fields, count)
    if array.ndim > count:
        listed = re.search(rb"^kinds:.*\b(list|time)\b", head, re.MULTILINE)
        if not listed and array.shape[-1] != 2:  # two values may be I and Q
            raise InputError("it is a colour or vector picture; export RF, IQ, a linear envelope or a label map")
        array = Stored.of(array).arranged([count, *range(count)])
        origin, spacing, direction = np.r_[origin, 0], np.r_[spacing, 1], np.pad(direction, (0, 1))
        direction[-1, -1] = 1
        timed = ([0] if listed else []) + [axis + 1 for axis in timed]
    # Time along the last axis, whose samples follow each other in the file, is that of the echoes.
    series_axis = timed[0] if timed and array.ndim > 2 and timed[0] < array.ndim - 1 else None
    return ItkImage(
        array, Space(origin, spacing, direction, _unit(head, fields)), series_axis, frozenset(timed), fields
    )
