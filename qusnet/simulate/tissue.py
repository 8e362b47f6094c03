"""Synthetic lymph nodes and tumours, made of correlated HK speckle, for trying the region and cohort workflows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from scipy import special
from torch import Tensor

from qusnet.scan.signal import magnitude, smooth
from qusnet.simulate.beam import strip_centres
from qusnet.simulate.random import Streams, key_of
from qusnet.stats.interpolation import Table2D
from qusnet.units import depth_per_sample

_WIDTH_PER_DEVIATION = 2.355  # a Gaussian's full width at half maximum
_TEXTURE_CELLS = 1.5  # the gamma variable changes over this many resolution cells
_TABLE_LOG10_ALPHA, _TABLE_ROWS = (-1, 2), 121  # the estimators' range of alpha
_TABLE_SCORES, _TABLE_COLUMNS = (-5, 5), 401  # fewer than one normal value in a million lies beyond


def _smooth_normal(noise: Tensor, widths: tuple[float, ...]) -> Tensor:
    """White noise smoothed along its last axes, with its variance kept; `widths` are at half maximum, in samples."""
    for axis, width in enumerate(widths, start=-len(widths)):
        deviation = width / _WIDTH_PER_DEVIATION
        smoothed = smooth(noise.movedim(axis, -1), deviation)
        # Variance grows by the sum of the squared weights, which form a Gaussian narrower by sqrt(2).
        variance = smooth(torch.ones(noise.shape[axis], device=noise.device), deviation / math.sqrt(2))
        noise = (smoothed * variance.rsqrt()).movedim(-1, axis)
    return noise


@cache
def _texture_table(device: torch.device) -> Table2D:
    """By log10 alpha and normal score: sqrt(Z / alpha), at the score's quantile of Z ~ Gamma(alpha, 1)."""
    alpha = np.logspace(*_TABLE_LOG10_ALPHA, _TABLE_ROWS)[:, None]
    quantile = special.ndtr(np.linspace(*_TABLE_SCORES, _TABLE_COLUMNS))
    z = special.gammaincinv(alpha, quantile)
    values = torch.tensor(np.sqrt(z / alpha)).float().to(device)
    return Table2D(values, rows=_TABLE_LOG10_ALPHA, columns=_TABLE_SCORES)


def correlated_hk(streams: Streams, log10_alpha: Tensor, k: Tensor | float, cell: tuple[float, ...]) -> Tensor:
    """Complex speckle with sigma = 1, whose every sample follows the HK law of the (batch, ...) parameters.

    Smoothing would change a gamma variable's law, so a normal one is smoothed and then mapped to gamma quantiles.
    `cell` is in samples along each axis but the batch.
    """
    shape = tuple(log10_alpha.shape[1:])
    texture_widths = tuple(_TEXTURE_CELLS * width for width in cell)
    score = _smooth_normal(streams.normal(shape), texture_widths)
    texture = _texture_table(score.device).at(log10_alpha, score)
    return k + texture * _smooth_normal(streams.complex_normal(shape), cell)


def _radius(shape: tuple[int, ...], semi_axes: Sequence[float]) -> Tensor:
    """Each sample's distance from the middle, in units of an ellipsoid whose semi-axes are given in samples."""
    squares = []
    for size, semi_axis in zip(shape, semi_axes, strict=True):
        from_middle = torch.arange(size) - (size - 1) / 2
        squares.append((from_middle / semi_axis) ** 2)
    return torch.stack(torch.meshgrid(*squares, indexing="ij")).sum(0).sqrt()


NODE_FACTS = {"fs": 128e6, "fc": 25.6e6, "pitch": 50e-6, "slice_pitch": 50e-6, "start_depth": 10.1e-3}

# Triples are along (slices, depth, lines), and lengths are in metres.
_NODE_SHAPE = (88, 700, 88)
_NODE_STEPS = (NODE_FACTS["slice_pitch"], depth_per_sample(NODE_FACTS["fs"]), NODE_FACTS["pitch"])
_NODE_CELL = (116e-6, 86e-6, 116e-6)
_NODE_HALF_HEIGHT = 1.8e-3
_NODE_HALF_WIDTHS = (1.35e-3, 1.55e-3)  # each lateral one is drawn from this range
_FAT_RADIUS = 1.14  # over the parenchyma's
_CANCEROUS_ALPHA, _BENIGN_ALPHA, _PARENCHYMA_K = 1.04, 1.81, 0.57  # as the lymph-node paper found them
_FAT_LOG10_ALPHA = 1.0
_PARENCHYMA_SIGMA, _FAT_SIGMA, _NOISE_SIGMA = 17, 65, 4  # in steps of the 8-bit converter, so that fat clips
_FAT_UNEVENNESS = 0.35  # standard deviation of the ln of its brightness
_FAT_PATCH = (20, 20)  # slices and lines over which that changes
_UNCORRELATED = 0.5  # samples: smoothing this narrow leaves noise white


def _in_samples(lengths: Sequence[float]) -> tuple[float, ...]:
    return tuple(length / step for length, step in zip(lengths, _NODE_STEPS, strict=True))


def lymph_node(key: int, cancerous: bool) -> tuple[Tensor, dict[str, Tensor]]:
    """An 8-bit RF volume, sampled as `NODE_FACTS` says, and masks of its parenchyma, its clipped fat and the saline.

    All are (slices, depth, lines).
    """
    streams = Streams([key])
    slices, depth, lines = _NODE_SHAPE
    half_length = streams.uniform(*_NODE_HALF_WIDTHS).item()
    half_width = streams.uniform(*_NODE_HALF_WIDTHS).item()
    radius = _radius(_NODE_SHAPE, _in_samples((half_length, _NODE_HALF_HEIGHT, half_width)))
    parenchyma = radius < 1
    saline = radius >= _FAT_RADIUS
    fat = ~(parenchyma | saline)

    alpha = _CANCEROUS_ALPHA if cancerous else _BENIGN_ALPHA
    log10_alpha = torch.where(fat, _FAT_LOG10_ALPHA, math.log10(alpha))
    cell = _in_samples(_NODE_CELL)
    speckle = correlated_hk(streams, log10_alpha[None], k=_PARENCHYMA_K * parenchyma, cell=cell)[0]
    unevenness = _smooth_normal(streams.normal((slices, lines)), _FAT_PATCH)[0, :, None]  # (slices, 1, lines)
    sigma = torch.where(fat, _FAT_SIGMA * (_FAT_UNEVENNESS * unevenness).exp(), _PARENCHYMA_SIGMA)

    # Noise has twice the echoes' bandwidth, and each line has its own.
    _, cell_depth, _ = cell
    noise_widths = (_UNCORRELATED, cell_depth / 2, _UNCORRELATED)
    noise = _NOISE_SIGMA * _smooth_normal(streams.complex_normal(_NODE_SHAPE), noise_widths)[0]
    baseband = torch.where(saline, noise, speckle * sigma)

    phase = 2 * math.pi * NODE_FACTS["fc"] / NODE_FACTS["fs"] * torch.arange(depth)[:, None]
    rf = (baseband * torch.polar(torch.ones_like(phase), phase)).real
    digitised = rf.round().clamp(-128, 127).to(torch.int8)
    return digitised, {"parenchyma": parenchyma, "fat": fat, "saline": saline}


TUMOUR_FACTS = {"depth_step": 0.15e-3, "pitch": 0.25e-3}

_TUMOUR_SEMI_AXES = (0.24, 0.31)  # over the frame's size; each is drawn from this range
_BACKGROUND_LOG10_ALPHA = 1.1
_LOG10_ALPHA_LIMITS = (-0.9, 1.9)  # just within the texture table
_HETEROGENEITY_WIDTHS = (30, 30)  # samples over which every tumour's alpha drifts
_SPARSE_PATCH_WIDTHS = (9, 9)  # samples over which a non-responder's patches come and go
_SPARSE_PATCH_SCORE = 0.4  # a normal value exceeds it a third of the time, which is the share that they cover


@dataclass(frozen=True)
class _Patient:
    """What differs between tumours, whatever their outcome.

    Attributes:
        log10_alpha: Its mean, outside any sparse patches.
        heterogeneity: The standard deviation of log10 alpha about that mean.
        cell: Samples per resolution cell, along both axes.
        brightness: Amplitude, over that of the background.
    """

    log10_alpha: float
    heterogeneity: float
    cell: float
    brightness: float

    @classmethod
    def drawn(cls, streams: Streams, variation: float) -> "_Patient":
        """Each is a typical value, and a normal deviation from it that `variation` scales."""
        for_alpha, for_heterogeneity, for_cell, for_brightness = (variation * streams.normal((4,))[0]).tolist()
        return cls(
            log10_alpha=0.8 + 0.1 * for_alpha,
            heterogeneity=0.15 * math.exp(0.2 * for_heterogeneity),
            cell=1.6 * math.exp(0.04 * for_cell),
            brightness=0.7 * math.exp(0.1 * for_brightness),
        )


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
        patient_stream = Streams([key_of(self.seed, "patient", patient)])
        own = _Patient.drawn(patient_stream, self.variation)
        mask = self._mask(patient_stream)

        streams = Streams([key_of(self.seed, "slice", patient, index) for index in range(self.slices)])
        shape = tuple(self.shape)
        drift = _smooth_normal(streams.normal(shape), _HETEROGENEITY_WIDTHS)
        log10_alpha = own.log10_alpha + own.heterogeneity * drift
        # Drawn for responders too, so that nothing else differs between the classes.
        in_patch = _smooth_normal(streams.normal(shape), _SPARSE_PATCH_WIDTHS) > _SPARSE_PATCH_SCORE
        if not responder:
            log10_alpha = torch.where(in_patch, log10_alpha - self.difference, log10_alpha)
        log10_alpha = torch.where(mask, log10_alpha, _BACKGROUND_LOG10_ALPHA).clamp(*_LOG10_ALPHA_LIMITS)

        speckle = correlated_hk(streams, log10_alpha, k=0.0, cell=(own.cell, own.cell))
        return magnitude(speckle) * torch.where(mask, own.brightness, 1), mask

    def _mask(self, patient_stream: Streams) -> Tensor:
        """(slices, depth, lines) cuts through the middle half of an ellipsoid."""
        semi_axes = [size * patient_stream.uniform(*_TUMOUR_SEMI_AXES).item() for size in self.shape]
        heights = strip_centres(self.slices)  # over the ellipsoid's third semi-axis
        cut_radius = (1 - heights**2).sqrt()
        return _radius(self.shape, semi_axes) < cut_radius[:, None, None]
