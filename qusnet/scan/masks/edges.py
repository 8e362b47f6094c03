"""Undoing smoothed and lossy edges, whose blends would otherwise each become a label.

A colour here is one integer, 0xRRGGBB. A colour is solid if it fills 3 x 3 pixels somewhere, which no blend does.
"""

import numpy as np
import scipy  # which loads its slow ndimage only when a picture needs it
from numpy.typing import NDArray

from qusnet.errors import InputError

BLACK, WHITE, GREY_STEP = 0x000000, 0xFFFFFF, 0x010101
PURE_COLOURS = {
    0xFF0000: "red",
    0x00FF00: "green",
    0x0000FF: "blue",
    0xFFFF00: "yellow",
    0x00FFFF: "cyan",
    0xFF00FF: "magenta",
}
MAX_COLOURS = 16
"""Besides black. A drawing with more has been smoothed, or is no mask."""
_SAME_COLOUR = 24  # of 255 in any channel: JPEG's ripple at usual qualities, and less than any two labels differ
_SHARP_REACH, _SOFT_REACH = 4, 16  # pixels across a blended edge: after resizing, and after a blur or in a JPEG block
_MOST_STRAYS = 0.02  # of the blended pixels, that may lie away from any edge


def _distance(colours: NDArray, others: NDArray | int) -> NDArray:
    """The largest difference in any channel."""
    gaps = [np.abs((colours >> shift & 255) - (others >> shift & 255)) for shift in (0, 8, 16)]
    return np.maximum.reduce(gaps)


def _solid_colours(pages: NDArray) -> list[int]:
    """Commonest first."""
    size = (1, 3, 3)
    flat = scipy.ndimage.minimum_filter(pages, size) == scipy.ndimage.maximum_filter(pages, size)
    colours, counts = np.unique(pages[flat], return_counts=True)
    return colours[np.argsort(-counts, kind="stable")].tolist()


def _distinct(colours: list[int]) -> list[int]:
    """Without those that are close to an earlier one."""
    kept: list[int] = []
    for colour in colours:
        if len(kept) <= MAX_COLOURS and not (_distance(np.array(kept, int), colour) <= _SAME_COLOUR).any():
            kept.append(colour)
    return kept


def _cores(page: NDArray, colours: list[int]) -> dict[int, NDArray]:
    """Where each colour certainly is on a (rows, columns) page. Black and white are never blends, however thin."""
    cores = {}
    for colour in colours:
        core = scipy.ndimage.minimum_filter(_distance(page, colour) <= _SAME_COLOUR, 3)
        if colour in (BLACK, WHITE):
            core |= page == colour
        if core.any():
            cores[colour] = core
    return cores


def _sharpened_page(page: NDArray, colours: list[int], reach: int) -> NDArray | None:
    """Each pixel takes the likelier of the two colours whose cores are nearest. None if blends lie away from edges."""
    cores = _cores(page, colours)
    if not cores:
        return None
    palette = np.array(list(cores))
    blended = np.minimum.reduce([_distance(page, colour) for colour in cores]) > _SAME_COLOUR
    if len(cores) == 1:
        return None if blended.any() else np.full_like(page, palette[0])
    # (colours, rows, columns)
    away = np.stack([scipy.ndimage.distance_transform_cdt(~core) for core in cores.values()])
    nearest_two = np.argsort(away, 0, kind="stable")[:2]
    strays = blended & (np.take_along_axis(away, nearest_two, 0)[1] > reach)
    if strays.sum() > _MOST_STRAYS * blended.sum():
        return None
    first, second = palette[nearest_two[0]], palette[nearest_two[1]]
    return np.where(_distance(page, first) <= _distance(page, second), first, second)


def sharpened(pages: NDArray, lossy: bool = False) -> NDArray:
    """(pages, rows, columns) colours with every blend given to one of the regions that it lies between."""
    present = np.unique(pages).tolist()
    few = len(present) <= MAX_COLOURS + 1 and not lossy
    extremes = [colour for colour in (BLACK, WHITE) if colour in present or lossy]
    solid = list(dict.fromkeys(extremes + list(PURE_COLOURS) * lossy + _solid_colours(pages)))
    colours = _distinct(solid)
    # Among few colours, solid ones that are alike are labels such as 1 and 2, and nothing has been blended.
    if few and (set(present) <= set(solid) or len(colours) < len(solid)):
        return pages
    sharp = [_sharpened_page(page, colours, _SHARP_REACH if few else _SOFT_REACH) for page in pages]
    if len(colours) <= MAX_COLOURS and all(page is not None for page in sharp):
        return np.array(sharp)
    if few:  # the colours that are not solid are thin regions
        return pages
    raise InputError(
        f"it has {len(present)} shades that are not just smoothed edges; "
        f"a mask is up to {MAX_COLOURS} plain colours on black, without the scan beneath"
    )
