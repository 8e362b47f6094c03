"""Clarius captures: a .raw file of timestamped frames with its side-cars, loose, compressed or in their .tar."""

import re
import tarfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from qusnet.errors import InputError
from qusnet.scan.readers.reading import Reading, Request
from qusnet.scan.stored import Stored
from qusnet.units import depth_per_sample

_HEADER_BYTES = 20  # five little-endian uint32: id, frames, lines, samples per line, bytes per sample
_TIMESTAMP_BYTES = 8
_SAMPLE_BYTES = {"B": 1, "RF": 2, "IQ": 4}
_LARGEST_SIDE_CAR = 1 << 26
_NUMBER = r"(-?\d+(?:\.\d+)?)"
_RAW_NAME = re.compile(r"(.*)\.raw(\.lzo)?", re.IGNORECASE)
_GAIN_POINT = re.compile(rf"\{{\s*{_NUMBER}\s*mm\s*,\s*{_NUMBER}\s*dB\s*\}}")


@dataclass(frozen=True)
class _Capture:
    """The files that lie together, in a folder or an archive, and how to open one by its name."""

    names: list[str]
    open: Callable[[str], IO[bytes]]

    def text(self, *names: str) -> str:
        """That of the first of these files that exists. It is searched, since older side-cars are not valid YAML."""
        for name in names:
            if name in self.names:
                with self.open(name) as file:
                    return file.read(_LARGEST_SIDE_CAR).decode("utf-8", "replace")
        return ""

    def side_car(self, raw_name: str) -> str:
        stem = _stem(raw_name)
        return self.text(f"{stem}.yml", f"{stem}.yaml")


def _stem(raw_name: str) -> str:
    return _RAW_NAME.sub(r"\1", raw_name)


@contextmanager
def _capture_of(path: Path) -> Iterator[_Capture]:
    if path.suffix.lower() != ".tar":
        yield _Capture([item.name for item in path.parent.iterdir()], lambda name: (path.parent / name).open("rb"))
        return
    with tarfile.open(path, "r:") as archive:  # members are only read, never extracted
        members = {member.name: member for member in archive if member.isfile() and not member.issparse()}
        opener: Callable[[Any], Any] = archive.extractfile
        yield _Capture(list(members), lambda name: opener(members[name]))


def _stated_kind(side_car: str) -> str | None:
    match = re.search(r"^type:\s*(\w+)", side_car, re.MULTILINE)
    return match[1] if match else None


def _choose(capture: _Capture, variable: str | None) -> str:
    """The archive's one RF or IQ file, or that whose name ends with `variable`."""
    raws = [name for name in capture.names if _RAW_NAME.fullmatch(name) and not Path(name).name.startswith(".")]
    if not raws:
        raise InputError("it holds no Clarius .raw files, and other archives must be unpacked first")
    if variable:
        found = [name for name in raws if _stem(name).lower().endswith(_stem(variable).lower())]
    else:
        found = [name for name in raws if _stated_kind(capture.side_car(name)) in ("RF", "IQ", None)] or raws[:1]
    if len({_stem(name) for name in found}) != 1:
        raise InputError(f"choose one of {', '.join(map(_stem, raws))} with variable (--variable)")
    return found[0]


def _opener(path: Path, capture: _Capture, name: str) -> Callable[[], NDArray]:
    """Gives the .raw file's bytes: a new memory map of a loose file, and otherwise all of them, unpacked once."""
    if path.suffix.lower() == ".raw":
        return lambda: np.memmap(path, np.uint8, "r")
    with capture.open(name) as file:
        if name.lower().endswith(".lzo"):
            from qusnet.scan.readers.lzop import decompress

            data = np.frombuffer(decompress(file), np.uint8)
        else:
            data = np.frombuffer(file.read(), np.uint8)
    return lambda: data


def _number(text: str, key: str) -> float | None:
    match = re.search(rf"\b{key}:\s*{_NUMBER}", text)
    return float(match[1]) if match else None


def _facts(side_car: str, elements: list[float]) -> dict[str, Any]:
    """`elements` holds the element on which each line is centred."""
    facts = {}
    for name, key, unit in (
        ("fs", "sampling rate", 1e6),
        ("fc", "transmit frequency", 1e6),
        ("radius", "radius", 1e-3),
    ):
        if value := _number(side_car, key):
            facts[name] = value * unit
    if "fs" in facts:
        facts["start_depth"] = (_number(side_car, "delay samples") or 0) * depth_per_sample(facts["fs"])
    if (micrometres := _number(side_car, "pitch")) and len(set(elements)) > 1:
        facts["pitch"] = micrometres * 1e-6 * abs(elements[-1] - elements[0]) / (len(elements) - 1)
    return facts


def _check_kind(side_car: str, sample_bytes: int) -> str:
    by_size = {size: kind for kind, size in _SAMPLE_BYTES.items()}
    kind = _stated_kind(side_car) or by_size.get(sample_bytes)
    if kind is None:
        raise InputError("not a Clarius file; if it belongs to a .mhd header, open that instead")
    if kind not in ("RF", "IQ"):
        raise InputError(
            "it is a log-compressed picture (B-mode), whose statistics are the scanner's processing; export RF or IQ"
        )
    if sample_bytes != _SAMPLE_BYTES[kind]:
        raise InputError(f"damaged: its side-car says {kind}, but its header gives {sample_bytes} bytes per sample")
    return kind


def _beams(side_car: str, lines: int) -> tuple[list[float], int]:
    """Each distinct line's element, and how often Doppler repeats it. The header counts the repeats as lines."""
    beams = re.findall(rf"rx element:\s*{_NUMBER}([^}}\n]*)", side_car)[:lines]
    ensemble = next((index for index, beam in enumerate(beams) if beam != beams[0]), 1)
    if len(beams) != lines or lines % ensemble:
        ensemble = 1
    return [float(element) for element, _ in beams[::ensemble]], ensemble


def _curve(text: str, depths: NDArray) -> NDArray | None:
    """The gain in dB at (depth,) depths in metres, from points written as ``{ 7.00mm, 15.70dB }``."""
    points = np.array(_GAIN_POINT.findall(text), float)
    return np.interp(depths * 1e3, *points.T) if len(points) else None


def _gain(capture: _Capture, name: str, timestamps: NDArray, depths: NDArray) -> tuple[NDArray, str] | None:
    """(frames, depth) gain in dB, and where it is recorded.

    The curves of automatic gain are often only in the picture's .tgc file, whose frames fall between those of the RF.
    """
    stem = _stem(name)
    for owner in (stem, re.sub(r"(?i)(rf|iq)$", "env", stem)):
        entries = re.findall(r"timestamp:\s*(\d+)([^t]*)", capture.text(f"{owner}.tgc", f"{owner}.tgc.yml"))
        curves = {int(time): curve for time, points in entries if (curve := _curve(points, depths)) is not None}
        if curves:
            times = np.array(list(curves), np.int64)
            nearest = [int(times[np.abs(times - time).argmin()]) for time in timestamps]
            return np.stack([curves[time] for time in nearest]), f"{Path(owner).name}.tgc"
    fixed = re.search(r"^tgc:(.*(?:\n[ \t]+.*)*)", capture.side_car(name), re.MULTILINE)
    curve = _curve(fixed[1], depths) if fixed else None
    return None if curve is None else (np.tile(curve, (len(timestamps), 1)), "the side-car")


@dataclass(frozen=True)
class _RawFile:
    """`content` gives the file's bytes. Doppler's repeats are counted among the `lines`."""

    content: Callable[[], NDArray]
    frames: int
    lines: int
    samples: int
    sample_bytes: int

    @classmethod
    def of(cls, content: Callable[[], NDArray]) -> "_RawFile":
        _, frames, lines, samples, sample_bytes = content()[:_HEADER_BYTES].view("<u4").tolist()
        return cls(content, frames, lines, samples, sample_bytes)

    @property
    def _claimed_bytes(self) -> int:
        return _HEADER_BYTES + self.frames * (_TIMESTAMP_BYTES + self.lines * self.samples * self.sample_bytes)

    def check_whole(self) -> None:
        if min(self.frames, self.lines, self.samples) < 1:
            raise InputError(f"damaged: its header gives {self.frames} frames of {self.lines} x {self.samples} samples")
        if self._claimed_bytes > (held := len(self.content())):
            raise InputError(
                f"truncated or damaged: its header claims {self._claimed_bytes:,} bytes, but it has {held:,}"
            )

    def _records(self) -> NDArray:
        return self.content()[_HEADER_BYTES : self._claimed_bytes].reshape(self.frames, -1)

    def timestamps(self) -> NDArray:
        return np.array(self._records()[:, :_TIMESTAMP_BYTES]).view("<i8")[:, 0]

    def echoes(self, ensemble: int) -> "NDArray | Stored":
        """(frames, depth, lines), with each transmission of a Doppler `ensemble` as a frame."""
        lines, parts = self.lines // ensemble, self.sample_bytes // 2
        shape = (self.frames, lines, self.samples, ensemble, parts)
        stored = Stored.mapped(lambda: self._records()[:, _TIMESTAMP_BYTES:].view("<i2").reshape(shape))
        if parts == 2:
            stored = stored.paired(len(shape) - 1)
        if ensemble == 1:
            return stored.arranged((0, 2, 1))
        return stored.arranged((0, 3, 2, 1))[:].reshape(-1, self.samples, lines)


def read_clarius(path: Path, request: Request) -> Reading:
    with _capture_of(path) as capture:
        name = _choose(capture, request.variable) if path.suffix.lower() == ".tar" else path.name
        side_car = capture.side_car(name)
        raw = _RawFile.of(_opener(path, capture, name))
        kind = _check_kind(side_car, raw.sample_bytes)
        raw.check_whole()
        elements, ensemble = _beams(side_car, raw.lines)
        facts: dict[str, Any] = _facts(side_car, elements) | {"signal": kind.lower()}
        reading = Reading(raw.echoes(ensemble), facts, depth_axis=1, frame_axis=0)
        if ensemble > 1:
            reading.notes.append(f"Doppler data: each of the {ensemble} transmissions of an ensemble is a frame")
        if not side_car:
            reading.notes.append(
                "there is no .yml side-car, so rates and gain are unknown and a Doppler ensemble would go unnoticed"
            )
        if "fs" in facts:
            depths = facts["start_depth"] + np.arange(raw.samples) * depth_per_sample(facts["fs"])
            if recorded := _gain(capture, name, raw.timestamps(), depths):
                decibels, where = recorded
                reading.gain = decibels.repeat(ensemble, 0)
                reading.notes.append(f"the gain recorded in {where} is undone")
    return reading
