"""What a phantom's maker says of it: its attenuation, its backscatter and its membrane."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qusnet import typed
from qusnet.errors import InputError, unknown

FREQUENCIES = typed.rate(1e5, 5e8)
_BACKSCATTER = typed.Number(1e-9, 10, units=(("/cm/sr", 1.0),))
_LOSS = typed.Number(0, 40, units=(("db", 1.0),))
_TRUTH_VALUES = {"true": True, "yes": True, "false": False, "no": False}
_LONGEST_TABLE = 4096
_SLOPE_REACH = 1.2  # a table's slope is taken from this much below a frequency to as much above, over its scatter
_ROUNDED = 1.001  # a frequency this far beyond a table's end is that end


@dataclass(frozen=True)
class Table:
    """`values` at rising `frequencies` in hertz. A single value at no frequency holds at every one."""

    frequencies: tuple[float, ...]
    values: tuple[float, ...]

    def linear(self, frequency: NDArray) -> NDArray:
        """It stays level beyond its ends."""
        return np.interp(frequency, self.frequencies or (0,), self.values)

    def decibels(self, frequency: ArrayLike) -> NDArray:
        """Of values that are powers, taken as a power of frequency between their points."""
        return 10 * np.interp(np.log(frequency), np.log(self.frequencies), np.log10(self.values))

    def exponent(self, frequency: ArrayLike) -> NDArray:
        """Of the power of frequency that the values follow there."""
        within = np.clip(frequency, self.frequencies[0], self.frequencies[-1])
        low = np.maximum(within / _SLOPE_REACH, self.frequencies[0])
        high = np.minimum(within * _SLOPE_REACH, self.frequencies[-1])
        return (self.decibels(high) - self.decibels(low)) / (10 * np.log10(high / low))

    def covers(self, frequency: float) -> bool:
        return self.frequencies[0] / _ROUNDED <= frequency <= self.frequencies[-1] * _ROUNDED


def _table(given: object, read: typed.Number) -> Table:
    pairs = list(given.items()) if isinstance(given, Mapping) else given
    pairs = pairs.tolist() if isinstance(pairs, np.ndarray) else pairs
    is_table = isinstance(pairs, Sequence) and all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in pairs)
    if not isinstance(pairs, Sequence) or not is_table or not 2 <= len(pairs) <= _LONGEST_TABLE:
        raise InputError("must be a table of at least two frequencies and their values, as {3MHz: 2e-4, 6MHz: 3e-3}")
    rows = sorted((typed.named("frequency", FREQUENCIES, frequency), read(value)) for frequency, value in pairs)
    frequencies, values = zip(*rows, strict=True)
    if len(set(frequencies)) < len(frequencies):
        raise InputError("has a frequency twice")
    return Table(frequencies, values)


def _membrane(given: object) -> Table:
    return Table((), (_LOSS(given),)) if isinstance(given, str | int | float) else _table(given, _LOSS)


def truth_value(given: object) -> bool:
    if typed.word(given) not in _TRUTH_VALUES:
        raise InputError(f"must be true or false, not {given}")
    return _TRUTH_VALUES[typed.word(given)]


_READERS: dict[str, Callable[[object], Any]] = {
    "attenuation": typed.ATTENUATIONS,
    "attenuation_exponent": typed.Number(0.5, 2.5),
    "attenuation_intercept": typed.Number(-10, 10, units=(("db/cm", 1.0),)),
    "backscatter": lambda given: _table(given, _BACKSCATTER),
    "membrane_loss": _membrane,
    "sound_speed": typed.SOUND_SPEEDS,
    "conjugate": truth_value,
}


@dataclass(frozen=True)
class PhantomSheet:
    """See `Reference`."""

    attenuation: float | None = None
    attenuation_exponent: float = 1.0
    attenuation_intercept: float = 0.0
    backscatter: Table | None = None
    membrane_loss: Table | None = None
    sound_speed: float | None = None
    conjugate: bool | None = None

    def loss(self, frequency: NDArray, depth: NDArray | float) -> NDArray:
        """In dB, to a depth in metres and back, at frequencies in hertz."""
        assert self.attenuation is not None
        per_centimetre = self.attenuation * (frequency / 1e6) ** self.attenuation_exponent + self.attenuation_intercept
        of_membrane = self.membrane_loss.linear(frequency) if self.membrane_loss else 0
        return 2 * per_centimetre * (100 * depth) + of_membrane


KEYS = tuple(field.name for field in fields(PhantomSheet))


def sheet_from(settings: Mapping[str, object]) -> PhantomSheet:
    """From numbers in the units of `Reference`, or from text with units of its own."""
    values = {}
    for key, given in settings.items():
        if key not in _READERS:
            raise unknown("key", key, _READERS)
        if not typed.is_blank(given):
            values[key] = typed.named(key, _READERS[key], given.item() if isinstance(given, np.generic) else given)
    return PhantomSheet(**values)
