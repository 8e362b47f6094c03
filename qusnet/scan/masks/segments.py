"""Masks in MetaImage, NRRD and NIfTI, and the named, layered segments of Slicer's .seg.nrrd."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from qusnet.errors import InputError, unknown
from qusnet.scan.masks.drawing import Drawing
from qusnet.scan.masks.mask import MAX_LABELS
from qusnet.scan.readers.itk_files import ItkImage, open_itk


@dataclass(frozen=True)
class _Segment:
    """Where `value` stands in a `layer`. Older files give each segment a layer of its own, and no value."""

    name: str
    layer: int
    value: int | None


def _segments(fields: dict[str, str]) -> list[_Segment]:
    numbers = sorted({int(match[1]) for key in fields if (match := re.fullmatch(r"Segment(\d+)_(ID|Name)", key))})
    segments = []
    for number in numbers:
        name = fields.get(f"Segment{number}_Name") or fields[f"Segment{number}_ID"]
        value = fields.get(f"Segment{number}_LabelValue")
        layer = fields.get(f"Segment{number}_Layer", number if value is None else 0)
        segments.append(_Segment(name, int(layer), None if value is None else int(value)))
    return segments


def _merged(image: ItkImage, segments: list[_Segment]) -> Drawing:
    layers, space = np.asarray(image.array), image.space
    if image.series_axis == 0:
        space = replace(
            space, origin=space.origin[:-1], spacing=space.spacing[:-1], direction=space.direction[:-1, :-1]
        )
    else:
        layers = layers[None]
    # Segments that share a name are one label. It keeps its value unless another layer uses that too.
    values = {segment.name: segment.value or 0 for segment in segments}
    if len(values) > MAX_LABELS:
        raise InputError(f"it has {len(values)} segments, and a mask has at most {MAX_LABELS}")
    if len(set(values.values()) & set(range(1, MAX_LABELS + 1))) < len(values):
        values = {name: number for number, name in enumerate(values, 1)}
    names = {number: name for name, number in values.items()}

    labels = np.zeros(layers.shape[1:], np.uint8)
    for segment in segments:
        layer = layers[segment.layer]
        inside = layer != 0 if segment.value is None else layer == segment.value
        if others := set(np.unique(labels[inside]).tolist()) - {0, values[segment.name]}:
            raise InputError(
                f"its segments {names[others.pop()]!r} and {segment.name!r} overlap; choose one with --mask-variable"
            )
        labels[inside] = values[segment.name]
    return Drawing(labels, "itk", names, space, cropped=True)


def read_itk_mask(path: Path, variable: str | None) -> Drawing:
    """`variable` picks one of Slicer's segments by its name."""
    image = open_itk(path)
    segments = _segments(image.fields)
    if not segments:
        return Drawing(np.asarray(image.array), "itk", space=image.space)
    chosen = [segment for segment in segments if not variable or segment.name.casefold() == variable.casefold()]
    if not chosen:
        raise unknown("segment", variable, {segment.name for segment in segments})
    return _merged(image, chosen)
