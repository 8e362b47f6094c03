"""Placing regions in a labelled scan: cylinders along the beam (rectangles in 2D), or sectors of equal count."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage


@dataclass(frozen=True)
class Region:
    """The samples where `inside` holds, within a (frames, depth, lines) `box`."""

    box: tuple[slice, slice, slice]
    inside: NDArray
    shape: str

    def lowered(self, rows: int) -> "Region":
        frames, depth, lines = self.box
        return Region((frames, slice(depth.start + rows, depth.stop + rows), lines), self.inside, self.shape)


def disc(slices: int, lines: int) -> NDArray:
    """A cylinder's (slices, lines) cross-section; one slice gives a row."""
    across, along = ((np.arange(size) + 0.5) / size * 2 - 1 for size in (slices, lines))
    return across[:, None] ** 2 + along**2 <= 1


def cylinders(slab: NDArray, section: NDArray, most: int, random: np.random.Generator) -> list[Region]:
    """Up to `most` random, disjoint cylinders that lie wholly within the medium and span the `slab`'s depth."""
    free = np.asarray(slab.all(1))
    regions: list[Region] = []
    height, width = section.shape
    while len(regions) < most and height <= free.shape[0] and width <= free.shape[1]:
        fits = ndimage.binary_erosion(free, section, origin=(-(height // 2), -(width // 2)))
        if not fits.any():
            break
        frame, line = random.choice(np.argwhere(fits))
        box = (slice(frame, frame + height), slice(0, slab.shape[1]), slice(line, line + width))
        free[box[0], box[2]] &= ~section
        inside = np.broadcast_to(section[:, None], (height, slab.shape[1], width))
        regions.append(Region(box, inside, "cylinder" if height > 1 else "rectangle"))
    return regions


def sectors(slab: NDArray, count: int, most: int, aspect: float) -> list[Region]:
    """Up to `most` runs of exactly `count` samples of the medium, in order of their angle about its centre.

    `aspect` is the distance between slices over that between lines.
    """
    per_column = slab.sum(1)
    frame, line = np.nonzero(per_column)
    if per_column.sum() < count:
        return []
    order = np.argsort(
        np.arctan2((frame - frame.mean()) * aspect, line - line.mean()) if np.ptp(frame) else line, kind="stable"
    )
    before = np.zeros_like(per_column)
    before[frame[order], line[order]] = (
        np.cumsum(per_column[frame[order], line[order]]) - per_column[frame[order], line[order]]
    )
    run = np.where(slab, (before[:, None].astype(np.int32) + slab.cumsum(1, dtype=np.int32) - 1) // count + 1, 0)
    complete = int(per_column.sum()) // count
    boxes = ndimage.find_objects(run, complete)
    chosen = np.linspace(0, complete - 1, min(most, complete)).round().astype(int)
    return [Region(boxes[number], run[boxes[number]] == number + 1, "sector") for number in chosen]


def whole(medium: NDArray) -> list[Region]:
    """All of a medium as one region."""
    return [Region(box, medium[box], "whole") for box in ndimage.find_objects(medium.view(np.uint8))]
