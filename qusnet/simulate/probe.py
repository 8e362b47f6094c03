"""Probes: presets, and a random one for training networks that must serve any scanner."""

import math
import random
from dataclasses import dataclass

from qusnet.errors import InputError, unknown


@dataclass(frozen=True)
class Probe:
    """A linear array, how it is driven and sampled, and the path to the tissue. Lengths in metres, rates in hertz.

    Attributes:
        fc: Centre frequency.
        bandwidth: Two-way -6 dB bandwidth, as a fraction of `fc`.
        fs: RF sampling rate.
        pitch: Distance between lines.
        focus: Transmit focal depth.
        transmit_aperture: Width of the active aperture on transmit.
        receive_aperture: The same on receive, at the focal depth.
        receive_focus: A fixed receive focal depth, or None for dynamic focusing.
        expanding: Whether a dynamic receive aperture grows with depth, keeping its f-number.
        transmit_taper: Apodisation from 0 (none) to 1 (Hann).
        receive_taper: The same on receive.
        height: Element height in elevation; 0 confines scatterers to the image plane.
        elevation_focus: Focal depth of the lens.
        flatness: Exponent of the pulse spectrum's fall: 2 is Gaussian, more is flat-topped and rings.
        skew: Asymmetry of the spectrum about `fc`, within (-1, 1).
        chirp: Quadratic spectral phase at the band's edge, in radians.
        tail: Cubic spectral phase at the band's edge, in radians, which gives the pulse a tail.
        attenuation: One-way loss in dB/cm/MHz.
        aberration: Root-mean-square phase error across the aperture at `fc`, in radians.
        aberration_seed: Selects the phase screen.
    """

    fc: float
    bandwidth: float
    fs: float
    pitch: float
    focus: float
    transmit_aperture: float
    receive_aperture: float
    receive_focus: float | None = None
    expanding: bool = False
    transmit_taper: float = 0.0
    receive_taper: float = 0.0
    height: float = 0.0
    elevation_focus: float = 0.02
    flatness: float = 2.0
    skew: float = 0.0
    chirp: float = 0.0
    tail: float = 0.0
    attenuation: float = 0.0
    aberration: float = 0.0
    aberration_seed: int = 0
    sound_speed: float = 1540.0

    def __post_init__(self) -> None:
        for name in ("fc", "bandwidth", "fs", "pitch", "focus", "transmit_aperture", "receive_aperture", "sound_speed"):
            if not 0 < getattr(self, name) < math.inf:
                raise InputError(f"the probe's {name} must be positive, not {getattr(self, name)}")

    @property
    def wavelength(self) -> float:
        return self.sound_speed / self.fc

    @property
    def depth_step(self) -> float:
        """Depth per RF sample."""
        return self.sound_speed / (2 * self.fs)


PRESETS = {
    # The scatterer-density paper's frequency and sampling. Its other settings are unpublished; these give its cell of
    # about 0.1 mm^2 and a beam that widens away from the focus.
    "paper": Probe(6.67e6, 0.4, 50e6, 0.156e-3, 0.025, 11e-3, 11e-3, 0.025, False, 0.6, 0.6, 5e-3, 0.025),
    "shifted": Probe(
        9e6,
        0.6,
        40e6,
        0.1e-3,
        0.02,
        7e-3,
        10e-3,
        None,
        False,
        0.0,
        0.3,
        4e-3,
        0.016,
        3.0,
        chirp=0.6,
        tail=0.3,
        attenuation=0.5,
    ),
    "linear": Probe(7.5e6, 0.65, 40e6, 0.15e-3, 0.02, 8e-3, 10e-3, None, True, 0.2, 0.5, 5e-3, 0.02, attenuation=0.5),
    "abdominal": Probe(
        3.5e6, 0.6, 20e6, 0.4e-3, 0.06, 20e-3, 24e-3, None, False, 0.2, 0.5, 13e-3, 0.07, attenuation=0.5
    ),
    "preclinical": Probe(
        25e6, 0.65, 200e6, 0.04e-3, 0.01, 4e-3, 4e-3, None, True, 0.2, 0.5, 2e-3, 0.01, attenuation=0.3
    ),
}


def preset(name: str) -> Probe:
    if name not in PRESETS:
        raise unknown("probe", name, PRESETS)
    return PRESETS[name]


def log_uniform(draw: random.Random, low: float, high: float) -> float:
    return math.exp(draw.uniform(math.log(low), math.log(high)))


def random_probe(draw: random.Random) -> Probe:
    """A plausible probe. Only ratios to the wavelength shape speckle, so those are what is drawn."""
    fc = log_uniform(draw, 2.5e6, 15e6)
    wavelength = 1540 / fc
    bandwidth = draw.uniform(0.3, 0.9)
    focus = log_uniform(draw, 60, 220) * wavelength
    aperture = focus / log_uniform(draw, 1.5, 4.5)
    fixed = draw.random() < 0.55
    shaped = draw.random() < 0.6

    def taper() -> float:
        return draw.choice([0.0, draw.random(), 1.0])

    transmit_taper = taper()
    return Probe(
        fc=fc,
        bandwidth=bandwidth,
        fs=fc * draw.uniform(3.5, 6),
        pitch=0.3 * wavelength * focus / aperture,
        focus=focus,
        transmit_aperture=aperture,
        receive_aperture=aperture * draw.choice([1.0, log_uniform(draw, 0.6, 1.7)]),
        receive_focus=focus if fixed else None,
        expanding=draw.random() < 0.6,
        transmit_taper=transmit_taper,
        receive_taper=draw.choice([transmit_taper, taper()]),
        height=focus / log_uniform(draw, 3, 7) if draw.random() < 0.7 else 0.0,
        elevation_focus=focus * log_uniform(draw, 0.7, 1.3),
        flatness=draw.choice([2.0, draw.uniform(1.7, 4)]),
        skew=draw.uniform(-0.3, 0.3) * shaped,
        chirp=draw.gauss(0, 0.4) * shaped,
        tail=draw.gauss(0, 0.2) * shaped,
        attenuation=draw.choice([0.0, draw.uniform(0.2, 1)]),
        aberration=draw.uniform(0, 0.7) if draw.random() < 0.25 else 0.0,
        aberration_seed=draw.getrandbits(31),
    )
