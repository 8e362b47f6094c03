"""Probes: presets, and a random one for training networks that must serve any scanner."""

import math
import random
from dataclasses import dataclass
from typing import Literal

from qusnet.errors import InputError
from qusnet.simulate.random import log_uniform
from qusnet.units import SOUND_SPEED, depth_per_sample

ArrayKind = Literal["linear", "curved", "phased"]
Transmit = Literal["focused", "plane", "synthetic"]
"""A focused beam for each line; one wave from all elements at once; or many, combined to a focus at every depth."""


@dataclass(frozen=True)
class Probe:
    """An array, how it is driven and sampled, and the path to the tissue. Lengths in metres, rates in hertz.

    Attributes:
        fc: Centre frequency.
        bandwidth: Two-way -6 dB bandwidth, as a fraction of `fc`.
        fs: RF sampling rate.
        pitch: Distance between lines, at the focal depth if they fan out.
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
        sound_speed: In the tissue, in metres per second.
        array: A curved array's lines fan out from the centre of its `radius`, and a phased array's from its face.
        array_width: Along the face. No aperture reaches beyond it.
        element_width: Wide elements see less to their sides. By default they are about half a wavelength.
        widest_receive: An expanding aperture stops growing here.
        foci: Of several transmit zones, each with the f-number of `focus`. The nearest serves each depth.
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
    sound_speed: float = SOUND_SPEED
    array: ArrayKind = "linear"
    radius: float = math.inf
    array_width: float = math.inf
    element_width: float | None = None
    widest_receive: float = math.inf
    transmit: Transmit = "focused"
    foci: tuple[float, ...] = ()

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
        return depth_per_sample(self.fs, self.sound_speed)

    @property
    def apex(self) -> float:
        """How far behind the face the lines meet."""
        return {"linear": math.inf, "curved": self.radius, "phased": 0.0}[self.array]

    def line_spacing(self, depth: float) -> float:
        if self.array == "linear":
            return self.pitch
        return self.pitch * (self.apex + depth) / (self.apex + self.focus)

    def spread(self, depth: float) -> float:
        """The lines' spacing there, over that at the focus."""
        return self.line_spacing(depth) / self.pitch

    @property
    def line_facts(self) -> dict[str, float]:
        """Where its lines lie, as a `Scan` is told."""
        if self.array == "linear":
            return {"pitch": self.pitch}
        return {"radius": self.apex, "angle_step": self.pitch / (self.apex + self.focus)}

    def transmit_focus(self, depth: float) -> float:
        """That which serves a depth."""
        if self.transmit == "synthetic":
            return depth
        return min(self.foci or (self.focus,), key=lambda focus: abs(focus - depth))


PRESETS = {
    # The scatterer-density paper's frequency and sampling. Its other settings are unpublished; these give its cell of
    # about 0.1 mm^2 and a beam that widens away from the focus.
    "paper": Probe(
        fc=6.67e6,
        bandwidth=0.4,
        fs=50e6,
        pitch=0.156e-3,
        focus=0.025,
        transmit_aperture=11e-3,
        receive_aperture=11e-3,
        receive_focus=0.025,
        transmit_taper=0.6,
        receive_taper=0.6,
        height=5e-3,
        elevation_focus=0.025,
    ),
    # Unlike "paper" in frequency, focusing and pulse, to test a network on a probe that it has not seen.
    "shifted": Probe(
        fc=9e6,
        bandwidth=0.6,
        fs=40e6,
        pitch=0.1e-3,
        focus=0.02,
        transmit_aperture=7e-3,
        receive_aperture=10e-3,
        receive_taper=0.3,
        height=4e-3,
        elevation_focus=0.016,
        flatness=3.0,
        chirp=0.6,
        tail=0.3,
        attenuation=0.5,
    ),
    "linear": Probe(
        fc=7.5e6,
        bandwidth=0.65,
        fs=40e6,
        pitch=0.15e-3,
        focus=0.02,
        transmit_aperture=8e-3,
        receive_aperture=10e-3,
        expanding=True,
        transmit_taper=0.2,
        receive_taper=0.5,
        height=5e-3,
        elevation_focus=0.02,
        attenuation=0.5,
    ),
    "abdominal": Probe(
        fc=3.5e6,
        bandwidth=0.6,
        fs=20e6,
        pitch=0.4e-3,
        focus=0.06,
        transmit_aperture=20e-3,
        receive_aperture=24e-3,
        transmit_taper=0.2,
        receive_taper=0.5,
        height=13e-3,
        elevation_focus=0.07,
        attenuation=0.5,
    ),
    "preclinical": Probe(
        fc=25e6,
        bandwidth=0.65,
        fs=200e6,
        pitch=0.04e-3,
        focus=0.01,
        transmit_aperture=4e-3,
        receive_aperture=4e-3,
        expanding=True,
        transmit_taper=0.2,
        receive_taper=0.5,
        height=2e-3,
        elevation_focus=0.01,
        attenuation=0.3,
    ),
}


def _random_taper(draw: random.Random) -> float:
    """None, Hann or anything between, equally often."""
    return draw.choice([0.0, draw.random(), 1.0])


def random_probe(draw: random.Random) -> Probe:
    """A plausible probe. Only ratios to the wavelength shape speckle, so those are what is drawn.

    These ranges are what the shipped models have seen. The order of the draws decides which probe a seed gives.
    """
    fc = log_uniform(draw, 2.5e6, 15e6)
    wavelength = SOUND_SPEED / fc
    bandwidth = draw.uniform(0.3, 0.9)
    focus = log_uniform(draw, 60, 220) * wavelength
    f_number = log_uniform(draw, 1.5, 4.5)
    aperture = focus / f_number
    has_fixed_focus = draw.random() < 0.55
    has_shaped_pulse = draw.random() < 0.6

    transmit_taper = _random_taper(draw)
    samples_per_cycle = draw.uniform(3.5, 6)
    receive_over_transmit = draw.choice([1.0, log_uniform(draw, 0.6, 1.7)])
    expanding = draw.random() < 0.6
    receive_taper = draw.choice([transmit_taper, _random_taper(draw)])

    has_elevation = draw.random() < 0.7
    height = focus / log_uniform(draw, 3, 7) if has_elevation else 0.0
    elevation_focus = focus * log_uniform(draw, 0.7, 1.3)

    flatness = draw.choice([2.0, draw.uniform(1.7, 4)])
    skew = draw.uniform(-0.3, 0.3)
    chirp = draw.gauss(0, 0.4)
    tail = draw.gauss(0, 0.2)
    if not has_shaped_pulse:
        skew = chirp = tail = 0.0

    attenuation = draw.choice([0.0, draw.uniform(0.2, 1)])
    is_aberrated = draw.random() < 0.25
    aberration = draw.uniform(0, 0.7) if is_aberrated else 0.0
    return Probe(
        fc=fc,
        bandwidth=bandwidth,
        fs=fc * samples_per_cycle,
        pitch=0.3 * wavelength * focus / aperture,  # about a third of the focal spot
        focus=focus,
        transmit_aperture=aperture,
        receive_aperture=aperture * receive_over_transmit,
        receive_focus=focus if has_fixed_focus else None,
        expanding=expanding,
        transmit_taper=transmit_taper,
        receive_taper=receive_taper,
        height=height,
        elevation_focus=elevation_focus,
        flatness=flatness,
        skew=skew,
        chirp=chirp,
        tail=tail,
        attenuation=attenuation,
        aberration=aberration,
        aberration_seed=draw.getrandbits(31),
    )
