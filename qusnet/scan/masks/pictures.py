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


def _border(plane: NDArray) -> NDArray:
    return np.concatenate([plane[0], plane[-1], plane[:, 0], plane[:, -1]])


def _uses_its_indices(page: Image.Image, colours: NDArray) -> bool:
    """Whether a palette only decorates label numbers: it repeats a colour, or has no black but has 0 all around."""
    indices = np.asarray(page)
    used, shown = np.unique(indices), np.unique(colours)
    zero_is_background = BLACK not in shown and (_border(indices) == 0).mean() > 0.5
    return len(used) <= MAX_COLOURS + 1 and (len(shown) < len(used) or zero_is_background)


def _is_stored_inverted(page: Image.Image) -> bool:
    """ImageJ stores a mask so if it shows the inside in black."""
    inverted_tiff = page.mode == "L" and getattr(page, "tag_v2", {}).get(_PHOTOMETRIC) == _WHITE_IS_ZERO
    return inverted_tiff or (page.mode == "P" and page.getpalette() == _INVERTED_GREYS)


def _check_background(pages: NDArray, colours: list[int], stored_inverted: bool) -> None:
    """Refuse a picture whose background would become a region."""
    if len(colours) == 1:
        return
    is_numbered = all(_is_grey(colour) and colour & 255 <= _NUMBERING for colour in colours)
    if BLACK not in colours and not is_numbered:
        raise InputError("it has no black or transparent background, so all of it would be inside; make that black")
    white_border = np.mean([_border(page) == WHITE for page in pages])
    if white_border == 1 or (stored_inverted and white_border > 0.5):
        raise InputError(
            "it is black on white, so its inside could be either; save it white on black, "
            "or as .npy if the white is meant"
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
        stored_inverted = _is_stored_inverted(image)
        lossy = image.format == "JPEG" or "jpeg" in str(image.info.get("compression"))
    pages = sharpened(pages, lossy)
    colours = np.unique(pages).tolist()
    _check_background(pages, colours, stored_inverted)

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
