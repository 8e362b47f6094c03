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

_STREAMED_BYTES = 1 << 27
_HEADER_BYTES = 1 << 22  # PLUS writes several lines for each frame
_NRRD_SUFFIXES = (".nrrd", ".nhdr")
_SERIES_KINDS = ("time", "list")
"""Kinds of axis, in NRRD and in PLUS's MetaImage, that are not directions in space."""
_NIFTI_SPACE_UNIT_BITS = 0b111


@dataclass(frozen=True)
class ItkImage:
    """An image with ITK's first axis last.

    Attributes:
        array: If its pixels are lists, as in a Slicer sequence or a layered segmentation, those come first.
        series_axis: The axis that holds times or a list, if the header names one.
        fields: The header's other fields.
    """

    array: NDArray | Stored
    space: Space
    series_axis: int | None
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
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    reader.SetImageIO(
        {".mh": "MetaImageIO", ".nr": "NrrdImageIO", ".nh": "NrrdImageIO"}.get(path.suffix.lower()[:3], "NiftiImageIO")
    )
    with quiet():
        reader.ReadImageInformation()
    return reader


def _check_whole(path: Path, head: bytes, claimed: int) -> bool:
    """Refuse truncated data, which ITK would fill with whatever is in memory. Returns whether they are compressed."""
    with path.open("rb") as file:
        file.seek(-4, os.SEEK_END)
        gzip_length = int.from_bytes(file.read(), "little")
    if path.suffix.lower() == ".gz":
        if not 0 <= (gzip_length - claimed) % (1 << 32) < 1 << 24:
            raise InputError(f"truncated or damaged: its header claims {claimed:,} bytes that the file does not hold")
        check_size(path, claimed, compressed=True)
        return True
    compressed = bool(
        re.search(rb"^(CompressedData\s*=\s*True|encoding:\s*(gz|bz))", head, re.MULTILINE | re.IGNORECASE)
    )
    start, holder = 352 if path.suffix.lower() == ".nii" else 0, path
    if match := re.search(rb"^(?:ElementDataFile\s*=|data ?file:)\s*(.*?)\r?\n", head, re.MULTILINE):
        start, holder = (
            (match.end(), path) if match[1].upper() == b"LOCAL" else (0, path.parent / os.fsdecode(match[1].strip()))
        )
    if not holder.is_file():
        raise InputError(f"its data file {holder.name} is missing")
    packed = re.search(rb"^CompressedDataSize\s*=\s*(\d+)", head, re.MULTILINE)
    check_size(holder, start + claimed, compressed)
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


def _series_axis(fields: dict[str, str], count: int) -> int | None:
    kinds = fields.get("Kinds", "").split() or [fields.get(f"NRRD_kinds[{axis}]", "") for axis in range(count)]
    for axis, kind in enumerate(kinds[:count]):
        if kind.lower() in _SERIES_KINDS:
            return count - 1 - axis
    return 0 if count == 4 else None  # a fourth axis is time, by NIfTI's rule and by custom elsewhere


def _samples(path: Path, head: bytes, header: sitk.ImageFileReader) -> NDArray | Stored:
    """With any list of values in a pixel on a last axis."""
    dtype = sitk.GetArrayViewFromImage(sitk.Image([1, 1], header.GetPixelID())).dtype
    sizes = header.GetSize()[::-1]
    parts = 1 if dtype.kind == "c" else header.GetNumberOfComponents()
    shape = (*sizes, parts) if parts > 1 else sizes
    claimed = math.prod(shape) * dtype.itemsize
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
    series_axis = _series_axis(fields, count)
    if array.ndim > count:
        listed = re.search(rb"^kinds:.*\b(list|time)\b", head, re.MULTILINE)
        if not listed and array.shape[-1] != 2:  # two values may be I and Q
            raise InputError("it is a colour or vector picture; export RF, IQ, a linear envelope or a label map")
        array = Stored.of(array).arranged([count, *range(count)])
        origin, spacing, direction = np.r_[origin, 0], np.r_[spacing, 1], np.pad(direction, (0, 1))
        direction[-1, -1] = 1
        series_axis = 0 if listed else None if series_axis is None else series_axis + 1
    return ItkImage(array, Space(origin, spacing, direction, _unit(head, fields)), series_axis, fields)
