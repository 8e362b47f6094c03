"""Masks in picture files. A grey or a colour is the same label in every file, whatever else the file holds."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, ImageSequence

from qusnet.errors import InputError
from qusnet.scan.masks.drawing import Drawing
from qusnet.scan.masks.edges import BLACK, GREY_STEP, MAX_COLOURS, PURE_COLOURS, WHITE, sharpened

_MAX_PIXELS = 1 << 28  # over all pages; four bytes each while they are read
_PHOTOMETRIC, _WHITE_IS_ZERO = 262, 0  # TIFF's tag, and its value
_INVERTED_GREYS = np.repeat(np.arange(255, -1, -1), 3).tolist()
_NUMBERING = 16  # greys up to this look black, so a picture with one holds label numbers and was not painted


def _packed(channels: NDArray) -> NDArray:
    """(..., 3) -> (...) colours as 0xRRGGBB."""
    red, green, blue = np.moveaxis(channels.astype(np.int32), -1, 0)
    return red << 16 | green << 8 | blue


def _colours(page: Image.Image) -> NDArray:
    """(rows, columns) colours as a viewer shows them, with black where the page is transparent."""
    if page.mode.startswith("I"):  # more than 8 bits, which `convert` would clip
        greys = np.asarray(page).astype(np.int32)
        if greys.min() < 0 or (greys.max() > 255 and greys.max() != 0xFFFF):
            raise InputError("a 16-bit mask holds whole numbers from 0 (outside) to 255, or is white on black")
        return (greys if greys.max() <= 255 else greys >> 8) * GREY_STEP
    pixels = np.asarray(page.convert("RGBA"))
    colours, opacity = _packed(pixels[..., :3]), pixels[..., 3].astype(np.int32)
    if opacity.min() == opacity.max():
        return colours
    opaque = sharpened(opacity[None] * GREY_STEP)[0] != BLACK
    painted_in_black = not colours[opaque].any()
    return np.where(opaque, WHITE if painted_in_black else colours, BLACK)


def _uses_its_indices(page: Image.Image, colours: NDArray) -> bool:
    """Whether a palette only decorates label numbers: it has no black to be outside, or repeats a colour."""
    indices = np.unique(np.asarray(page))
    shown = np.unique(colours)
    has_background = BLACK in shown
    return len(indices) <= MAX_COLOURS + 1 and (len(shown) < len(indices) or (not has_background and 0 in indices))


def _refuse_inverted(page: Image.Image, colours: NDArray) -> None:
    """ImageJ can show a mask's inside in black. That and a white region with a hole in it look the same."""
    inverted_tiff = page.mode == "L" and getattr(page, "tag_v2", {}).get(_PHOTOMETRIC) == _WHITE_IS_ZERO
    inverted_palette = page.mode == "P" and page.getpalette() == _INVERTED_GREYS
    border = np.concatenate([colours[0], colours[-1], colours[:, 0], colours[:, -1]])
    if (inverted_tiff or inverted_palette) and np.median(border) == WHITE:
        raise InputError(
            "its grey scale is inverted, so its inside could be the black or the white; save it white on black "
            "(in ImageJ: Image > Lookup Tables > Invert LUT)"
        )


def _pages(image: Image.Image) -> tuple[NDArray, dict[int, int]]:
    """(pages, rows, columns) colours, and the number that a palette gives each."""
    if getattr(image, "n_frames", 1) * image.width * image.height > _MAX_PIXELS:
        raise InputError(f"a picture mask has at most {_MAX_PIXELS:,} pixels; save larger ones as .npy or NIfTI")
    pages = []
    numbers: dict[int, int] = {}
    for stored in ImageSequence.Iterator(image):
        page = ImageOps.exif_transpose(stored)
        colours = _colours(page)
        _refuse_inverted(stored, colours)
        if page.mode == "P" and _uses_its_indices(page, colours):
            colours = np.asarray(page).astype(np.int32) * GREY_STEP
        elif page.mode == "P":
            indices, first = np.unique(np.asarray(page), return_index=True)
            numbers |= dict(zip(colours.ravel()[first].tolist(), indices.tolist(), strict=True))
        pages.append(colours)
    return np.stack(pages), numbers


def _grey_labels(greys: list[int]) -> dict[int, int]:
    """A grey is its own label. White is 1, as true is, unless the picture holds label numbers."""
    numbered = any(0 < grey <= _NUMBERING for grey in greys)
    return {grey * GREY_STEP: 1 if grey == 255 and not numbered else grey for grey in greys}


def _colour_name(colour: int) -> str:
    """Greys keep the names that they have in a grey picture."""
    if _is_grey(colour):
        return f"label {1 if colour == WHITE else colour & 255}"
    return PURE_COLOURS.get(colour, f"#{colour:06x}")


def _is_grey(colour: int) -> bool:
    return colour == (colour & 255) * GREY_STEP


def read_picture(path: Path) -> Drawing:
    with Image.open(path) as image:
        if image.mode == "F":
            return Drawing(np.stack([np.asarray(page) for page in ImageSequence.Iterator(image)]), pages_first=True)
        pages, palette_numbers = _pages(image)
        lossy = image.format == "JPEG" or "jpeg" in str(image.info.get("compression"))
    pages = sharpened(pages, lossy)
    colours = np.unique(pages).tolist()
    if BLACK not in colours and WHITE in colours and len(colours) > 1:
        raise InputError("it has no black or transparent background, so its white would be a region; make that black")

    names = {}
    if all(map(_is_grey, colours)):
        labels = _grey_labels([colour & 255 for colour in colours])
    else:
        inside = [colour for colour in colours if colour != BLACK]
        in_palette = palette_numbers.get(BLACK) == 0 and set(inside) <= set(palette_numbers)
        numbers = [palette_numbers[colour] for colour in inside] if in_palette else range(1, len(inside) + 1)
        labels = {BLACK: 0} | dict(zip(inside, numbers, strict=True))
        names = {labels[colour]: _colour_name(colour) for colour in inside}
    table = np.array([labels[colour] for colour in colours], np.uint8)
    return Drawing(table[np.searchsorted(colours, pages)], names=names, pages_first=True)
