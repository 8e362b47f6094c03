"""No echo, no number: finding the parts of frames that hold only noise, and the lines that are dead."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from qusnet.scan.blocks import Blocks, any_around, closed, run_sums, sums_around
from qusnet.scan.coherence import TINY, EchoLikeness, echo_likeness, pairs_across, pairs_down
from qusnet.scan.dead_lines import dead_lines
from qusnet.scan.noise import BLOCK_CELLS, WINDOW, noise_power, white_floor
from qusnet.scan.prepared import Prepared, Screening
from qusnet.scan.signal import intensity_of, magnitude

MIN_SNR = 5.0
"""In dB. Noise this far down already raises log10 alpha by 0.24; at 12 dB, by 0.05."""
HIGHEST_SNR = 1e6  # 60 dB, beyond which an estimate of noise is only that of leakage
_THINNING = 4
_PLAIN_NOISE = 2.4  # power over that of noise, which is itself uncertain by 2 dB
_MARGINAL_BLOCKS = (11, 9)
_CAP = 2  # times the least power: all that a bright window adds to the mean of those around
_WHITE = 0.15  # correlation of RF two samples apart. No probe's band is so wide, so the scan holds only noise
_GROWTH = 2  # blocks by which a patch of noise may reach beyond the windows that fit in it
_FEWEST_BLOCKS = WINDOW[0] * WINDOW[1] / 3  # of valid samples in a window that has a power

# The power that a converter's steps count as, over a step squared. Rounding adds only a sixth to the signal's, but it
# also empties the nulls of the speckle, on which logarithmic moments rest.
_ROUNDING = {"rf": 0.5, "iq": 3.0, "envelope": 2.0}
_RESOLVED = 16  # times that power, above which an envelope's steps no longer make neighbours look alike
_RESOLVED_BLOCK = (32, 8)  # samples

_CLUTTER = 1e-3  # of the power of the tissue all around, which side lobes and reverberation put into fluid
_POCKET = 0.03  # of that power; in anything brighter, clutter does not matter
_TISSUE_BLOCKS = (9, 5)  # what is thinner than this is a reflector
_POCKET_BLOCKS = (31, 31)
_NOISE_BLOCKS = (9, 9)  # over which the user's frames of noise are averaged


def _scaled(signal: Tensor, unit: float) -> Tensor:
    return (signal * (1 / unit)).to(torch.complex64 if signal.is_complex() else torch.float32)


def _well_resolved(envelope: Tensor, rounding: float) -> Tensor:
    """Zero where it fades into a few steps, unless all of it does. Equal samples there would pass for the best echo."""
    blocks = Blocks(_RESOLVED_BLOCK, (envelope.shape[1], envelope.shape[2]))
    is_resolved = blocks.means(envelope.square()) > _RESOLVED * rounding
    return envelope * blocks.repeated(is_resolved) if is_resolved.any() else envelope


def noisy_patches(of_blocks: Tensor, of_windows: Tensor, least: float) -> Tensor:
    """The blocks of windows with less than the `least` power over noise, and faint ones that adjoin them.

    A window that is not plain noise counts only if those around are faint too. Otherwise weak tissue would lose its
    darker half, and what was left would look more even than it is.
    """
    held = of_windows.clamp(max=_CAP * least)
    around = sums_around(held.nan_to_num(), _MARGINAL_BLOCKS) / sums_around(held.isfinite().float(), _MARGINAL_BLOCKS)
    seeds = (of_windows < least) & ((of_windows < _PLAIN_NOISE) | (around < least))
    patches = any_around(seeds, WINDOW)
    for _ in range(_GROWTH):
        patches = patches | (any_around(patches, (3, 3)) & (of_blocks < least))
    return patches


def _clutter(power: Tensor) -> Tensor:
    """(frames, rows, columns) power that lies in a pocket between brighter tissue, though nothing scatters there."""
    without_reflectors = -closed(-power.nan_to_num(), _TISSUE_BLOCKS)
    down, across = (size // 2 for size in _POCKET_BLOCKS)
    framed = functional.pad(without_reflectors, (across, across, down, down))  # nothing bright lies beyond the frame
    around = closed(framed, _POCKET_BLOCKS)[:, down:-down, across:-across]
    return _CLUTTER * around * (power < _POCKET * around)


@dataclass(frozen=True)
class Screen:
    """What a scan's frames are judged by. Powers are those of its signal over `unit`, its typical amplitude.

    Attributes:
        min_snr: In dB. At minus infinity nothing is left out.
        rounding: The power below which the converter's steps distort the speckle.
        measured_noise: The user's own frames of noise, if there are any.
    """

    echoes: EchoLikeness
    unit: float
    is_rf: bool
    min_snr: float
    rounding: float
    measured_noise: Prepared | None

    @classmethod
    def of(cls, signal: Tensor, kind: str, step: float, min_snr: float, noise: Prepared | None) -> "Screen":
        """From some (frames, depth, lines) samples of a scan of that `kind`, whose converter has that `step`."""
        unit = float(magnitude(signal[:, ::_THINNING]).double().mean()) or 1.0
        scaled, rounding = _scaled(signal, unit), _ROUNDING[kind] * (step / unit) ** 2
        echoes = echo_likeness(_well_resolved(scaled, rounding) if kind == "envelope" else scaled, is_rf=kind == "rf")
        return cls(echoes, unit, kind == "rf", min_snr, rounding, noise)

    def _measured_power(self, noise: Prepared, blocks: Blocks) -> Tensor:
        """(1, rows, columns)."""
        sums = blocks.sums(intensity_of(_scaled(noise.signal, self.unit)).sum(0, keepdim=True))
        counts = blocks.sums(noise.is_valid.sum(0, keepdim=True).float())
        return sums_around(sums, _NOISE_BLOCKS) / sums_around(counts, _NOISE_BLOCKS).clamp(min=1)

    def __call__(self, signal: Tensor, valid: Tensor | None, undone: Tensor | None = None) -> Screening:
        """Of (frames, depth, lines) samples, which (frames, depth, 1) factors have `undone` a recorded gain of."""
        _, depth, lines = signal.shape
        signal = _scaled(signal, self.unit)
        blocks = Blocks.of_cells(BLOCK_CELLS, self.echoes.cell, (depth, lines))
        height, width = blocks.size
        intensity = intensity_of(signal)
        down = pairs_down(signal, intensity, self.echoes.lag, height)
        across = pairs_across(signal, intensity, height)
        dead = dead_lines(down, self.echoes) & (self.min_snr > -math.inf)

        counts = run_sums(torch.ones_like(intensity[:1, :, :1]) if valid is None else valid.float(), height, 1)
        counts, sums = run_sums(counts * ~dead, width, 2), run_sums(run_sums(intensity, height, 1) * ~dead, width, 2)
        window_counts = sums_around(counts, WINDOW)
        power = sums_around(sums, WINDOW) / window_counts
        power = power.masked_fill(window_counts < _FEWEST_BLOCKS * height * width, torch.nan)

        if self.measured_noise is not None:
            noise = self._measured_power(self.measured_noise.to(signal.device), blocks)
        elif self.is_rf and self.echoes.down < _WHITE:
            noise = power.nan_to_num()
        else:
            beside_dead = dead | dead.roll(-1, 2)
            down = down._replace(likeness=down.likeness * ~dead, power=down.power * ~dead)
            across = across._replace(likeness=across.likeness * ~beside_dead, power=across.power * ~beside_dead)
            white = white_floor(signal, self.echoes.cell[0], self.is_rf, rows=power.shape[1])
            noise = noise_power(power, down.across(width), across.across(width), self.echoes, white)
        rounding = noise.new_tensor(self.rounding)
        if undone is not None:
            rounding = rounding * blocks.means(undone.square().to(noise))
        noise = noise.maximum(rounding + TINY).maximum(_clutter(power))

        least = 1 + 10 ** (self.min_snr / 10) if self.min_snr > -math.inf else 0.0
        patches = noisy_patches(of_blocks=sums / counts / noise, of_windows=power / noise, least=least)
        return Screening(
            snr=(power / noise - 1).clamp(1 / HIGHEST_SNR, HIGHEST_SNR),
            noise=blocks.repeated(patches) if patches.any() else None,
            dead=dead if dead.any() else None,
        )
