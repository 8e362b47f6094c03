"""What a user may choose about the law study."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from qusnet.study.fitting import NINE

WHOLE = "whole"


@dataclass(frozen=True)
class StudySettings:
    """How regions are placed and fitted.

    Attributes:
        size: A cylinder's diameter and length, or a rectangle's sides, as a `Size`. ``whole`` takes each medium.
        depths: Region centres in metres; by default three depths spread over each scan's media.
        regions: The most regions for each medium, scan and depth.
        sectors: Media to cut into sectors. So is any medium too thin for a cylinder.
        names: Names for the mask's labels, by their number or by the colour or name that they have.
        families: The laws to fit.
        compensate: Whether each scan's gain and shading are removed.
        seed: For placing cylinders. Each scan starts from it afresh.
    """

    size: str | None = None
    depths: Sequence[float] | None = None
    regions: int = 10
    sectors: Sequence[str] = ()
    names: dict[str, str] = field(default_factory=dict)
    families: Sequence[str] = NINE
    compensate: bool = True
    seed: int = 0
