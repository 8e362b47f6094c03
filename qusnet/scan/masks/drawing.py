"""What a mask's file holds, before it is laid on a scan."""

from dataclasses import dataclass, field

from numpy.typing import NDArray

from qusnet.scan.layout import Container, Space


@dataclass(frozen=True)
class Drawing:
    """A label image as it is stored.

    Attributes:
        names: Of the labels that the file names; the others are called by their number.
        space: Its header, if it has one.
        cropped: Whether its format cuts it down to its labels, so that only its header can place it.
        pages_first: Whether its first axis is known to be frames.
    """

    values: NDArray
    container: Container = "array"
    names: dict[int, str] = field(default_factory=dict)
    space: Space | None = None
    cropped: bool = False
    pages_first: bool = False
