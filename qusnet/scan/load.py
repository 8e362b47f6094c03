"""Opening a scan in any supported format."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from qusnet.errors import InputError, unknown
from qusnet.scan.kind import guess_depth_axis
from qusnet.scan.readers.reading import Reading
from qusnet.scan.readers.variables import sample_of
from qusnet.scan.scan import LIMITS, Scan
from qusnet.scan.stored import Stored, complex_of

ITK_SUFFIXES = (".mha", ".mhd", ".nrrd", ".nhdr", ".nii", ".nii.gz")
READERS = {
    ".mat": "matlab.read_mat",
    ".npy": "numpy_files.read_npy",
    ".npz": "numpy_files.read_npz",
    ".rf": "ultrasonix.read_ultrasonix",
    ".raw": "clarius.read_clarius",
    ".uff": "hdf5.read_uff",
    **dict.fromkeys((".h5", ".hdf5", ".hdf"), "hdf5.read_hdf5"),
    **dict.fromkeys((".csv", ".tsv", ".txt"), "text.read_csv"),
    **dict.fromkeys(ITK_SUFFIXES, "itk.read_itk"),
}
"""By suffix. Each is imported when it is needed."""
OPTIONS = ("variable", "signal", "depth_axis", "frame_axis", *LIMITS)
_PICTURES = (
    ".png",
    ".jpg",
    ".jpeg",
    ".bmp",
    ".tif",
    ".tiff",
    ".gif",
    ".dcm",
    ".avi",
    ".mp4",
    ".mov",
    ".b8",
    ".b32",
    ".bpr",
)


def suffix_of(path: Path) -> str:
    return ".nii.gz" if path.name.lower().endswith(".nii.gz") else path.suffix.lower()


def stem_of(path: Path) -> str:
    return path.resolve().name if path.is_dir() else path.name[: len(path.name) - len(suffix_of(path))]


def field_ii_lines(folder: Path) -> dict[int, Path]:
    return {
        int(match[1]): path
        for path in folder.iterdir()
        if (match := re.fullmatch(r"rf_ln(\d+)\.mat", path.name, re.IGNORECASE))
    }


@contextmanager
def reading_from(path: Path) -> Iterator[None]:
    """Turn whatever a parser raises into one line that names the file."""
    try:
        if not path.exists():
            raise InputError("no such file")
        if path.is_file() and path.stat().st_size == 0:
            raise InputError("the file is empty")
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from error.__cause__
    except Exception as error:
        cause = (str(error).strip().splitlines() or [type(error).__name__])[-1][:160]
        raise InputError(f"{path}: cannot be read; it may be truncated or damaged ({cause})") from error


def _read(path: Path, options: dict[str, Any]) -> Reading:
    if path.is_dir():
        from qusnet.scan.readers.matlab import read_field_ii

        return read_field_ii(field_ii_lines(path), options.get("fs"))
    suffix = suffix_of(path)
    if suffix in _PICTURES:
        raise InputError(
            "it is a picture, whose statistics are the scanner's processing and not the tissue's; export RF, "
            "IQ or a linear envelope"
        )
    if suffix in (".tar", ".lzo"):
        raise InputError("unpack it first (tar -xf, then lzop -d) and open the .raw file")
    if suffix not in READERS:
        raise InputError(f"unknown format {suffix!r}; these are read: {' '.join(READERS)}")
    module, function = READERS[suffix].split(".")
    return getattr(import_module(f"qusnet.scan.readers.{module}"), function)(path, options.get("variable"))


def _axes(array: Stored, reading: Reading, depth: int | None, frames: int | None) -> tuple[int | None, int, int]:
    """The array's (frames, depth, lines) axes."""
    for axis in (depth, frames):
        if axis is not None and not -array.ndim <= axis < array.ndim:
            raise InputError(f"an array of shape {array.shape} has no axis {axis}")
    frames = None if frames is None else frames % array.ndim
    axes = [axis for axis, size in enumerate(array.shape) if size > 1 or (array.ndim == 2)]
    if len(axes) not in (2, 3):
        raise InputError(f"a scan has two or three axes, but this array's shape is {array.shape}")
    if depth is None:
        squeezed = array.arranged(axes)
        customary = reading.customary_axis and reading.customary_axis % len(axes)
        if frames in axes and len(axes) == 3:
            customary = (
                0
                if customary == 0 and frames != axes[0]
                else axes.index([axis for axis in axes if axis != frames][customary is not None])
            )
        depth = axes[guess_depth_axis(sample_of(squeezed), squeezed.shape, customary)]
        reading.notes.append(f"axis {depth} of the {' x '.join(map(str, array.shape))} array is taken as depth")
    depth %= array.ndim
    others = [axis for axis in axes if axis not in (depth, frames)]
    if depth not in axes or depth == frames or not others:
        raise InputError(f"axis {depth} of an array of shape {array.shape} cannot be depth")
    if len(others) == 1:
        return frames, depth, others[0]
    # Frames come last after a leading depth, as in MATLAB, and otherwise first, unless that leaves next to no lines.
    frames, lines = others[::-1] if depth == axes[0] else others
    return (lines, depth, frames) if array.shape[lines] < 8 <= array.shape[frames] else (frames, depth, lines)


def load_scan(path: str | Path, **facts: Any) -> Scan:
    """Open a scan. Long cines stay on disk and are read as they are needed.

    Args:
        path: A file, or a folder of Field II lines.
        **facts: Any argument of `Scan`, to fill in or override what the file says; `variable`, the array to read from
            a file that has several; `depth_axis` and `frame_axis` of the stored array.
    """
    path = Path(path).expanduser()
    given = {name: value for name, value in facts.items() if value is not None}
    for name in set(given) - set(OPTIONS):
        raise unknown("scan fact", name, OPTIONS)
    with reading_from(path):
        reading = _read(path, given)
        array = Stored.of(reading.array)
        if array.dtype.kind not in "iufc":
            raise InputError(f"it holds values of type {array.dtype}, not echoes")
        if str(given.get("signal")).lower() == "iq" and array.dtype.kind != "c" and array.shape[-1] == 2:
            array = array.by_frame(lambda run: complex_of(run[..., 0], run[..., 1]))
        given.pop("variable", None)
        axes = _axes(array, reading, given.pop("depth_axis", reading.depth_axis), given.pop("frame_axis", None))

        stated = dict(reading.facts)
        if reading.spacing:
            stated |= {
                name: reading.spacing[axis]
                for name, axis in zip(("slice_pitch", "depth_step", "pitch"), axes, strict=True)
                if axis is not None
            }
        for name, (low, high, unit) in LIMITS.items():
            if stated.get(name) is not None and not low <= stated[name] <= high:
                reading.notes.append(f"the file's {name} of {stated.pop(name):g} {unit} is implausible, and is ignored")
        # A given fact also outranks the stated ones that would otherwise be used in its place.
        for name, rival in (("fs", "depth_step"), ("depth_step", "fs"), ("pitch", "angle_step")):
            if name in given:
                stated.pop(rival, None)
        if "sound_speed" in given and stated.get("fs"):
            stated.pop("depth_step", None)
        if "signal" not in stated | given and array.dtype.kind != "c":
            reading.notes.append("the kind of signal is told from the data")
        frames = array.arranged(axes)
        scan = Scan(frames, **stated | given)
        if np.prod(scan.shape) < 1 << 24:  # a small scan is checked whole, at once
            scan.raw(slice(None))
    scan.notes = reading.notes
    return scan
