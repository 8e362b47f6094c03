"""Masks that were traced on `b_mode.png`: a plain mask of that picture's size, or the picture itself with paint."""

import colorsys
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from qusnet.errors import InputError, sizes_text
from qusnet.scan.conversion import ScanConverter
from qusnet.scan.masks.edges import PURE_COLOURS
from qusnet.scan.masks.mask import Mask
from qusnet.scan.masks.outlines import Layer, mask_of_layers
from qusnet.scan.masks.pictures import read_picture
from qusnet.scan.scan import Scan

_TURN = 256  # of hue, as Pillow counts it
_LEAST_CHROMA = (
    48  # of 255 between a pixel's channels: more than JPEG adds to grey, and less than see-through paint has
)
_SAME_HUE = 15  # 21 degrees either way
_STRAYS = 0.02  # of all the paint: blends where two colours meet
_WIDEST_STROKE = 4  # pixels from a pen's middle to its edge
_LONGEST_DOT = 12  # times that distance, along a mark


def _hue_distance(first: NDArray | float, second: float) -> NDArray:
    return np.abs((np.asarray(first, float) - second + _TURN / 2) % _TURN - _TURN / 2)


def _colour_name(hue: int) -> str:
    def distance(colour: int) -> float:
        own, _, _ = colorsys.rgb_to_hsv(*colour.to_bytes(3))
        return float(_hue_distance(hue, own * _TURN))

    return PURE_COLOURS[min(PURE_COLOURS, key=distance)]


def _paint(picture: Image.Image) -> dict[str, NDArray]:
    """The (height, width) pixels of each colour, by its name. The B-mode itself is grey."""
    hues = np.asarray(picture.convert("HSV"))[..., 0]
    left = np.ptp(np.asarray(picture), axis=2) >= _LEAST_CHROMA
    least = _STRAYS * left.sum()
    colours: dict[str, NDArray] = {}
    while left.sum() > least:
        hue = int(np.bincount(hues[left]).argmax())
        own = left & (_hue_distance(hues, hue) <= _SAME_HUE)
        name = _colour_name(hue)
        colours[name] = colours.get(name, False) | own
        left &= ~own
    if not colours:
        raise InputError("nothing on it is coloured; paint or outline each region in a colour, or save a plain mask")
    return colours


def _filled(name: str, paint: NDArray) -> NDArray:
    filled = ndimage.binary_fill_holes(paint)
    marks, count = ndimage.label(filled, np.ones((3, 3)))
    numbers = np.arange(1, count + 1)
    half_widths = ndimage.maximum(ndimage.distance_transform_edt(filled), marks, numbers)
    lengths = ndimage.sum_labels(filled, marks, numbers) / (2 * half_widths)
    if ((half_widths <= _WIDEST_STROKE) & (lengths > _LONGEST_DOT * half_widths)).any():
        raise InputError(f"its {name} outline is not closed; join its ends, or paint the region in")
    return filled


def is_traced(path: Path, scan: Scan) -> bool:
    """Whether a picture has the size of the scan's `b_mode.png`, and not that of its samples."""
    with Image.open(path) as picture:
        return sorted(picture.size) != sorted(scan.shape[1:]) and picture.size == ScanConverter(scan).sheet.size


def read_traced(path: Path, scan: Scan) -> Mask:
    """Each sample takes the label of the pixel that shows it."""
    converter = ScanConverter(scan)
    with Image.open(path) as stored:
        if stored.size != converter.sheet.size:
            sizes = [sizes_text(size) for size in (stored.size, converter.sheet.size)]
            raise InputError(f"it has {sizes[0]} pixels, where this scan's b_mode.png has {sizes[1]}")
        picture = Image.alpha_composite(Image.new("RGBA", stored.size, "black"), stored.convert("RGBA")).convert("RGB")
    x, y = (places.astype(int) for places in converter.on_sheet())
    has_white_margin = picture.convert("L").getpixel((0, 0)) > 127  # type: ignore[operator]
    if has_white_margin:
        layers = [Layer(name, _filled(name, paint)[y, x]) for name, paint in _paint(picture).items()]
        return mask_of_layers(layers, scan)
    drawing = read_picture(path)
    if len(drawing.values) not in (1, scan.shape[0]):
        raise InputError(f"it has {len(drawing.values)} pages, and the scan {scan.shape[0]} frames")
    return Mask(drawing.values[:, y, x].astype(np.uint8), drawing.names)
