"""Synthetic lymph nodes and tumours, made of correlated HK speckle, for trying the region and cohort workflows."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from scipy import special
from torch import Tensor
from torch.nn import functional

from qusnet.scan.signal import magnitude, smooth
from qusnet.simulate.random import Streams, key_of

_TEXTURE = 1.5  # the gamma variable changes over this many resolution cells


def smooth_normal(noise: Tensor, widths: tuple[float, ...]) -> Tensor:
    """White noise smoothed along its last axes, with its variance kept; `widths` are at half maximum."""
    for axis, width in zip(range(-len(widths), 0), widths, strict=True):
        deviation = width / 2.355
        power = smooth(torch.ones(noise.shape[axis], device=noise.device), deviation / math.sqrt(2))
        noise = (smooth(noise.movedim(axis, -1), deviation) * power.rsqrt()).movedim(-1, axis)
    return noise


@cache
def _gamma_quantiles(device: torch.device) -> Tensor:
    """sqrt(Z / alpha) over log10 alpha in [-1, 2] and normal scores in [-5, 5]."""
    alpha = np.logspace(-1, 2, 121)[:, None]
    return (
        torch.tensor(np.sqrt(special.gammaincinv(alpha, special.ndtr(np.linspace(-5, 5, 401))) / alpha))
        .float()
        .to(device)
    )


def correlated_hk(streams: Streams, log10_alpha: Tensor, k: Tensor | float, cell: tuple[float, ...]) -> Tensor:
    """Complex speckle with sigma = 1, whose every sample follows the HK law of the (batch, ...) parameters."""
    shape = tuple(log10_alpha.shape[1:])
    score = smooth_normal(streams.normal(shape), tuple(_TEXTURE * width for width in cell))
    places = torch.stack([score / 5, (log10_alpha - 0.5) / 1.5], -1).view(1, 1, -1, 2)
    texture = functional.grid_sample(
        _gamma_quantiles(score.device)[None, None], places, padding_mode="border", align_corners=True
    )
    return k + texture.view_as(score) * smooth_normal(streams.complex_normal(shape), cell)


def _radius(shape: tuple[int, ...], semi_axes: list[float], centre: list[float] | None = None) -> Tensor:
    """Distance from the middle (plus `centre`), in units of an ellipsoid's semi-axes; all in samples."""
    axes = torch.meshgrid(*(torch.arange(size) - (size - 1) / 2 for size in shape), indexing="ij")
    return (
        torch.stack(
            [
                ((axis - at) / semi) ** 2
                for axis, semi, at in zip(axes, semi_axes, centre or [0] * len(shape), strict=True)
            ]
        )
        .sum(0)
        .sqrt()
    )


NODE_FACTS = {"fs": 128e6, "fc": 25.6e6, "pitch": 50e-6, "slice_pitch": 50e-6, "start_depth": 10.1e-3}


def lymph_node(key: int, cancerous: bool) -> tuple[Tensor, dict[str, Tensor]]:
    """An 8-bit RF volume, sampled as `NODE_FACTS` says, and masks of its parenchyma, its clipped fat and the saline."""
    streams, shape = Streams([key]), (88, 700, 88)
    steps = (NODE_FACTS["slice_pitch"], 770 / NODE_FACTS["fs"], NODE_FACTS["pitch"])
    semi_axes = [
        size / step
        for size, step in zip(
            (streams.uniform(1.35e-3, 1.55e-3).item(), 1.8e-3, streams.uniform(1.35e-3, 1.55e-3).item()),
            steps,
            strict=True,
        )
    ]
    radius = _radius(shape, semi_axes)
    media = {"parenchyma": radius < 1, "fat": (radius >= 1) & (radius < 1.14), "saline": radius >= 1.14}

    log10_alpha = torch.where(media["fat"], 1.0, math.log10(1.04 if cancerous else 1.81))[None]
    cell = tuple(size / step for size, step in zip((116e-6, 86e-6, 116e-6), steps, strict=True))
    speckle = correlated_hk(streams, log10_alpha, 0.57 * media["parenchyma"], cell)[0]
    fat = 65 * (0.35 * smooth_normal(streams.normal(shape[::2]), (20, 20))[0, :, None]).exp()
    noise = 7 * smooth_normal(streams.complex_normal(shape), (0.5, cell[1] / 2, 0.5))[0]
    baseband = torch.where(media["saline"], noise, speckle * torch.where(media["fat"], fat, 17))
    phase = 2 * math.pi * NODE_FACTS["fc"] / NODE_FACTS["fs"] * torch.arange(shape[1])[:, None]
    return (baseband * torch.polar(torch.ones_like(phase), phase)).real.round().clamp(-128, 127).to(torch.int8), media


TUMOUR_FACTS = {"depth_step": 0.15e-3, "pitch": 0.25e-3}


@dataclass(frozen=True)
class Tumours:
    """Stacks of elliptical tumours in linear envelopes, sampled as `TUMOUR_FACTS` says.

    Attributes:
        difference: How far log10 alpha drops in the small patches that only non-responders have; 0 makes labels
            meaningless.
        variation: Scales the differences between patients, in alpha, heterogeneity, speckle size and brightness.
    """

    slices: int = 4
    shape: tuple[int, int] = (128, 112)
    difference: float = 1.0
    variation: float = 1.0
    seed: int = 0

    def __call__(self, patient: int, responder: bool) -> tuple[Tensor, Tensor]:
        """(slices, depth, lines) envelopes and masks."""
        own = Streams([key_of(self.seed, "patient", patient)])
        level, roughness, grain, brightness = (self.variation * own.normal((4,))[0]).tolist()
        streams = Streams([key_of(self.seed, "slice", patient, index) for index in range(self.slices)])
        shape = (self.shape[0], self.shape[1])
        semi_axes = [size * own.uniform(0.24, 0.31).item() for size in shape]
        heights = (torch.arange(self.slices) + 0.5) / self.slices - 0.5
        mask = _radius(shape, semi_axes) < (1 - heights**2).sqrt()[:, None, None]

        log10_alpha = (
            0.8 + 0.1 * level + 0.15 * math.exp(0.2 * roughness) * smooth_normal(streams.normal(shape), (30, 30))
        )
        patches = smooth_normal(streams.normal(shape), (9, 9)) > 0.4
        log10_alpha = torch.where(mask, log10_alpha - self.difference * (not responder) * patches, 1.1).clamp(-0.9, 1.9)
        cell = 1.6 * math.exp(0.04 * grain)
        return magnitude(correlated_hk(streams, log10_alpha, 0.0, (cell, cell))) * torch.where(
            mask, 0.7 * math.exp(0.1 * brightness), 1
        ), mask
