"""What a reader returns."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from qusnet.errors import InputError
from qusnet.scan.stored import Stored

MAX_RATIO = 1100
"""No deflate stream expands by more."""


@dataclass
class Reading:
    """An array and what its file says about it.

    Attributes:
        facts: Arguments for `Scan`.
        depth_axis: The depth axis, if the format fixes it.
        customary_axis: Otherwise, the axis that is usually depth in this format; negative counts from the end.
        spacing: Metres per sample along each axis, None where the file has a placeholder.
        notes: What the reader assumed, for `qusnet info` and reports.
    """

    array: NDArray | Stored
    facts: dict[str, Any] = field(default_factory=dict)
    depth_axis: int | None = None
    customary_axis: int | None = None
    spacing: tuple[float | None, ...] | None = None
    notes: list[str] = field(default_factory=list)


def check_size(path: Path, claimed: int, compressed: bool = False) -> None:
    """Refuse a header that claims more bytes than its data file can hold, before anything is allocated."""
    held = path.stat().st_size
    if claimed > held * (MAX_RATIO if compressed else 1):
        raise InputError(f"truncated or damaged: its header claims {claimed:,} bytes, but {path.name} has {held:,}")
