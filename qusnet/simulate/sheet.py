"""A probe as its user knows it: the data sheet, the scanner's settings, and what a phantom has shown."""

import math
from dataclasses import dataclass, replace

from qusnet.errors import InputError
from qusnet.simulate.probe import ArrayKind, Probe, Transmit
from qusnet.simulate.pulse import SAMPLES_PER_TOP_CYCLE, pulse_band
from qusnet.units import SOUND_SPEED

# What stands in for settings that are not stated. Whatever measures tissue fits these to the scan, or asks.
_USUAL_TRANSMIT_F_NUMBER = 3.0
_USUAL_RECEIVE_F_NUMBER = 1.75
_USUAL_FLATNESS = (
    3.5  # a transducer's band has a flat top; a Gaussian as wide would reach to implausibly low frequencies
)
_USUAL_DEPTHS = (0.4, 1.6)  # in focal depths
_SAMPLES_PER_CYCLE = 4  # at the centre frequency, as research scanners sample
_LINES_PER_SPOT = 4  # which is the wavelength times the transmit f-number, and about two resolution cells
_FILL = 0.9  # of the pitch, by an element; the rest is the kerf
_ENDLESS = 4096  # elements that stand for a simulated array without ends
_ALWAYS_OPEN = 0.05  # an f-number at which a receive aperture has its full width at any useful depth


@dataclass(frozen=True)
class Sheet:
    """The content of a probe's file, in SI units. None, or an empty tuple, is not stated.

    Attributes:
        elements: With `pitch`, the distance between their centres, they give the array's width.
        frequency: The centre of the two-way pulse, and `bandwidth` its -6 dB width as a fraction of that.
        height: Of the elements, in elevation, where the lens focuses at `lens_focus`.
        radius: Of a curved array.
        foci: Transmit focal depths.
        receive_f_number: Of a dynamic focus, whose aperture grows up to `receive_aperture` or the whole array.
        receive_focus: A fixed one, in place of that.
        transmit_taper: This, and the fields down to `sound_speed`, mean what they do in a `Probe`.
        sampling_rate: Of simulated RF.
        line_spacing: At the focal depth.
        depths: The first and last that are imaged.
        snr: Echo over noise in dB, at even steps from the first of those depths to the last.
    """

    array: ArrayKind
    elements: int
    pitch: float
    frequency: float
    bandwidth: float
    height: float
    lens_focus: float
    radius: float | None = None
    transmit: Transmit = "focused"
    foci: tuple[float, ...] = ()
    transmit_f_number: float | None = None
    receive_f_number: float | None = None
    receive_aperture: float | None = None
    receive_focus: float | None = None
    transmit_taper: float = 0.0
    receive_taper: float = 0.0
    flatness: float = _USUAL_FLATNESS
    skew: float = 0.0
    chirp: float = 0.0
    tail: float = 0.0
    attenuation: float = 0.5
    sound_speed: float = SOUND_SPEED
    sampling_rate: float | None = None
    line_spacing: float | None = None
    depths: tuple[float, ...] = ()
    snr: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        if (self.array == "curved") != (self.radius is not None):
            raise InputError("a curved array needs a radius, and no other kind has one")
        if self.radius and self.width > math.pi * self.radius * 1.25:  # endocavity probes span up to 220 degrees
            raise InputError("elements times pitch is too long for an arc of that radius")
        if self.depths and not (len(self.depths) == 2 and self.depths[0] < self.depths[1]):
            raise InputError("depths are the first and the last that are imaged, as [5mm, 40mm]")
        if self.foci and self.transmit != "focused":
            raise InputError(f"transmit: {self.transmit} has no foci")

    @property
    def width(self) -> float:
        """Of the array, along its face."""
        return self.elements * self.pitch

    @property
    def focus(self) -> float:
        """The middle one of the transmit foci, or else the lens's."""
        return sorted(self.foci)[len(self.foci) // 2] if self.foci else self.lens_focus

    @property
    def depth_range(self) -> tuple[float, float]:
        if self.depths:
            return self.depths[0], self.depths[1]
        foci = self.foci or (self.focus,)
        return _USUAL_DEPTHS[0] * min(foci), _USUAL_DEPTHS[1] * max(foci)

    @property
    def f_numbers(self) -> tuple[float, float]:
        """On transmit and on receive."""
        return self.transmit_f_number or _USUAL_TRANSMIT_F_NUMBER, self.receive_f_number or _USUAL_RECEIVE_F_NUMBER

    @property
    def probe(self) -> Probe:
        """What the simulator takes."""
        transmit_f_number, receive_f_number = self.f_numbers
        widest_receive = self.receive_aperture or math.inf
        if self.receive_focus:
            receive_aperture = min(self.receive_focus / receive_f_number, widest_receive)
        else:
            receive_aperture = self.focus / receive_f_number
        spot = self.sound_speed / self.frequency * max(transmit_f_number, self.focus / self.width)
        probe = Probe(
            fc=self.frequency,
            bandwidth=self.bandwidth,
            fs=_SAMPLES_PER_CYCLE * self.frequency,
            pitch=self.line_spacing or spot / _LINES_PER_SPOT,
            focus=self.focus,
            transmit_aperture=self.focus / transmit_f_number,
            receive_aperture=receive_aperture,
            receive_focus=self.receive_focus,
            expanding=True,
            transmit_taper=self.transmit_taper,
            receive_taper=self.receive_taper,
            height=self.height,
            elevation_focus=self.lens_focus,
            flatness=self.flatness,
            skew=self.skew,
            chirp=self.chirp,
            tail=self.tail,
            attenuation=self.attenuation,
            sound_speed=self.sound_speed,
            array=self.array,
            radius=self.radius or math.inf,
            array_width=self.width,
            element_width=_FILL * self.pitch,
            widest_receive=widest_receive,
            transmit=self.transmit,
            foci=self.foci,
        )
        return replace(probe, fs=self.sampling_rate or max(probe.fs, SAMPLES_PER_TOP_CYCLE * pulse_band(probe).high))

    @classmethod
    def of(cls, probe: Probe) -> "Sheet":
        """Of one of the simulator's presets, which are linear and have one focus."""
        receive_f_number = (probe.receive_focus or probe.focus) / probe.receive_aperture
        is_constant = not probe.expanding and probe.receive_focus is None
        return cls(
            array="linear",
            elements=_ENDLESS,
            pitch=probe.wavelength / 2,
            frequency=probe.fc,
            bandwidth=probe.bandwidth,
            height=probe.height,
            lens_focus=probe.elevation_focus,
            foci=(probe.focus,),
            transmit_f_number=probe.focus / probe.transmit_aperture,
            receive_f_number=_ALWAYS_OPEN if is_constant else receive_f_number,
            receive_aperture=probe.receive_aperture if is_constant else None,
            receive_focus=probe.receive_focus,
            transmit_taper=probe.transmit_taper,
            receive_taper=probe.receive_taper,
            flatness=probe.flatness,
            skew=probe.skew,
            chirp=probe.chirp,
            tail=probe.tail,
            attenuation=probe.attenuation,
            sampling_rate=probe.fs,
            line_spacing=probe.pitch,
        )
