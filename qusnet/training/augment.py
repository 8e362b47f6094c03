"""Augmentation of prepared batches, whose statistics have already been taken. Each sample has its own random stream."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from qusnet.batch import Batch, batch_of, tensors_of
from qusnet.errors import InputError
from qusnet.nets.blocks import flipped
from qusnet.simulate.random import Streams

Augment = Callable[[Batch, Streams], Batch]

_DEPTH, _LINES = -2, -1


def _frames_in(tensors: dict[str, Tensor]) -> list[str]:
    """The names of the (batch, depth, lines) tensors, which move together. A (batch, 1, 1) unit is none of them."""
    return [name for name, values in tensors.items() if values.ndim == 3 and values.shape[1] > 1]


def _flip_some(tensors: dict[str, Tensor], axis: int, streams: Streams) -> None:
    """Reverse each sample along an axis, at even odds."""
    chosen = streams.chance(0.5, (1, 1))
    for name in _frames_in(tensors):
        tensors[name] = torch.where(chosen, flipped(tensors[name], axis), tensors[name])


def _shift_all(tensors: dict[str, Tensor], largest: int, streams: Streams) -> None:
    """Shift the whole batch by one step along each axis, and mask out what wraps around."""
    # Steps come from the keys, which are on the host, so a GPU need not be waited for.
    for axis, key in ((_DEPTH, streams.keys[0]), (_LINES, streams.keys[-1])):
        step = key % (2 * largest + 1) - largest
        for name in _frames_in(tensors):
            tensors[name] = tensors[name].roll(step, axis)
        wrapped = tensors["valid"].narrow(axis, start=min(step, 0), length=abs(step))
        wrapped.fill_(False)
    tensors["signal"] = tensors["signal"] * tensors["valid"]


def _crop_all(tensors: dict[str, Tensor], least: Sequence[int], streams: Streams) -> None:
    """Cut the whole batch down to one size. Flips come first, so any corner may be the one that stays."""
    draw = random.Random(streams.keys[0])
    _, depth, lines = tensors["signal"].shape
    rows, columns = (draw.randint(min(fewest, size), size) for fewest, size in zip(least, (depth, lines), strict=True))
    for name in _frames_in(tensors):
        tensors[name] = tensors[name][:, :rows, :columns]


def _with_noise(image: Tensor, largest_deviation: float, streams: Streams) -> Tensor:
    noise = streams.normal(tuple(image.shape[1:]))
    deviation = streams.uniform(0, largest_deviation, (1, 1))
    return (image + noise * deviation).clamp(0, 1)


@dataclass(frozen=True)
class DeviceAugment:
    """Flips, shifts, crops and noise, on the training device; none of them interpolates.

    Attributes:
        depth_flips: Also reverse depth, which turns a beam that converges into one that diverges.
        noise: Largest deviation of the Gaussian noise added to a classifier's `image`, which spans 0 to 1.
        shift: Largest shift in samples, for batches with a `valid` mask; what wraps around is masked out.
        crop: The least (depth, lines) that batches are cut down to, for a network that reads any size.
    """

    flips: bool = True
    depth_flips: bool = False
    noise: float = 0.0
    shift: int = 0
    crop: Sequence[int] | None = None

    def __call__(self, batch: Batch, streams: Streams) -> Batch:
        tensors = tensors_of(batch).copy()
        if self.flips:
            _flip_some(tensors, _LINES, streams)
        if self.depth_flips:
            _flip_some(tensors, _DEPTH, streams)
        if self.shift and "valid" in tensors:
            _shift_all(tensors, self.shift, streams)
        if self.crop:
            _crop_all(tensors, self.crop, streams)
        if self.noise and "image" in tensors and "label" in tensors:
            tensors["image"] = _with_noise(tensors["image"], self.noise, streams)
        return batch_of(tensors)


class PaperAugment:
    """The classification paper's recipe, through albumentations on the host: noise, elastic deformation, lateral flips.

    albumentations clips to [0, 1], which suits a classifier's `image` and nothing else.
    """

    def __init__(self, noise: float = 0.02, elastic_alpha: float = 10.0, elastic_sigma: float = 6.0) -> None:
        import albumentations
        import cv2

        elastic = albumentations.ElasticTransform(elastic_alpha, elastic_sigma, border_mode=cv2.BORDER_REFLECT)
        self.recipe = albumentations.Compose(
            [albumentations.GaussNoise((0, noise)), elastic, albumentations.HorizontalFlip()]
        )

    def __call__(self, batch: Batch, streams: Streams) -> Batch:
        if "label" not in batch:
            raise InputError("augment=paper is for classifiers; use augment=device for maps")
        if "image" not in batch:
            return batch
        images = []
        for image, key in zip(batch["image"].cpu().numpy(), streams.keys, strict=True):
            self.recipe.set_random_seed(key)  # otherwise every rank and epoch repeats the same draws
            images.append(self.recipe(image=image)["image"])
        return {**batch, "image": torch.from_numpy(np.stack(images)).to(streams.device)}
