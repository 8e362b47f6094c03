"""What a file's other variables say about its signal: rates, and the geometry of two vendors."""

import re

import numpy as np
from numpy.typing import NDArray

from qusnet.scan.facts import FACTS
from qusnet.scan.readers.pixel_grid import even_step
from qusnet.scan.readers.variables import Variables, leaf, scalars
from qusnet.units import SOUND_SPEED

_ALIASES = {
    "fs": ("fs", "samplingrate", "samplingfrequency", "samplingfreq", "samplerate", "frsiqhz"),
    "fc": ("fc", "f0", "centerfrequency", "centrefrequency"),
    "sound_speed": ("c", "c0", "soundspeed", "speedofsound"),
    "radius": ("radius", "proberadius"),
    "transmit_focus": ("focaldepth",),
}
_USUAL_UNIT = {
    "fs": (1e6, "MHz"),
    "fc": (1e6, "MHz"),
    "pitch": (1e-3, "mm"),
    "slice_pitch": (1e-3, "mm"),
    "radius": (1e-3, "mm"),
}
"""For a number that cannot be in SI units."""
_OF_THE_PROBE = re.compile(r"^[^./]*$|probe|param|trans|xdc|acq|array|setting|header|info|geom", re.IGNORECASE)
"""Paths at which a radius is the probe's, and not a lesion's."""


def numbers_ending(variables: Variables, ending: str) -> NDArray | None:
    """The numbers of the variable whose path ends so, in any case and with either separator."""
    for name, value in variables.items():
        if f".{name}".lower().replace("/", ".").endswith(f".{ending.lower()}"):
            values = np.ravel(value)
            return values.astype(float) if values.dtype.kind in "iuf" and values.size else None
    return None


def scalar_facts(variables: Variables, notes: list[str]) -> dict[str, float]:
    """Facts under their customary names.

    Qusnet's own names count at the top level only: a probe's `pitch` is its elements'.
    """
    verasonics = _verasonics_facts(variables)
    numbers = {name: value for name, value in scalars(variables).items() if not _is_another_radius(name)}
    facts = {}
    for fact, allowed in FACTS.items():
        own = {name: value for name, value in numbers.items() if name.lower() == fact}
        found = own or {name: value for name, value in numbers.items() if leaf(name) in _ALIASES.get(fact, ())}
        if len(set(found.values())) > 1:
            notes.append(f"{fact} is left unknown, since {' and '.join(found)} disagree")
        elif found:
            name, value = next(iter(found.items()))
            factor, unit = _USUAL_UNIT.get(fact, (1, ""))
            if value in allowed:
                facts[fact] = value
            elif value * factor in allowed and fact not in verasonics:
                facts[fact] = value * factor
                notes.append(f"{name} = {value:g} is taken to be in {unit}")
    return verasonics | facts


def _is_another_radius(name: str) -> bool:
    """Verasonics' own is in wavelengths, and is read apart."""
    in_wavelengths = name.lower().replace("/", ".").endswith("trans.radius")
    return leaf(name) == "radius" and (in_wavelengths or not _OF_THE_PROBE.search(name))


def verasonics_wavelength(variables: Variables) -> float | None:
    """Metres. Verasonics gives every length in wavelengths, unless its name ends in Mm."""
    megahertz, speed = numbers_ending(variables, "Trans.frequency"), numbers_ending(variables, "speedOfSound")
    if megahertz is None or not megahertz[0] > 0:
        return None
    return float(SOUND_SPEED if speed is None else speed[0]) / (megahertz[0] * 1e6)


def _verasonics_facts(variables: Variables) -> dict[str, float]:
    facts = {}
    if (megahertz := numbers_ending(variables, "Trans.frequency")) is not None:
        facts["fc"] = megahertz[0] * 1e6
    wavelength = verasonics_wavelength(variables)
    if (millimetres := numbers_ending(variables, "radiusMm")) is not None:
        facts["radius"] = millimetres[0] * 1e-3
    elif wavelength and (wavelengths := numbers_ending(variables, "Trans.radius")) is not None:
        facts["radius"] = wavelengths[0] * wavelength
    return facts


def siemens_facts(variables: Variables, shape: tuple[int, ...]) -> dict[str, float]:
    """From where each line starts, in mm, and its angle."""
    across, down, angles = (
        numbers_ending(variables, f"rfbd.{name}") for name in ("PositionX", "PositionZ", "ThetaRad")
    )
    if across is None or len(across) < 2 or len(across) not in shape:
        return {}
    rises = np.zeros(len(across) - 1) if down is None or len(down) != len(across) else np.diff(down)
    along_face = np.r_[0, np.hypot(np.diff(across), rises).cumsum()] * 1e-3
    pitch = even_step(along_face) if (np.diff(across) > 0).all() or (np.diff(across) < 0).all() else None
    angle_step = None if angles is None or len(angles) != len(across) else even_step(angles)
    if angle_step:
        return {"angle_step": angle_step, "radius": (pitch or 0) / angle_step}
    return {"pitch": pitch} if pitch else {}
