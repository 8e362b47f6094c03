"""Scans in MetaImage, NRRD and NIfTI, with the ultrasound fields of PLUS."""

from pathlib import Path

from qusnet.errors import InputError
from qusnet.scan.readers.itk_files import ItkImage, open_itk
from qusnet.scan.readers.reading import Reading, Request
from qusnet.units import METRES

_SMALLEST_FRAME = 0.3  # mm across; a header that names no unit and makes a frame smaller than this is in metres
_PLUS_IQ_AXES = {"RF_IQ_LINE": -1, "RF_I_LINE_Q_LINE": -2}
"""I and Q alternate along each line, or from line to line."""


def _spacing(image: ItkImage, notes: list[str]) -> tuple[float | None, ...]:
    """Metres per sample along each axis of the array."""
    steps: list[float | None] = [None if step == 1 else float(step) for step in image.space.spacing[::-1]]
    for axis in image.timed_axes:
        steps[axis] = None
    extents = [step * size for step, size in zip(steps, image.array.shape, strict=True) if step and size > 1]
    unit = image.space.unit or METRES["mm"]
    if not extents:
        notes.append("the spacing is a placeholder of 1, and is ignored")
    elif image.space.unit is None and max(extents) < _SMALLEST_FRAME:
        unit = METRES["m"]
        notes.append("the spacing is too fine for millimetres, and is taken to be in metres")
    return tuple(step and step * unit for step in steps)


def read_itk(path: Path, request: Request) -> Reading:
    image = open_itk(path)
    reading = Reading(image.array, container="itk", frame_axis=image.series_axis, space=image.space)
    reading.spacing = _spacing(image, reading.notes)
    kind = image.fields.get("UltrasoundImageType")
    if not kind:
        return reading
    if not kind.startswith("RF_") and request.signal is None:
        raise InputError(f"it is a {kind} picture, whose statistics are the scanner's processing; export RF or IQ")

    axes = image.array.ndim
    if kind in _PLUS_IQ_AXES:
        reading.iq_axis = axes + _PLUS_IQ_AXES[kind]
    elif kind.startswith("RF_"):
        reading.facts["signal"] = "rf"
    # The orientation names the image's axes, with F or N for that along which depth grows or falls.
    orientation = image.fields.get("UltrasoundImageOrientation", "FM").upper()
    along = 1 if orientation[1:2] in ("F", "N") and not kind.startswith("RF_") else 0
    reading.depth_axis = axes - 1 - along
    reading.far_first = orientation[along : along + 1] == "N"
    if axes == 3:  # a sequence in time, whose third spacing means nothing
        reading.frame_axis, reading.spacing = 0, (None, *reading.spacing[1:])
    return reading
