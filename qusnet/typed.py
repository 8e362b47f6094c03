"""Settings as people type them into a YAML file: keys in any letter case, and numbers with their units."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from qusnet.errors import InputError
from qusnet.formats import Format
from qusnet.units import number_and_unit

SUFFIXES = (".yaml", ".yml")
_LARGEST_FILE = 1 << 16  # bytes, which is fifty times a full probe's
_NOT_STATED = ("", "null", "none", "~")


def scalar(typed: object) -> str:
    if not isinstance(typed, str | int | float):
        raise InputError("must be a single value")
    return str(typed)


def word(typed: object) -> str:
    return re.sub(r"[\s-]+", "_", scalar(typed).strip().lower())


def is_blank(typed: object) -> bool:
    return typed is None or (isinstance(typed, str) and word(typed) in _NOT_STATED)


@dataclass(frozen=True)
class Number:
    """What a number can be in SI units, the `units` that it may be typed in, and the one that it is `shown` in."""

    low: float
    high: float
    shown: str = ""
    units: tuple[tuple[str, float], ...] = ()

    def text(self, value: float) -> str:
        return f"{value / dict(self.units).get(self.shown, 1):.5g}{self.shown}"

    def __call__(self, typed: object) -> float:
        number, unit = number_and_unit(scalar(typed).replace("%", "percent").replace("\u03bc", "u")) or (None, "")
        factor = dict((("", 1.0), *self.units)).get(unit.strip().replace("percent", "%"))
        if number is None or factor is None or not self.low <= number * factor <= self.high:
            with_unit = ", with its unit" if self.shown else ""
            raise InputError(f"must be from {self.text(self.low)} to {self.text(self.high)}{with_unit}, not {typed}")
        return number * factor


rate = partial(Number, shown="MHz", units=(("hz", 1.0), ("khz", 1e3), ("mhz", 1e6), ("MHz", 1e6)))
SOUND_SPEEDS = Number(900, 3000, "m/s", (("m/s", 1.0),))
ATTENUATIONS = Number(0, 5, units=(("db/cm/mhz", 1.0),))


def named[Value](key: str, read: Callable[[Any], Value], typed: object) -> Value:
    """What `read` makes of a value. Its refusal begins with the key."""
    try:
        return read(typed)
    except InputError as error:
        raise InputError(f"{key} {error}") from None


class _TextLoader(yaml.BaseLoader):
    """Leaves every value as text. It refuses a key that is given twice, of which YAML would keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [word(key.value) for key, _ in node.value]
        if repeated := [key for key in keys if keys.count(key) > 1]:
            raise InputError(f"{repeated[0]} is given twice")
        return super().construct_mapping(node, deep)


def read_settings[Value](path: Path, kind: Format, example: str, build: Callable[[dict[str, Any]], Value]) -> Value:
    """What `build` makes of a file's keys and their text. Any refusal names the file."""
    if path.stat().st_size > _LARGEST_FILE:
        raise InputError(f"{path} is too large to be a {kind.name}")
    try:
        settings = yaml.load(path.read_bytes(), _TextLoader)
        if not isinstance(settings, dict):
            raise InputError(f"a {kind.name} has lines such as `{example}`")
        version = scalar(settings.pop("format", kind.version))
        kind.check(int(version) if version.isdecimal() else None, "it")
        return build(settings)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
