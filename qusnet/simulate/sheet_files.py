"""Reading and writing a probe's YAML file."""

import re
from collections.abc import Callable, Mapping
from dataclasses import MISSING, dataclass, fields
from functools import partial
from pathlib import Path
from typing import Any, get_args

import yaml

from qusnet import formats
from qusnet.errors import InputError, unknown
from qusnet.files import CONF, new_file
from qusnet.simulate.probe import PRESETS, ArrayKind, Transmit
from qusnet.simulate.sheet import Sheet
from qusnet.units import METRES, number_and_unit

ProbeSource = Sheet | Mapping[str, Any] | str | Path
SHIPPED = CONF / "probe"
_LARGEST_FILE = 1 << 16  # bytes, which is fifty times a full one
_LONGEST_LIST = 64
_NOT_STATED = ("", "null", "none", "~")
_SYNONYMS = {"convex": "curved", "curvilinear": "curved", "sector": "phased", "plane_wave": "plane"}


@dataclass(frozen=True)
class _Number:
    """What a number can be in SI units, the `units` that it may be typed in, and the one that it is `shown` in."""

    low: float
    high: float
    shown: str = ""
    units: tuple[tuple[str, float], ...] = ()

    def text(self, value: float) -> str:
        return f"{value / dict(self.units).get(self.shown, 1):.5g}{self.shown}"

    def __call__(self, typed: object) -> float:
        number, unit = number_and_unit(_scalar(typed).replace("%", "percent").replace("\u03bc", "u")) or (None, "")
        factor = dict((("", 1.0), *self.units)).get(unit.strip().replace("percent", "%"))
        if number is None or factor is None or not self.low <= number * factor <= self.high:
            with_unit = ", with its unit" if self.shown else ""
            raise InputError(f"must be from {self.text(self.low)} to {self.text(self.high)}{with_unit}, not {typed}")
        return number * factor


_length = partial(_Number, shown="mm", units=tuple(METRES.items()))
_rate = partial(_Number, shown="MHz", units=(("hz", 1.0), ("khz", 1e3), ("mhz", 1e6), ("MHz", 1e6)))
_DEPTH = _length(5e-4, 0.4)
_F_NUMBER = _Number(0.05, 50)
_NUMBERS = {
    "elements": _Number(8, 4096),
    "pitch": _length(1e-5, 3e-3),
    "frequency": _rate(5e5, 1e8),
    "bandwidth": _Number(0.08, 1.3, "%", (("%", 0.01),)),
    "height": _length(2e-4, 0.04),
    "lens_focus": _DEPTH,
    "radius": _length(3e-3, 0.3),
    "foci": _DEPTH,
    "transmit_f_number": _F_NUMBER,
    "receive_f_number": _F_NUMBER,
    "receive_aperture": _length(2e-4, 0.2),
    "receive_focus": _DEPTH,
    "transmit_taper": _Number(0, 1),
    "receive_taper": _Number(0, 1),
    "flatness": _Number(1.2, 8),
    "skew": _Number(-0.6, 0.6),
    "chirp": _Number(-20, 20),
    "tail": _Number(-5, 5),
    "attenuation": _Number(0, 5, units=(("db/cm/mhz", 1.0),)),
    "sound_speed": _Number(900, 3000, "m/s", (("m/s", 1.0),)),
    "sampling_rate": _rate(1e6, 2e9),
    "line_spacing": _length(2e-6, 1e-2),
    "depths": _DEPTH,
    "snr": _Number(0, 80, "dB", (("db", 1.0),)),
}
"""The ranges are so narrow that a bare number in another unit than SI falls outside them."""
_CHOICES = {"array": get_args(ArrayKind), "transmit": get_args(Transmit)}
_LISTS = ("foci", "depths", "snr")


def _scalar(typed: object) -> str:
    if not isinstance(typed, str | int | float):
        raise InputError("must be a single value")
    return str(typed)


def _word(typed: object) -> str:
    return re.sub(r"[\s-]+", "_", _scalar(typed).strip().lower())


def _each(read: Callable[[object], float], typed: object) -> tuple[float, ...]:
    """Of a list, or of one value. YAML splits `[12,5mm]` at its comma, and the range then refuses a bare 12."""
    items = typed if isinstance(typed, list | tuple) else [typed]
    if len(items) > _LONGEST_LIST:
        raise InputError(f"can hold at most {_LONGEST_LIST} values")
    return tuple(map(read, items))


def _value(key: str, typed: object) -> object:
    if key in _CHOICES:
        word = _SYNONYMS.get(_word(typed), _word(typed))
        if word not in _CHOICES[key]:
            raise InputError(f"must be one of {', '.join(_CHOICES[key])}, not {typed}")
        return word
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
        key = _word(typed_key)
        if key not in _NUMBERS and key not in _CHOICES:
            raise unknown("key", typed_key, [*_NUMBERS, *_CHOICES])
        if typed is None or (isinstance(typed, str) and _word(typed) in _NOT_STATED):
            continue
        try:
            values[key] = _value(key, typed)
        except InputError as error:
            raise InputError(f"{key} {error}") from None
    if missing := [field.name for field in fields(Sheet) if field.default is MISSING and field.name not in values]:
        raise InputError(f"a probe needs {', '.join(missing)}")
    return Sheet(**values)


class _TextLoader(yaml.BaseLoader):
    """Leaves every value as text. It refuses a key that is given twice, of which YAML would keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [_word(key.value) for key, _ in node.value]
        if repeated := [key for key in keys if keys.count(key) > 1]:
            raise InputError(f"{repeated[0]} is given twice")
        return super().construct_mapping(node, deep)


def _read(path: Path) -> Sheet:
    if path.stat().st_size > _LARGEST_FILE:
        raise InputError(f"{path} is too large to be a probe's file")
    try:
        settings = yaml.load(path.read_bytes(), _TextLoader)
        if not isinstance(settings, dict):
            raise InputError("a probe's file has lines such as `pitch: 0.3mm`")
        version = _scalar(settings.pop("format", formats.PROBE.version))
        formats.PROBE.check(int(version) if version.isdecimal() else None, "it")
        return sheet_from(settings)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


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
    return _read(path)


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
