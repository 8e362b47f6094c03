"""What a reader is asked, and what it returns."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from qusnet.errors import InputError
from qusnet.scan.layout import Container, Space
from qusnet.scan.readers.pixel_grid import PixelGrid
from qusnet.scan.stored import Stored

MAX_RATIO = 1100
"""No deflate stream expands by more."""


@dataclass(frozen=True)
class Request:
    """The facts of `load_scan` that a reader may need before it can read; None is unsaid."""

    variable: str | None = None
    signal: str | None = None
    beamformed: bool = False
    fs: float | None = None


@dataclass
class Reading:
    """An array as it is stored, and what its file says about it. What the file does not say stays None.

    Attributes:
        facts: Arguments for `Scan`.
        iq_axis: The axis along which I and Q alternate.
        far_first: Whether lines start at their deep end.
        spacing: Metres per sample along each axis, None where the file has a placeholder or the axis is time.
        space: The header of a MetaImage, NRRD or NIfTI file.
        grid: The positions of a frame's samples.
        gain: (frames, depth) gain in dB that the scanner applied.
        notes: What the reader assumed, for `qusnet info` and reports.
    """

    array: NDArray | Stored
    facts: dict[str, Any] = field(default_factory=dict)
    container: Container = "array"
    depth_axis: int | None = None
    frame_axis: int | None = None
    iq_axis: int | None = None
    far_first: bool = False
    spacing: tuple[float | None, ...] | None = None
    space: Space | None = None
    grid: PixelGrid | None = None
    gain: NDArray | None = None
    notes: list[str] = field(default_factory=list)


def check_size(path: Path, claimed: int, compressed: bool = False) -> None:
    """Refuse a header that claims more bytes than its data file can hold, before anything is allocated."""
    held = path.stat().st_size
    if claimed > held * (MAX_RATIO if compressed else 1):
        raise InputError(f"truncated or damaged: its header claims {claimed:,} bytes, but {path.name} has {held:,}")
