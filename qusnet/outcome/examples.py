"""The images behind the features, of one slice of each class."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from numpy.typing import NDArray

from qusnet.outcome.feature_table import slices_of
from qusnet.outcome.features import IMAGES, FeatureSettings, TumourSlice
from qusnet.outcome.labels import Classes
from qusnet.scan.entry import Entry
from qusnet.texture import fractal_dimension, lacunarity_map


@dataclass(frozen=True)
class Case:
    """(depth, lines) images of one slice. `dimension` is that of `nakagami_m`, and `lacunarity` that of `dimension`."""

    label: str
    mask: NDArray
    envelope: NDArray
    nakagami_m: NDArray
    dimension: NDArray
    lacunarity: NDArray


class ParametricImage(NamedTuple):
    """A quantity's image around a tumour, and its fractal dimension."""

    name: str
    values: NDArray
    dimension: NDArray


@dataclass(frozen=True)
class Examples:
    """A case of each class, and every law's `images` of the last case."""

    cases: list[Case]
    images: list[ParametricImage]


def examples_of(
    entries: Sequence[Entry], classes: Classes, settings: FeatureSettings, device: torch.device
) -> Examples:
    """From the cohort's first slice of each class, with the first window of the fractal dimension."""
    window = settings.fractal_windows[0]
    cases = []
    for label in classes.names:
        entry = next(entry for entry in entries if entry.label == label)
        _, tumour = next(slices_of(entry, settings, device))
        cases.append(_case(label, tumour, window))
    return Examples(cases, _parametric_images(tumour, window))


def _case(label: str, tumour: TumourSlice, window: int) -> Case:
    nakagami_m = tumour.images(["nakagami_m"])["nakagami_m"].cpu().numpy()
    dimension = fractal_dimension(nakagami_m, window)
    return Case(
        label=label,
        mask=tumour.mask.cpu().numpy(),
        envelope=tumour.scan.envelope[0],
        nakagami_m=nakagami_m,
        dimension=dimension,
        lacunarity=lacunarity_map(dimension, window),
    )


def _parametric_images(tumour: TumourSlice, window: int) -> list[ParametricImage]:
    images = []
    for law in dict.fromkeys(tumour.settings.laws):
        for name, image in tumour.images(IMAGES[law], tumour.crop).items():
            values = image.cpu().numpy()
            images.append(ParametricImage(name, values, fractal_dimension(values, window)))
    return images
