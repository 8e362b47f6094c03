"""Numbers with units, as people type them and files state them, and the speed of sound that turns time into depth."""

import math
import re

from qusnet.errors import InputError

SOUND_SPEED = 1540.0
"""Metres per second in soft tissue, which scanners assume unless they are told another."""
METRES = {"m": 1.0, "cm": 1e-2, "mm": 1e-3, "um": 1e-6, "µm": 1e-6}
_SPELLED = {"meter": "m", "centimeter": "cm", "millimeter": "mm", "micrometer": "um", "micron": "um"}
_SI_FACTORS = {"": 1.0, "hz": 1.0, "khz": 1e3, "mhz": 1e6, "m/s": 1.0, "rad": 1.0, "deg": math.pi / 180, **METRES}
_NUMBER_AND_UNIT = re.compile(r"([-+]?\d*[.,]?\d+(?:e[-+]?\d+)?)\s*([a-zµ/_ ]*)")
_THOUSANDS = re.compile(r"[1-9]\d{0,2},\d{3}")
"""1,500 is 1.5 to some and 1500 to others."""


def depth_per_sample(fs: float, sound_speed: float = SOUND_SPEED) -> float:
    """Metres, at a sampling rate in hertz. An echo travels the depth twice."""
    return sound_speed / 2 / fs


def metres_in(unit: str) -> float | None:
    """Of a unit of length, by its symbol or its name; None for anything else."""
    word = unit.lower()
    name = word.removesuffix("s").replace("metre", "meter")
    return METRES.get(_SPELLED.get(name, word))


def number_and_unit(text: str) -> tuple[float, str] | None:
    """Such as (0.15, "mm") from ``0,15 mm``, with the unit in lower case and perhaps empty; None if it is no number."""
    match = _NUMBER_AND_UNIT.fullmatch(text.strip().lower())
    if not match or _THOUSANDS.fullmatch(match[1]):
        return None
    return float(match[1].replace(",", ".")), match[2]


def in_si(text: str) -> float:
    """A number in SI units from text such as ``40e6``, ``40 MHz`` or ``0,15mm``."""
    found = number_and_unit(text)
    if found is None or found[1] not in _SI_FACTORS:
        raise InputError(
            f"cannot read the number {text!r}; write it like 40e6, 40MHz or 0.15mm, without thousands separators"
        )
    value, unit = found
    return value * _SI_FACTORS[unit]


def in_decibels(text: str) -> float:
    """A number with or without dB after it. `off` is minus infinity."""
    number = text.strip().lower().removesuffix("db")
    return -math.inf if number in ("off", "-inf") else in_si(number)
