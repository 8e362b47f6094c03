"""A probe's two-way pulse, and what attenuation does to it."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from qusnet.simulate.probe import Probe

_BAND_HALVINGS = 9  # of the amplitude at the band's ends, which is -54 dB
_LOWEST_FREQUENCY = 0.05  # over fc; a wide band would otherwise reach below zero
_HIGH_PASS = 0.3  # its corner over fc: no transducer passes direct current, however much attenuation favours it


class Band(NamedTuple):
    """In hertz."""

    low: float
    high: float


def pulse_band(probe: Probe) -> Band:
    """The frequencies beyond which the pulse is left out."""
    reach = probe.bandwidth / 2 * _BAND_HALVINGS ** (1 / probe.flatness)  # over fc
    return Band(
        low=probe.fc * max(1 - reach * (1 - probe.skew), _LOWEST_FREQUENCY),
        high=probe.fc * (1 + reach * (1 + probe.skew)),
    )


def attenuation_nepers(probe: Probe, depth: Tensor | float, frequency: Tensor | float) -> Tensor:
    """Loss of amplitude at a frequency in hertz, on the way to a depth in metres and back."""
    centimetres = depth * 100
    megahertz = frequency / 1e6
    decibels = 2 * probe.attenuation * centimetres * megahertz
    return torch.as_tensor(decibels * math.log(10) / 20)


def pulse_spectrum(probe: Probe, frequency: Tensor, depth: float) -> Tensor:
    """The complex spectrum of an echo from `depth`, scaled to a peak near 1.

    Before attenuation its magnitude is 2^-(|d|^flatness), where d is -1 and 1 at the -6 dB edges of the band.
    """
    detuning = (frequency / probe.fc - 1) / (probe.bandwidth / 2)
    skewed = detuning / (1 + probe.skew * detuning.sign())
    nepers = math.log(2) * skewed.abs() ** probe.flatness
    nepers = nepers + attenuation_nepers(probe, depth, frequency - probe.fc)
    high_pass = 1 - torch.exp(-((frequency / (_HIGH_PASS * probe.fc)) ** 4))
    amplitude = (nepers.min() - nepers).exp() * high_pass
    phase = -probe.chirp * detuning**2 - probe.tail * detuning**3
    return torch.complex(amplitude * phase.cos(), amplitude * phase.sin())
