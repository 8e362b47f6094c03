"""Numbers with units, as people type them."""

import math
import re

from qusnet.errors import InputError

METRES = {"m": 1.0, "cm": 1e-2, "mm": 1e-3, "um": 1e-6, "µm": 1e-6}
_UNITS = {"": 1.0, "hz": 1.0, "khz": 1e3, "mhz": 1e6, "m/s": 1.0, "rad": 1.0, "deg": math.pi / 180, **METRES}


def quantity(text: str) -> float:
    """A number in SI units from text such as ``40e6``, ``40 MHz`` or ``0,15mm``."""
    match = re.fullmatch(r"([-+]?\d*[.,]?\d+(?:e[-+]?\d+)?)\s*([a-zµ/]*)", text.strip().lower())
    if not match or match[2] not in _UNITS or re.fullmatch(r"[1-9]\d{0,2},\d{3}", match[1]):
        raise InputError(
            f"cannot read the number {text!r}; write it like 40e6, 40MHz or 0.15mm, without thousands separators"
        )
    return float(match[1].replace(",", ".")) * _UNITS[match[2]]
