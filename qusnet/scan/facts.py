"""The numeric facts that a user or a file can state about a scan."""

import math
from dataclasses import dataclass
from typing import Any

from qusnet.errors import InputError


@dataclass(frozen=True)
class Range:
    """What a fact can be, from acoustic microscopy to abdominal probes. A value outside is in the wrong unit."""

    low: float
    high: float
    unit: str

    def __contains__(self, value: float) -> bool:
        return self.low <= value <= self.high


FACTS = {
    "fs": Range(1e5, 2e10, "hertz"),
    "fc": Range(2e4, 5e9, "hertz"),
    "sound_speed": Range(200, 1e4, "metres per second"),
    "depth_step": Range(1e-8, 5e-3, "metres"),
    "pitch": Range(1e-7, 1e-2, "metres"),
    "slice_pitch": Range(1e-7, 5e-2, "metres"),
    "start_depth": Range(-0.05, 0.5, "metres"),
    "radius": Range(0, 0.5, "metres"),
    "angle_step": Range(1e-5, 0.1, "radians"),
    "transmit_focus": Range(5e-4, 0.4, "metres"),
}


SCREENING = {
    "min_snr": Range(-math.inf, 60, "decibels"),
    "recorded_every": Range(1, 8, "lines"),
}
"""Numbers that only a user states, about which samples count."""


def checked_fact(name: str, value: Any) -> float:
    allowed = (FACTS | SCREENING)[name]
    try:
        if float(value) in allowed and (allowed.unit != "lines" or float(value).is_integer()):
            return float(value)
    except (TypeError, ValueError):
        pass
    raise InputError(
        f"{name} must be a number of {allowed.unit} between {allowed.low:g} and {allowed.high:g}, not {value!r}"
    )
