"""Reading and writing a probe's YAML file."""

from collections.abc import Callable, Mapping
from dataclasses import MISSING, fields
from functools import partial
from pathlib import Path
from typing import Any, get_args

from qusnet import formats
from qusnet.errors import InputError, unknown
from qusnet.files import CONF, new_file
from qusnet.simulate.probe import PRESETS, ArrayKind, Transmit
from qusnet.simulate.sheet import Sheet
from qusnet.typed import ATTENUATIONS, SOUND_SPEEDS, Number, is_blank, named, rate, read_settings, word
from qusnet.units import METRES

ProbeSource = Sheet | Mapping[str, Any] | str | Path
SHIPPED = CONF / "probe"
_LONGEST_LIST = 64
_SYNONYMS = {"convex": "curved", "curvilinear": "curved", "sector": "phased", "plane_wave": "plane"}


_length = partial(Number, shown="mm", units=tuple(METRES.items()))
_DEPTH = _length(5e-4, 0.4)
_F_NUMBER = Number(0.05, 50)
_NUMBERS = {
    "elements": Number(8, 4096),
    "pitch": _length(1e-5, 3e-3),
    "frequency": rate(5e5, 1e8),
    "bandwidth": Number(0.08, 1.3, "%", (("%", 0.01),)),
    "height": _length(2e-4, 0.04),
    "lens_focus": _DEPTH,
    "radius": _length(3e-3, 0.3),
    "foci": _DEPTH,
    "transmit_f_number": _F_NUMBER,
    "receive_f_number": _F_NUMBER,
    "receive_aperture": _length(2e-4, 0.2),
    "receive_focus": _DEPTH,
    "transmit_taper": Number(0, 1),
    "receive_taper": Number(0, 1),
    "flatness": Number(1.2, 8),
    "skew": Number(-0.6, 0.6),
    "chirp": Number(-20, 20),
    "tail": Number(-5, 5),
    "attenuation": ATTENUATIONS,
    "sound_speed": SOUND_SPEEDS,
    "sampling_rate": rate(1e6, 2e9),
    "line_spacing": _length(2e-6, 1e-2),
    "depths": _DEPTH,
    "snr": Number(0, 80, "dB", (("db", 1.0),)),
}
"""The ranges are so narrow that a bare number in another unit than SI falls outside them."""
_CHOICES = {"array": get_args(ArrayKind), "transmit": get_args(Transmit)}
_LISTS = ("foci", "depths", "snr")


def _each(read: Callable[[object], float], typed: object) -> tuple[float, ...]:
    """Of a list, or of one value. YAML splits `[12,5mm]` at its comma, and the range then refuses a bare 12."""
    items = typed if isinstance(typed, list | tuple) else [typed]
    if len(items) > _LONGEST_LIST:
        raise InputError(f"can hold at most {_LONGEST_LIST} values")
    return tuple(map(read, items))


def _value(key: str, typed: object) -> object:
    if key in _CHOICES:
        choice = _SYNONYMS.get(word(typed), word(typed))
        if choice not in _CHOICES[key]:
            raise InputError(f"must be one of {', '.join(_CHOICES[key])}, not {typed}")
        return choice
    if key in _LISTS:
        return _each(_NUMBERS[key], typed)
    number = _NUMBERS[key](typed)
    if key == "elements" and not number.is_integer():
        raise InputError(f"must be a whole number, not {typed}")
    return int(number) if key == "elements" else number


def sheet_from(settings: Mapping[Any, Any]) -> Sheet:
    """From the keys of a file, in any letter case, with values in SI units or with units of their own."""
    values: dict[str, Any] = {}
    for typed_key, typed in settings.items():
        key = word(typed_key)
        if key not in _NUMBERS and key not in _CHOICES:
            raise unknown("key", typed_key, [*_NUMBERS, *_CHOICES])
        if not is_blank(typed):
            values[key] = named(key, partial(_value, key), typed)
    if missing := [field.name for field in fields(Sheet) if field.default is MISSING and field.name not in values]:
        raise InputError(f"a probe needs {', '.join(missing)}")
    return Sheet(**values)


def shipped_names() -> list[str]:
    return sorted(path.stem for path in SHIPPED.glob("*.yaml"))


def load_probe(source: ProbeSource) -> Sheet:
    """A probe from its YAML file, a shipped probe's or a simulator preset's name, or a mapping of the file's keys."""
    if isinstance(source, Sheet):
        return source
    if isinstance(source, Mapping):
        return sheet_from(source)
    name = str(source).lower()
    if name in PRESETS:
        return Sheet.of(PRESETS[name])
    path = SHIPPED / f"{name}.yaml" if name in shipped_names() else Path(source).expanduser()
    if not path.is_file():
        raise InputError(f"no probe at {path}; give a YAML file, or one of: {', '.join([*shipped_names(), *PRESETS])}")
    return read_settings(path, formats.PROBE, "pitch: 0.3mm", sheet_from)


def stated(sheet: Sheet) -> dict[str, Any]:
    """Its keys and values as a person would type them, without those that are at their defaults."""
    typed: dict[str, Any] = {}
    for field in fields(sheet):
        value = getattr(sheet, field.name)
        if value == field.default:
            continue
        if field.name in _CHOICES:
            typed[field.name] = value
        elif field.name in _LISTS:
            typed[field.name] = [_NUMBERS[field.name].text(each) for each in value]
        else:
            typed[field.name] = _NUMBERS[field.name].text(value)
    return typed


def write_probe(sheet: Sheet, path: Path) -> None:
    lines = [f"format: {formats.PROBE.version}"]
    for key, value in stated(sheet).items():
        lines.append(f"{key}: [{', '.join(value)}]" if key in _LISTS else f"{key}: {value}")
    with new_file(path) as scratch:
        scratch.write_text("\n".join(lines) + "\n", "utf-8")
