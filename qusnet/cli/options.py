"""Options that several commands share."""

import argparse
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qusnet.errors import InputError
from qusnet.units import in_decibels, in_si

if TYPE_CHECKING:
    from qusnet.results import Draft
    from qusnet.scan.entry import Entry

_FACTS: dict[str, tuple[Callable[[str], Any] | None, str]] = {
    "variable": (str, "the array to read, from a file that has several"),
    "signal": (str, "rf, iq or envelope"),
    "depth_axis": (int, "the stored array's depth axis, from 0"),
    "frame_axis": (int, "the stored array's frame axis"),
    "iq_axis": (int, "the stored array's axis along which I and Q alternate"),
    "fs": (None, "sampling rate, as 40e6 or 40MHz"),
    "fc": (None, "nominal centre frequency"),
    "pitch": (None, "distance between lines, as 0.15e-3 or 0.15mm"),
    "sound_speed": (None, "in m/s (default: 1540)"),
    "depth_step": (None, "depth per sample, in place of --fs"),
    "start_depth": (None, "depth of the first sample"),
    "radius": (None, "radius of curvature of a curvilinear probe"),
    "angle_step": (None, "angle between lines, as 0.005 or 0.3deg; for phased arrays"),
    "slice_pitch": (None, "distance between frames, which makes them a volume"),
    "min_snr": (in_decibels, "leave out echoes fewer dB above the noise than this (default: 5); off keeps all"),
    "noise_scan": (Path, "frames of noise alone, recorded with the same settings"),
    "recorded_every": (int, "only every X-th line was recorded, and the rest interpolated"),
}
"""Each fact's type, which is None for a number with an optional unit, and its help."""


def number(text: str) -> float:
    try:
        return in_si(text)
    except InputError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def words(text: str) -> list[str]:
    return [word.strip() for word in text.split(",") if word.strip()]


def names(text: str) -> list[str]:
    return words(text.lower())


def counts(text: str) -> list[int]:
    return [count(word) for word in words(text.lower().replace("x", ","))]


def _frames(text: str) -> tuple[int, int]:
    """The first frame, and how many."""
    first, colon, last = text.partition(":")
    if first.isdecimal() and not colon:
        return int(first), 1
    if not (first.isdecimal() and last.isdecimal() and int(last) > int(first)):
        raise argparse.ArgumentTypeError(f"write frames as 3 or 0:10, not {text!r}")
    return int(first), int(last) - int(first)


def add_command(commands: Any, name: str, summary: str, run: Any) -> argparse.ArgumentParser:
    parser = commands.add_parser(name, help=summary, description=summary[0].upper() + summary[1:] + ".")
    parser.set_defaults(run=run)
    return parser


def add_facts(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("scan facts", "These fill in or override what the file says.")
    for name, (kind, text) in _FACTS.items():
        group.add_argument(f"--{name.replace('_', '-')}", type=kind or number, metavar="X", help=text)
    group.add_argument(
        "--beamformed", action="store_true", default=None, help="the data are beamformed, though called channel data"
    )


def add_selection(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--mask", type=Path, metavar="FILE", help="a mask or label image on the scan's samples")
    parser.add_argument("--mask-variable", metavar="NAME", help="the array or segment to read from the mask's file")
    parser.add_argument("--mask-depth-axis", type=int, metavar="N", help="the mask's depth axis as stored, from 0")
    parser.add_argument(
        "--frames", type=_frames, metavar="A:B", help="only frame A, or frames A to B-1, counted from 0"
    )
    parser.add_argument("--no-compensate", dest="compensate", action="store_false", help="leave gain and shading in")


def add_output(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="where results go")
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier result of this command")


def add_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", default="auto", help="auto, cpu, cuda or cuda:N")


def fields_given(options: argparse.Namespace, kind: Any) -> dict[str, Any]:
    """The options that were given and are fields of the dataclass `kind`."""
    return {field.name: value for field in fields(kind) if (value := getattr(options, field.name, None)) is not None}


def facts_of(options: argparse.Namespace) -> dict[str, Any]:
    return {name: value for name in (*_FACTS, "beamformed") if (value := getattr(options, name)) is not None}


def entry_of(path: Path, options: argparse.Namespace) -> "Entry":
    """A scan named on the command line, as a cohort row."""
    from qusnet.scan.entry import Entry

    first, frames = options.frames or (None, 1)
    return Entry(
        where="",
        scan=path,
        patient=path.name,
        mask=options.mask,
        mask_variable=options.mask_variable,
        mask_depth_axis=options.mask_depth_axis,
        frame=first,
        frames=frames,
        facts=facts_of(options),
    )


@contextmanager
def result(
    options: argparse.Namespace, command: str, inputs: Iterable[Path] = (), folder: Path | None = None
) -> Iterator["Draft"]:
    """Claim the command's output folder, by default `--out`, with the options in its record."""
    from qusnet.results import new_result

    with new_result(folder or options.out, command, options.overwrite, inputs) as draft:
        draft.record |= _record_of(options)
        yield draft


def _record_of(options: argparse.Namespace) -> dict[str, Any]:
    """The options that were in force, for `settings.json`."""
    return {
        "options": {
            name: value for name, value in vars(options).items() if name not in ("run", "scans") and value is not None
        }
    }
