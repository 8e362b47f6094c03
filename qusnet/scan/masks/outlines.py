"""Regions that are given by their outlines, laid on a scan's samples."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qusnet.errors import InputError
from qusnet.scan.masks.mask import MAX_LABELS, Mask
from qusnet.scan.scan import Scan

Places = tuple[NDArray, NDArray]
"""The (depth, lines) x and y of every sample, in the coordinates that some outlines have."""

MAX_POINTS = 100_000  # over all outlines of a file; a freehand one has some hundreds
_SHARED_BORDER = 0.05  # of the smaller region, which neighbours that were traced by hand may share


class Layer(NamedTuple):
    """A region's (depth, lines) boolean samples. `frames` count from 0 in the scan's file; None is all of them."""

    name: str
    inside: NDArray
    frames: Sequence[int] | None = None


@dataclass(frozen=True)
class Outline:
    """Closed `rings` of (points, 2) x and y. A ring within another is a hole."""

    name: str
    rings: Sequence[NDArray]
    frames: Sequence[int] | None = None

    @property
    def corners(self) -> tuple[NDArray, NDArray]:
        """Its least x and y, and its greatest."""
        points = np.concatenate(self.rings)
        return points.min(0), points.max(0)

    def contains(self, places: Places) -> NDArray:
        from matplotlib.path import Path  # slow to import, and seldom needed

        x, y = places
        (left, top), (right, bottom) = self.corners
        near = (x >= left) & (x <= right) & (y >= top) & (y <= bottom)
        points = np.stack([x[near], y[near]], 1)
        inside = np.zeros(near.shape, bool)
        for ring in self.rings:
            inside[near] ^= Path(ring).contains_points(points)
        return inside

    def layer(self, places: Places) -> Layer:
        return Layer(self.name, self.contains(places), self.frames)


def box_ring(left: float, top: float, right: float, bottom: float) -> NDArray:
    return np.array([[left, top], [right, top], [right, bottom], [left, bottom]], float)


def sample_places(scan: Scan) -> Places:
    """In lines and samples, each of which spans from its index to the next."""
    rows, lines = np.indices(scan.shape[1:]) + 0.5
    return lines, rows


def _one_frame(layers: Sequence[Layer], numbers: dict[str, int], shape: Sequence[int]) -> NDArray:
    """(depth, lines) labels. Layers of one name are united, and a region within another is cut out of it."""
    regions: dict[str, NDArray] = {}
    for layer in layers:
        regions[layer.name] = regions.get(layer.name, False) | layer.inside
    larger_first = sorted(regions, key=lambda name: -np.count_nonzero(regions[name]))
    for larger, smaller in combinations(larger_first, 2):
        shared = np.count_nonzero(regions[larger] & regions[smaller])
        is_apart = shared <= _SHARED_BORDER * np.count_nonzero(regions[smaller])
        is_within = shared >= (1 - _SHARED_BORDER) * np.count_nonzero(regions[smaller])
        is_same = shared >= (1 - _SHARED_BORDER) * np.count_nonzero(regions[larger])
        if not is_apart and (not is_within or is_same):
            raise InputError(
                f"the regions {larger} and {smaller} overlap; keep them apart or one within the other, "
                "or measure them in turn"
            )
    labels = np.zeros(shape, np.uint8)
    for name in larger_first:
        labels[regions[name]] = numbers[name]
    return labels


def mask_of_layers(layers: Sequence[Layer], scan: Scan) -> Mask:
    """With a label for each name, numbered as they first appear."""
    numbers = {name: number for number, name in enumerate(dict.fromkeys(layer.name for layer in layers), 1)}
    if not 0 < len(numbers) <= MAX_LABELS:
        raise InputError(f"it names {len(numbers)} regions; a mask has between 1 and {MAX_LABELS}")
    names = {number: name for name, number in numbers.items()}
    if all(layer.frames is None for layer in layers):
        return Mask(_one_frame(layers, numbers, scan.shape[1:])[None], names)

    in_file = scan.layout.shape[0]
    for layer in layers:
        if missing := [frame for frame in layer.frames or () if not 0 <= frame < in_file]:
            raise InputError(f"{layer.name} is on frame {missing[0]}, but the scan has {in_file} (counted from 0)")
    labels = np.zeros(scan.shape, np.uint8)
    made: dict[tuple[int, ...], NDArray] = {}  # by the layers that a frame has
    for row in range(len(labels)):
        frame = scan.layout.first_frame + row
        own = tuple(place for place, layer in enumerate(layers) if layer.frames is None or frame in layer.frames)
        if own not in made:
            made[own] = _one_frame([layers[place] for place in own], numbers, scan.shape[1:])
        labels[row] = made[own]
    return Mask(labels, names)
