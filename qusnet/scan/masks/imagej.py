"""ImageJ's regions: a .roi file, or the .zip that its ROI Manager saves. They do not say what they were drawn on."""

import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from roifile import ROI_SUBTYPE, ROI_TYPE, ImagejRoi

from qusnet.errors import InputError
from qusnet.scan.conversion import ScanConverter
from qusnet.scan.masks.mask import Mask
from qusnet.scan.masks.outlines import Outline, Places, mask_of_layers, sample_places
from qusnet.scan.scan import Scan

_AREAS = (ROI_TYPE.POLYGON, ROI_TYPE.RECT, ROI_TYPE.OVAL, ROI_TYPE.FREEHAND, ROI_TYPE.TRACED)
_ANNOTATIONS = (ROI_SUBTYPE.TEXT, ROI_SUBTYPE.IMAGE)
_AUTOMATIC_NAME = re.compile(r"\d{4,}(-\d+)+|")  # the ROI Manager's, from a region's slice and centre
_LARGEST_ROI = 1 << 20  # bytes, which hold ImageJ's most points
_OVAL_POINTS = 180
_SLACK = 0.02  # of an image's side, by which a region may stray over its edge


class _Ground(NamedTuple):
    """An image that regions may have been drawn on. Its part that shows the scan spans from `least` to `greatest`."""

    drawn_on: str
    depth_axis: int
    places: Places
    least: NDArray
    greatest: NDArray

    def holds(self, outline: Outline) -> bool:
        least, greatest = outline.corners
        slack = _SLACK * (self.greatest - self.least)
        return bool((least >= self.least - slack).all() and (greatest <= self.greatest + slack).all())


def _rings(roi: ImagejRoi) -> list[NDArray]:
    if roi.roitype not in _AREAS or roi.subtype in _ANNOTATIONS:
        raise InputError(f"the region {roi.name} encloses no area; keep only rectangles, ovals and closed outlines")
    if roi.roitype != ROI_TYPE.OVAL:
        return [np.asarray(ring, float) for ring in roi.coordinates(multi=True)]
    angles = np.linspace(0, 2 * np.pi, _OVAL_POINTS, endpoint=False)
    first, last = np.array([roi.left, roi.top]), np.array([roi.right, roi.bottom])
    return [(first + last) / 2 + (last - first) / 2 * np.stack([np.cos(angles), np.sin(angles)], 1)]


def _outline(roi: ImagejRoi, path: Path) -> Outline:
    """ImageJ names a region after its place or its file unless told otherwise, and such names differ between scans."""
    is_named = not _AUTOMATIC_NAME.fullmatch(roi.name) and roi.name not in (path.stem, path.name)
    position = max(roi.position, roi.z_position, roi.t_position)  # from 1, and 0 for every slice
    return Outline(roi.name if is_named else "label 1", _rings(roi), [position - 1] if position else None)


def _grounds(scan: Scan, depth_axis: int | None) -> list[_Ground]:
    converter = ScanConverter(scan)
    corner = np.array(converter.sheet.corner)
    lines, rows = sample_places(scan)
    size = np.array(scan.shape[:0:-1])
    grounds = [
        _Ground("picture", 0, converter.on_sheet(), corner, corner + converter.size),
        _Ground("samples", 0, (lines, rows), 0 * size, size),
    ]
    _, stored_depth, stored_lines = scan.layout.axes
    if depth_axis == 1 or stored_depth > stored_lines:  # ImageJ shows such a file on its side
        grounds.append(_Ground("samples", 1, (rows, lines), 0 * size, size[::-1]))
    return grounds


def read_imagej(path: Path, scan: Scan, drawn_on: str | None, depth_axis: int | None) -> Mask:
    """Without `drawn_on` and `depth_axis`, the regions must fit only one of the images that they could lie on."""
    found = ImagejRoi.fromfile(path, maxsize=_LARGEST_ROI)
    outlines = [_outline(roi, path) for roi in (found if isinstance(found, list) else [found])]
    if depth_axis is not None:
        drawn_on = drawn_on or "samples"
    grounds = [
        ground
        for ground in _grounds(scan, depth_axis)
        if drawn_on in (None, ground.drawn_on) and depth_axis in (None, ground.depth_axis)
        if all(map(ground.holds, outlines))
    ]
    if not grounds:
        raise InputError(f"its regions do not fit the scan's {drawn_on or 'samples or its picture'}")
    if len({ground.drawn_on for ground in grounds}) > 1:
        raise InputError("say what it was drawn on: --drawn-on picture for qusnet's b_mode.png, or --drawn-on samples")
    if len(grounds) > 1:
        raise InputError("say which way depth ran in ImageJ: --mask-depth-axis 0 for downwards, or 1 for across")
    (ground,) = grounds
    if ground.drawn_on == "picture":  # which is no stack
        outlines = [replace(outline, frames=None) for outline in outlines]
    return mask_of_layers([outline.layer(ground.places) for outline in outlines], scan)
