"""Opening a scan in any supported format."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from qusnet.errors import InputError, unknown
from qusnet.scan.axes import StatedAxes, find_axes, find_iq_axis
from qusnet.scan.facts import FACTS, SCREENING
from qusnet.scan.layout import Layout
from qusnet.scan.readers.channels import refuse_channel_name
from qusnet.scan.readers.pixel_grid import PixelGrid
from qusnet.scan.readers.reading import Reading, Request
from qusnet.scan.scan import Scan
from qusnet.scan.stored import Stored
from qusnet.units import SOUND_SPEED, depth_per_sample

ITK_SUFFIXES = (".mha", ".mhd", ".nrrd", ".nhdr", ".nii", ".nii.gz")
READERS = {
    ".mat": "matlab.read_mat",
    ".npy": "numpy_files.read_npy",
    ".npz": "numpy_files.read_npz",
    ".rf": "ultrasonix.read_ultrasonix",
    ".uff": "uff.read_uff",
    **dict.fromkeys((".raw", ".raw.lzo", ".tar"), "clarius.read_clarius"),
    **dict.fromkeys((".h5", ".hdf5", ".hdf"), "hdf5.read_hdf5"),
    **dict.fromkeys((".csv", ".tsv", ".txt"), "text.read_csv"),
    **dict.fromkeys(ITK_SUFFIXES, "itk.read_itk"),
}
"""By suffix. Each is imported when it is needed."""
AXIS_OPTIONS = ("depth_axis", "frame_axis", "iq_axis")
OPTIONS = ("variable", "signal", "beamformed", "noise_scan", *AXIS_OPTIONS, *FACTS, *SCREENING)
_PICTURES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".gif", ".dcm", ".avi", ".mp4", ".mov")
_ULTRASONIX_PICTURES = (".b8", ".b32", ".bpr")
_DOUBLE_SUFFIXES = (".nii.gz", ".raw.lzo")
_CHECKED_WHOLE = 1 << 24  # samples; a scan below this is read through at once, so that a fault in it shows at once
_SAME_STEP = 0.01  # relative difference within which a rate and a depth step describe the same sampling
_RIVALS = {"fs": "depth_step", "depth_step": "fs", "pitch": "angle_step"}
"""A fact that the user gives also outranks the file's rival to it, which would otherwise be used in its place."""
_PLACING = ("fs", "depth_step", "sound_speed", "start_depth", "pitch", "radius", "angle_step")
"""The facts that move samples within a frame."""


def suffix_of(path: Path) -> str:
    name = path.name.lower()
    return next((suffix for suffix in _DOUBLE_SUFFIXES if name.endswith(suffix)), path.suffix.lower())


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


def _read(path: Path, request: Request) -> Reading:
    if path.is_dir():
        from qusnet.scan.readers.field_ii import read_field_ii

        return read_field_ii(field_ii_lines(path), request)
    suffix = suffix_of(path)
    if suffix in _PICTURES + _ULTRASONIX_PICTURES:
        raise InputError(
            "it is a picture, whose statistics are the scanner's processing and not the tissue's; export RF, "
            "IQ or a linear envelope"
        )
    if suffix not in READERS:
        raise InputError(f"unknown format {suffix!r}; these are read: {' '.join(READERS)}")
    module, function = READERS[suffix].split(".")
    return getattr(import_module(f"qusnet.scan.readers.{module}"), function)(path, request)


def _layout(array: Stored, reading: Reading, stated: StatedAxes, moved: bool) -> Layout:
    """`moved` says that the user has overridden the geometry, so the file's own positions no longer hold."""
    iq_axis = find_iq_axis(array, reading, stated)
    paired = array if iq_axis is None else array.paired(iq_axis)
    axes = find_axes(paired, reading, stated)
    _, depth_axis, line_axis = axes
    if reading.grid and not reading.grid.fits(paired.shape[depth_axis], paired.shape[line_axis]):
        reading.notes.append("the file's pixel grid does not fit these axes, and is ignored")
        reading.grid = None
    grid = reading.grid
    return Layout(
        stored_shape=array.shape,
        axes=axes,
        iq_axis=iq_axis,
        far_first=grid.far_first if grid else reading.far_first and depth_axis == reading.depth_axis,
        container=reading.container,
        space=reading.space,
        positions=grid.positions if grid and grid.facts and not moved else None,
    )


def _with_grid(facts: dict[str, Any], grid: PixelGrid) -> dict[str, Any]:
    """Beside a pixel grid, a rate is usually the channels', and a radius or a pitch the probe's."""
    outranked = {"fs"}
    if "pitch" in grid.facts or "angle_step" in grid.facts:
        outranked |= {"pitch", "radius", "angle_step"}
    if facts.get("fs") and "depth_step" in grid.facts:
        step_at_rate = depth_per_sample(facts["fs"], facts.get("sound_speed", SOUND_SPEED))
        if math.isclose(step_at_rate, grid.facts["depth_step"], rel_tol=_SAME_STEP):
            outranked.remove("fs")
    return {name: value for name, value in facts.items() if name not in outranked} | grid.facts


def _file_facts(reading: Reading, layout: Layout) -> dict[str, Any]:
    """What the file says, as arguments for `Scan`."""
    facts = dict(reading.facts)
    if layout.iq_axis is not None:
        facts["signal"] = "iq"
    for name, axis in zip(("slice_pitch", "depth_step", "pitch"), layout.axes, strict=True):
        if reading.spacing and axis is not None and (step := reading.spacing[axis]):
            facts[name] = 2 * step if axis == layout.iq_axis else step
    if reading.grid:
        facts = _with_grid(facts, reading.grid)
    for name, allowed in FACTS.items():
        if facts.get(name) is not None and facts[name] not in allowed:
            value = facts.pop(name)
            reading.notes.append(f"the file's {name} of {value:g} {allowed.unit} is implausible, and is ignored")
    return facts


def _overridden(facts: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    outranked = {rival for name, rival in _RIVALS.items() if name in given}
    if "sound_speed" in given and facts.get("fs"):
        outranked.add("depth_step")
    return {name: value for name, value in facts.items() if name not in outranked} | given


def load_scan(path: str | Path, **facts: Any) -> Scan:
    """Open a scan. Long cines stay on disk and are read as they are needed.

    Args:
        path: A file, or a folder of Field II lines.
        **facts: Any argument of `Scan`, to fill in or override what the file says; `variable`, the array to read from
            a file that has several; `depth_axis`, `frame_axis` and `iq_axis` of the stored array; `beamformed=True`
            for beamformed data that the file calls channel data. A `noise_scan` may be a file, laid out like this one.
    """
    path = Path(path).expanduser()
    given = {name: value for name, value in facts.items() if value is not None}
    for name in set(given) - set(OPTIONS):
        raise unknown("scan fact", name, OPTIONS)
    noise = given.pop("noise_scan", None)
    if isinstance(noise, str | Path):
        noise = load_scan(noise, **given)
    signal = str(given["signal"]).lower() if "signal" in given else None
    request = Request(given.pop("variable", None), signal, bool(given.pop("beamformed", False)), given.get("fs"))
    stated = StatedAxes(signal, **{name: given.pop(name) for name in AXIS_OPTIONS if name in given})

    with reading_from(path):
        if not request.beamformed:
            refuse_channel_name(stem_of(path))
        reading = _read(path, request)
        array = Stored.of(reading.array)
        if array.dtype.kind not in "iufc":
            raise InputError(f"it holds values of type {array.dtype}, not echoes")
        layout = _layout(array, reading, stated, moved=any(name in given for name in _PLACING))
        known = _overridden(_file_facts(reading, layout), given)
        if "signal" not in known and array.dtype.kind != "c":
            reading.notes.append("the kind of signal is told from the data")
        scan = Scan(layout.to_scan(array), noise_scan=noise, **known)
        if math.prod(scan.shape) < _CHECKED_WHOLE:
            scan.raw(slice(None))
    scan.layout, scan.notes = layout, reading.notes
    if reading.gain is not None and reading.gain.shape == scan.shape[:2]:
        scan.recorded_gain = reading.gain
    return scan
