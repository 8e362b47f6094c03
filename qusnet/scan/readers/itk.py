"""MetaImage, NRRD and NIfTI through SimpleITK, with the ultrasound fields of PLUS."""

import math
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from qusnet.errors import InputError
from qusnet.scan.readers.reading import Reading, check_size
from qusnet.scan.stored import Index, Stored, complex_of

_STREAMED_BYTES = 1 << 27


@contextmanager
def _quiet() -> Iterator[None]:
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
    with _quiet():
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


def itk_array(path: Path) -> tuple[np.ndarray | Stored, sitk.ImageFileReader]:
    """The image, with ITK's first axis last, and its header."""
    with path.open("rb") as file:
        head = file.read(1 << 22)
    if path.suffix.lower().startswith(".mh") and not re.search(rb"^NDims\s*=\s*[234]\s*$", head, re.MULTILINE):
        raise InputError("damaged: a MetaImage scan has NDims of 2, 3 or 4")  # ITK crashes on some other values
    header = _reader(path)
    shape, parts = header.GetSize()[::-1], header.GetNumberOfComponents()
    dtype = sitk.GetArrayViewFromImage(sitk.Image([1, 1], header.GetPixelID())).dtype
    if parts > 1 and dtype.kind != "c":
        raise InputError("it is a colour or vector picture; export RF, IQ or a linear envelope")
    claimed = math.prod(shape) * dtype.itemsize
    compressed = _check_whole(path, head, claimed)

    def fetch(index: Index) -> np.ndarray:
        reader = _reader(path)
        first, last, _ = index[0].indices(shape[0])
        if last - first < shape[0]:
            reader.SetExtractIndex([0] * (len(shape) - 1) + [first])
            reader.SetExtractSize([*shape[:0:-1], last - first])
        with _quiet():
            return sitk.GetArrayFromImage(reader.Execute())[(slice(None), *index[1:])]

    stored = Stored(shape, dtype, fetch)
    streams = claimed > _STREAMED_BYTES and not compressed and path.suffix.lower() not in (".nrrd", ".nhdr")
    return stored if streams else stored[:], header


def read_itk(path: Path, variable: str | None) -> Reading:
    array, header = itk_array(path)
    fields = {key: header.GetMetaData(key).strip() for key in header.GetMetaDataKeys() if key.startswith("Ultrasound")}
    kind = fields.get("UltrasoundImageType")
    if kind and not kind.startswith("RF_"):
        raise InputError(f"it is a {kind} picture, whose statistics are the scanner's processing; export RF or IQ")
    spacing = [None if step == 1 else step * 1e-3 for step in header.GetSpacing()[::-1]]
    notes = [] if spacing[-1] else ["the spacing is a placeholder of 1, and is ignored"]
    if not kind:
        return Reading(array, customary_axis=-1, spacing=tuple(spacing), notes=notes)

    def unpack(run: np.ndarray) -> np.ndarray:
        if kind == "RF_IQ_LINE":
            run = complex_of(run[..., ::2], run[..., 1::2])
        elif kind == "RF_I_LINE_Q_LINE":
            run = complex_of(run[:, ::2], run[:, 1::2])
        return run[..., ::-1] if fields.get("UltrasoundImageOrientation", "").startswith("N") else run

    paired = {"RF_IQ_LINE": -1, "RF_I_LINE_Q_LINE": -2}.get(kind)
    if paired and (step := spacing[paired]):
        spacing[paired] = 2 * step
    frames = Stored.of(array).arranged([None, 0, 1] if array.ndim == 2 else range(array.ndim)).by_frame(unpack)
    return Reading(
        frames, {"signal": "iq" if paired else "rf"}, depth_axis=2, spacing=(None, *spacing[-2:]), notes=notes
    )
