"""Placing regions in a labelled scan: cylinders along the beam (rectangles in 2D), or sectors of equal count."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage


class Box(NamedTuple):
    """An index into (frames, depth, lines) arrays, with explicit starts and stops."""

    frames: slice
    depth: slice
    lines: slice


@dataclass(frozen=True)
class Region:
    """The samples where `inside` holds, within a `box`. `shape` is cylinder, rectangle, sector or whole."""

    box: Box
    inside: NDArray
    shape: str

    def lowered(self, rows: int) -> "Region":
        """The same region, so many rows deeper."""
        depth = slice(self.box.depth.start + rows, self.box.depth.stop + rows)
        return replace(self, box=self.box._replace(depth=depth))


def disc(slices: int, lines: int) -> NDArray:
    """A cylinder's (slices, lines) cross-section; one slice gives a row."""

    def centres(size: int) -> NDArray:
        """Of `size` samples that together span -1 to 1."""
        return (np.arange(size) + 0.5) / size * 2 - 1

    return centres(slices)[:, None] ** 2 + centres(lines) ** 2 <= 1


def cylinders(slab: NDArray, section: NDArray, most: int, random: np.random.Generator) -> list[Region]:
    """Up to `most` random, disjoint cylinders that lie wholly within the medium and span the `slab`'s depth.

    `slab` is (frames, depth, lines) and true within the medium, and `section` is a `disc`.
    """
    free = np.asarray(slab.all(1))  # (frames, lines)
    slices, lines = section.shape
    depth = slab.shape[1]
    if slices > free.shape[0] or lines > free.shape[1]:
        return []
    inside = np.broadcast_to(section[:, None], (slices, depth, lines))
    shape = "cylinder" if slices > 1 else "rectangle"
    corner = (-(slices // 2), -(lines // 2))  # erosion then marks where a section may start, not its centre
    regions: list[Region] = []
    while len(regions) < most:
        fits = ndimage.binary_erosion(free, section, origin=corner)
        if not fits.any():
            break
        places = np.argwhere(fits)
        frame, line = places[random.choice(len(places))]
        box = Box(frames=slice(frame, frame + slices), depth=slice(0, depth), lines=slice(line, line + lines))
        free[box.frames, box.lines] &= ~section
        regions.append(Region(box, inside, shape))
    return regions


def sectors(slab: NDArray, count: int, most: int, aspect: float) -> list[Region]:
    """Up to `most` runs of exactly `count` samples of the medium, in order of their angle about its centre.

    `slab` is (frames, depth, lines) and true within the medium. `aspect` is the distance between slices over that
    between lines. The runs that are kept are evenly spread, and the remainder is dropped.
    """
    per_column = slab.sum(1)  # (frames, lines): the medium's samples along each beam
    complete = int(per_column.sum()) // count
    if not complete:
        return []
    columns = _by_angle(per_column, aspect)
    before = np.zeros(per_column.shape, np.int32)  # the samples in all earlier columns
    before[columns] = np.cumsum(per_column[columns]) - per_column[columns]
    position = before[:, None] + slab.cumsum(1, dtype=np.int32) - 1  # (frames, depth, lines), from 0
    sector = np.where(slab, position // count + 1, 0)  # from 1, as labels are

    boxes = ndimage.find_objects(sector, complete)
    regions = []
    for index in np.linspace(0, complete - 1, min(most, complete)).round().astype(int):
        box = Box(*boxes[index])
        regions.append(Region(box, sector[box] == index + 1, "sector"))
    return regions


def _by_angle(occupied: NDArray, aspect: float) -> tuple[NDArray, NDArray]:
    """The frames and lines of the occupied columns, around their centre; within one frame, from left to right."""
    frame, line = np.nonzero(occupied)
    is_flat = np.ptp(frame) == 0
    place = line if is_flat else np.arctan2((frame - frame.mean()) * aspect, line - line.mean())
    order = np.argsort(place, kind="stable")
    return frame[order], line[order]


def whole(medium: NDArray) -> list[Region]:
    """All of a (frames, depth, lines) boolean medium as one region; none if it is empty."""
    return [Region(Box(*box), medium[box], "whole") for box in ndimage.find_objects(medium.view(np.uint8))]
