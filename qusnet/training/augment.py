"""Augmentation of prepared batches, whose statistics have already been taken. Each sample has its own random stream."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from qusnet.batch import Batch
from qusnet.errors import InputError
from qusnet.nets.blocks import flipped
from qusnet.simulate.random import Streams

Augment = Callable[[Batch, Streams], Batch]


def _is_frame(values: torch.Tensor) -> bool:
    return values.ndim == 3 and values.shape[1] > 1


@dataclass(frozen=True)
class DeviceAugment:
    """Flips, shifts and noise, on the training device; none of them interpolates.

    Attributes:
        depth_flips: Also reverse depth, which turns a beam that converges into one that diverges.
        noise: Largest deviation of the Gaussian noise added to a classifier's `image`, which spans 0 to 1.
        shift: Largest shift in samples, for batches with a `valid` mask; what wraps around is masked out.
    """

    flips: bool = True
    depth_flips: bool = False
    noise: float = 0.0
    shift: int = 0

    def __call__(self, batch: Batch, streams: Streams) -> Batch:
        batch = dict(batch)
        frames = [name for name, values in batch.items() if _is_frame(values)]
        for axis in [-1] * self.flips + [-2] * self.depth_flips:
            chosen = streams.chance(0.5, (1, 1))
            batch.update({name: torch.where(chosen, flipped(batch[name], axis), batch[name]) for name in frames})
        if self.shift and "valid" in batch:
            for axis, key in ((1, streams.keys[0]), (2, streams.keys[-1])):
                step = key % (2 * self.shift + 1) - self.shift
                batch.update({name: batch[name].roll(step, axis) for name in frames})
                batch["valid"].narrow(axis, min(step, 0), abs(step)).fill_(False)
            batch["signal"] = batch["signal"] * batch["valid"]
        if self.noise and "image" in batch and "label" in batch:
            image = batch["image"]
            batch["image"] = (
                image + streams.normal(tuple(image.shape[1:])) * streams.uniform(0, self.noise, (1, 1))
            ).clamp(0, 1)
        return batch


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
