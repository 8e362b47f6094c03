"""Clarius .raw: five little-endian uint32, then timestamped frames, described by a side-car file."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from qusnet.errors import InputError
from qusnet.scan.readers.reading import Reading, check_size
from qusnet.scan.readers.ultrasonix import frame_records
from qusnet.scan.stored import complex_of

_HEADER_BYTES, _TIMESTAMP_BYTES = 20, 8
_NUMBER = r"(-?\d+(?:\.\d+)?)"


def _side_car(path: Path) -> str:
    """Its text, which is searched rather than parsed because older ones are not valid YAML."""
    found = [other for suffix in (".yml", ".yaml") if (other := path.with_suffix(suffix)).is_file()]
    return found[0].read_text("utf-8", "replace") if found else ""


def _number(text: str, key: str) -> float | None:
    match = re.search(rf"\b{key}:\s*{_NUMBER}", text)
    return float(match[1]) if match else None


def _facts(text: str, elements: list[float]) -> dict[str, Any]:
    facts = {
        name: value * unit
        for name, key, unit in (
            ("fs", "sampling rate", 1e6),
            ("fc", "transmit frequency", 1e6),
            ("radius", "radius", 1e-3),
        )
        if (value := _number(text, key))
    }
    if "fs" in facts:
        facts["start_depth"] = (_number(text, "delay samples") or 0) * 770 / facts["fs"]
    if (pitch := _number(text, "pitch")) and len(set(elements)) > 1:
        facts["pitch"] = pitch * 1e-6 * abs(elements[-1] - elements[0]) / (len(elements) - 1)
    return facts


def read_clarius(path: Path, variable: str | None) -> Reading:
    check_size(path, _HEADER_BYTES)
    _, frames, lines, samples, size = np.fromfile(path, "<u4", 5).tolist()
    text = _side_car(path)
    kind = (
        match[1].strip()
        if (match := re.search(r"^type:(.*)", text, re.MULTILINE))
        else {1: "B", 2: "RF", 4: "IQ"}.get(size)
    )
    if kind is None:
        raise InputError("not a Clarius file; if it belongs to a .mhd header, open that instead")
    if kind not in ("RF", "IQ"):
        raise InputError(
            "it is a log-compressed picture (B-mode), whose statistics are the scanner's processing; export RF or IQ"
        )
    if size != (2 if kind == "RF" else 4):
        raise InputError(f"damaged: its side-car says {kind}, but its header gives {size} bytes per sample")

    # Doppler repeats each line, and counts the repeats among the lines.
    beams = re.findall(rf"rx element:\s*{_NUMBER}([^}}\n]*)", text)[:lines]
    ensemble = next((index for index, beam in enumerate(beams) if beam != beams[0]), 1)
    if len(beams) != lines or lines % ensemble:
        ensemble = 1
    notes = (
        [] if text else ["there is no .yml side-car, so rates are unknown and a Doppler ensemble would go unnoticed"]
    )
    facts = _facts(text, [float(beam[0]) for beam in beams[::ensemble]]) | {"signal": kind.lower()}
    records = frame_records(
        path, _HEADER_BYTES, frames, _TIMESTAMP_BYTES, (lines // ensemble, samples, ensemble, size // 2)
    )
    array = records.by_frame(lambda run: complex_of(run[..., 0], run[..., 1]) if kind == "IQ" else run[..., 0])
    if ensemble == 1:
        return Reading(array.arranged((0, 2, 1)), facts, depth_axis=1, notes=notes)
    notes.append(f"Doppler data: each of the {ensemble} transmissions of an ensemble is a frame")
    return Reading(
        array[:].transpose(0, 3, 2, 1).reshape(-1, samples, lines // ensemble), facts, depth_axis=1, notes=notes
    )
