"""Frames with true maps, from random probes and from independent samples, for networks that map any scan."""

import random
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from qusnet.batch import Batch
from qusnet.scan.grid import Grid, pick_frames
from qusnet.scan.signal import magnitude
from qusnet.simulate import scanner, shapes
from qusnet.simulate.acquisition import Acquisition
from qusnet.simulate.hk import hk_samples, independent_sampling
from qusnet.simulate.random import PER_FRAME, Streams, by_group, key_of
from qusnet.stats.hk_theory import limit_m

# What the scenes vary, and so what the shipped maps model has seen. Layouts are shares of `shapes.KINDS`.
_ALPHA_LAYOUTS = {"blobs": 0.62, "fine_blobs": 0.1, "lesions": 0.1, "layers": 0.07, "gradient": 0.05, "uniform": 0.06}
_USUAL_LOG10_ALPHA = (-0.3, 1.3)  # the mapping paper's
_WIDE_LOG10_ALPHA = (-0.8, 1.7)

_BRIGHTNESS_LAYOUTS = {
    "blobs": 0.55,
    "fine_blobs": 0.1,
    "lesions": 0.08,
    "layers": 0.1,
    "gradient": 0.07,
    "uniform": 0.1,
}
_TIED_CHANCE = 0.12  # mostly, brightness says nothing about density; but in tissue the two often share their borders
_USUAL_CONTRAST_CHANCE, _USUAL_CONTRAST = 0.8, 12.0  # dB: the mapping paper's fourfold range of sigma
_OTHER_CONTRASTS = (0, 36)  # dB

_K_LAYOUTS = {"uniform": 0.7, "lesions": 0.3}
_HIGHEST_K = 1.5

_MASK_LAYOUTS = {"blobs": 0.4, "lesions": 0.4, "layers": 0.2}
_MASKED_CHANCE = 0.12
_ROUNDING = 1e-4  # so that a layout of one level is valid throughout, however its mean was rounded

_RAMP_DECIBELS = 6.0
_SNR_DECIBELS = (20, 60)
_COARSEST = 0.8  # samples per cell, since a map network takes any sampling
_FLAT_ALPHA_CHANCE = 0.6  # that alpha is flat within a shape; otherwise density is, and alpha follows the beam
_ALPHA_LIMITS = (0.12, 70)  # however far the beam takes it
_TILE = 2  # samples of the grid along each axis over which the scatterers' density is constant


class _Tissue(NamedTuple):
    """(batch, depth, lines) properties on the network's grid; `brightness` is an amplitude."""

    log10_alpha: Tensor
    brightness: Tensor
    k: Tensor


class _View(NamedTuple):
    """What a network gets from some tissue, as in a `Batch`, and the log10 alpha that this truly has."""

    signal: Tensor
    has_phase: bool
    sampling: Tensor
    log10_alpha: Tensor


@dataclass(frozen=True)
class MixedScenes:
    """Frames whose density, brightness and coherent part follow separate shapes; each run of `group` shares a source.

    A batch holds `signal` (complex, and real-valued where `has_phase` is false), `sampling`, `valid`, and the true maps
    `hk_log10_alpha` and `nakagami_m`, which are NaN outside `valid`.

    Attributes:
        independent: Share of frames made of independent HK samples.
        envelope: Share of the others whose phase is withheld.
        wide: Share of frames whose alpha spans 0.15-50; the rest span 0.5-20.
        coherent: Share of frames with a coherent part, of k up to 1.5.
    """

    grid: Grid
    shape: tuple[int, int] = (192, 128)
    independent: float = 0.45
    envelope: float = 0.25
    wide: float = 0.2
    coherent: float = 0.1
    group: int = 4

    def __call__(self, streams: Streams) -> Batch:
        return by_group(streams, self.group, self._scenes)

    def _scenes(self, streams: Streams) -> Batch:
        draw = random.Random(key_of(streams.keys[0], "source"))  # for what the whole group shares
        tissue = self._tissue(streams)
        if draw.random() < self.independent:
            view = self._independent_samples(streams, draw, tissue)
        else:
            view = self._echoes(streams, draw, tissue)

        is_masked = draw.random() < _MASKED_CHANCE
        valid = self._mask(streams) if is_masked else torch.ones_like(view.signal, dtype=torch.bool)
        return Batch(
            signal=view.signal.to(torch.complex64) * valid,
            has_phase=torch.full((len(streams),), view.has_phase, device=streams.device),
            sampling=view.sampling,
            valid=valid,
            hk_log10_alpha=view.log10_alpha.masked_fill(~valid, torch.nan),
            nakagami_m=limit_m(view.log10_alpha, tissue.k).masked_fill(~valid, torch.nan),
        )

    def _tissue(self, streams: Streams) -> _Tissue:
        alpha_layout = shapes.layout(streams.child("alpha"), self.shape, _ALPHA_LAYOUTS)
        log10_alpha = torch.where(
            streams.chance(self.wide, PER_FRAME),
            shapes.spread(alpha_layout, _WIDE_LOG10_ALPHA),
            shapes.spread(alpha_layout, _USUAL_LOG10_ALPHA),
        )
        brightness = self._brightness(streams, alpha_layout)
        is_coherent = streams.chance(self.coherent, PER_FRAME)
        k = is_coherent * _HIGHEST_K * shapes.layout(streams.child("k"), self.shape, _K_LAYOUTS)
        return _Tissue(log10_alpha=log10_alpha, brightness=brightness, k=k)

    def _brightness(self, streams: Streams, alpha_layout: Tensor) -> Tensor:
        """(batch, depth, lines) amplitudes, with a geometric mean of 1 in each frame."""
        own_layout = shapes.layout(streams.child("brightness"), self.shape, _BRIGHTNESS_LAYOUTS)
        is_tied = streams.chance(_TIED_CHANCE, PER_FRAME)
        tie = is_tied * streams.normal(PER_FRAME)
        is_usual = streams.chance(_USUAL_CONTRAST_CHANCE, PER_FRAME)
        contrast = torch.where(is_usual, _USUAL_CONTRAST, streams.uniform(*_OTHER_CONTRASTS, PER_FRAME))
        decibels = (own_layout + tie * alpha_layout) * contrast
        return 10 ** ((decibels - decibels.mean((1, 2), keepdim=True)) / 20)

    def _independent_samples(self, streams: Streams, draw: random.Random, tissue: _Tissue) -> _View:
        ramp_decibels = draw.choice([0.0, 0.0, _RAMP_DECIBELS])  # one group in three has a slope
        gain = scanner.ramps(streams, self.shape, ramp_decibels)
        envelope = magnitude(hk_samples(streams, tissue.log10_alpha, tissue.k))
        return _View(
            signal=envelope * tissue.brightness * gain,
            has_phase=False,
            sampling=independent_sampling(streams),
            log10_alpha=tissue.log10_alpha,
        )

    def _echoes(self, streams: Streams, draw: random.Random, tissue: _Tissue) -> _View:
        """From point scatterers of about the tissue's alpha, through a random probe."""
        depth, lines = self.shape
        acquisition = Acquisition(streams.keys[0], self.grid, self.shape, device=streams.device, coarsest=_COARSEST)
        field = acquisition.field
        top = acquisition.tops(len(streams))

        per_density = field.alpha_per_density(top, rows=depth)  # (batch, depth, 1)
        mean_per_density = per_density.log().mean(1, keepdim=True).exp()
        is_alpha_flat = streams.chance(_FLAT_ALPHA_CHANCE, PER_FRAME)
        density = 10**tissue.log10_alpha / torch.where(is_alpha_flat, per_density, mean_per_density)
        alpha = (density * per_density).clamp(*_ALPHA_LIMITS)

        tiles = (depth // _TILE, lines // _TILE)
        echoes = field.echoes(
            streams, top, pick_frames(alpha / per_density, tiles), brightness=pick_frames(tissue.brightness, tiles)
        )
        echoes = scanner.add_coherent(echoes, streams, pick_frames(tissue.k * tissue.brightness, field.shape))
        echoes = echoes * scanner.ramps(streams, field.shape, _RAMP_DECIBELS)
        rf = scanner.record(echoes, streams, snr=streams.uniform(*_SNR_DECIBELS, PER_FRAME))

        delivered = acquisition.deliver(rf, streams)
        has_phase = draw.random() >= self.envelope
        return _View(
            signal=delivered["signal"] if has_phase else delivered["envelope"],
            has_phase=has_phase,
            sampling=delivered["sampling"],
            log10_alpha=alpha.log10(),
        )

    def _mask(self, streams: Streams) -> Tensor:
        """(batch, depth, lines) masks like those that users draw, and like padding."""
        layout = shapes.layout(streams.child("mask"), self.shape, _MASK_LAYOUTS)
        return layout >= layout.mean((1, 2), keepdim=True) - _ROUNDING
