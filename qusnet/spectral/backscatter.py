"""Backscatter once the loss along its path is made good, and what its spectrum says about the scatterers."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from qusnet.quantities import BACKSCATTER, CONCENTRATION, DIAMETER, EXPONENT, INTERCEPT, MIDBAND_FIT, SPECTRAL_SLOPE
from qusnet.spectral.blocks import DECIBELS_PER_LN, LOSS_PER_ROW, in_decibels
from qusnet.spectral.lines import most_likely
from qusnet.spectral.phantom_sheet import Table
from qusnet.spectral.ratio import Ratio
from qusnet.spectral.windows import Window

_GAUSSIAN_DECIBELS = 3.592  # 10 log10(e) times the 0.827 that makes a Gaussian scatterer's radius that of a sphere
_RAYLEIGH_EXPONENT = 4  # of frequency, for scatterers far smaller than a wavelength
_SIZES = (0.3, 1.6)  # wavenumber times radius. Below, size does not change a spectrum; above, shape does too


def form_factor(size: Tensor) -> Tensor:
    """In dB, of Gaussian scatterers whose radius times the wavenumber is `size` (Insana and others 1990)."""
    return -_GAUSSIAN_DECIBELS * size.square()


def path_loss(attenuation: Tensor, rows_above: Tensor | float, top: Tensor | None = None) -> Tensor:
    """In dB at a frequency of 1, from the skin to each row and back. Rows are along the last axis but one.

    The tissue above the frame has the attenuation `top`, by default that of the first row.
    """
    first = attenuation[..., :1, :]
    above = (first if top is None else top) * rows_above
    return LOSS_PER_ROW * (attenuation.cumsum(-2) - (attenuation + first) / 2 + above)


def corrected(ratio: Ratio, loss: Tensor) -> Tensor:
    """The ratio's power without the reference's loss, or the tissue's (frames, rows, columns) `path_loss`."""
    decibels = ratio.decibels() + loss[:, :, None] * ratio.frequency
    return (decibels / DECIBELS_PER_LN).exp().masked_fill(ratio.weights == 0, 0)


class Tangent(NamedTuple):
    """To the spectrum of backscatter over the reference's: its `level` in dB and `slope`, at a relative frequency."""

    level: Tensor
    slope: Tensor
    centre: Tensor


def fitted_tangents(ratio: Ratio, loss: Tensor, window: Window) -> Tangent:
    """(frames, rows, columns): the line through each window's corrected spectrum, over its usable band."""
    weights, power, frequency = window.means(ratio.weights, corrected(ratio, loss), ratio.frequency)
    line = most_likely(in_decibels(power), frequency, weights)
    return Tangent(line.level[:, :, 0], line.slope[:, :, 0], line.centre[:, :, 0])


@dataclass(frozen=True)
class Scattering:
    """Reads quantities off a `Tangent`. Frequencies are in hertz.

    Attributes:
        unit_frequency: What a relative frequency of 1 is.
        frequency: That levels are given at.
        table: The reference's backscatter, if it is known.
    """

    unit_frequency: float
    frequency: float
    sound_speed: float
    table: Table | None

    def _of_table(self, centre: Tensor) -> tuple[Tensor, Tensor]:
        """Its dB and its exponent at those relative frequencies."""
        assert self.table
        hertz = centre.cpu().numpy() * self.unit_frequency
        decibels, exponent = (
            torch.as_tensor(each(hertz)).to(centre) for each in (self.table.decibels, self.table.exponent)
        )
        return decibels, exponent

    def _exponent(self, tangent: Tangent) -> Tensor:
        own = tangent.slope * tangent.centre / DECIBELS_PER_LN
        return own + self._of_table(tangent.centre)[1] if self.table else own

    def _size(self, tangent: Tangent) -> Tensor:
        """The wavenumber times the radius. The form factor's slope against ln frequency is twice its value."""
        shortfall = (_RAYLEIGH_EXPONENT - self._exponent(tangent)).clamp(min=0) * DECIBELS_PER_LN
        return (shortfall / (2 * _GAUSSIAN_DECIBELS)).sqrt()

    def _wavenumber(self, tangent: Tangent) -> Tensor:
        return tangent.centre * (2 * math.pi * self.unit_frequency / self.sound_speed)

    def _concentration(self, tangent: Tangent) -> Tensor:
        """Backscatter is 4/9 k^4 r^6 times the concentration and the form factor. Lengths are in centimetres."""
        size, wavenumber = self._size(tangent).clamp(min=_SIZES[0] / 2), self._wavenumber(tangent) / 100
        absolute = tangent.level + self._of_table(tangent.centre)[0]
        return absolute - form_factor(size) - 10 * (4 / 9 * size**6 / wavenumber**2).log10()

    def can_size(self, tangent: Tangent) -> Tensor:
        size = self._size(tangent)
        return (size > _SIZES[0]) & (size < _SIZES[1])

    def __call__(self, name: str, tangent: Tangent) -> Tensor:
        relative = self.frequency / self.unit_frequency
        if name == BACKSCATTER:  # which follows a power of frequency further than it does a line
            level = tangent.level + tangent.slope * tangent.centre * (relative / tangent.centre).log()
            return level + float(self.table.decibels(self.frequency)) if self.table else level
        if name in (MIDBAND_FIT, INTERCEPT):
            return tangent.level + tangent.slope * (relative * (name == MIDBAND_FIT) - tangent.centre)
        if name == SPECTRAL_SLOPE:
            return tangent.slope * (1e6 / self.unit_frequency)
        if name == DIAMETER:
            return 2 * self._size(tangent) / self._wavenumber(tangent)
        return {EXPONENT: self._exponent, CONCENTRATION: self._concentration}[name](tangent)

    def bounds(self, name: str, tangent: Tangent, low: Tangent, high: Tangent) -> tuple[Tensor, Tensor]:
        """From those of the level and the slope, whose errors are taken as independent."""
        value = self(name, tangent)
        below, above = [], []
        for field in ("level", "slope"):
            first, second = (self(name, tangent._replace(**{field: getattr(end, field)})) for end in (low, high))
            below.append(value - first.minimum(second))
            above.append(first.maximum(second) - value)
        return value - below[0].hypot(below[1]), value + above[0].hypot(above[1])
