"""Options that several commands share."""

import argparse
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qusnet.errors import InputError
from qusnet.units import in_decibels, in_si

if TYPE_CHECKING:
    from qusnet.mapping.model import Model
    from qusnet.mapping.spectra import SpectralSettings
    from qusnet.results import Draft
    from qusnet.simulate.sheet import Sheet
    from qusnet.spectral.reference import Reference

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
    "transmit_focus": (None, "depth of the transmit focus, for scatterer density"),
    "min_snr": (in_decibels, "leave out echoes fewer dB above the noise than this (default: 5); off keeps all"),
    "noise_scan": (Path, "frames of noise alone, recorded with the same settings"),
    "recorded_every": (int, "only every X-th line was recorded, and the rest interpolated"),
}
"""Each fact's type, which is None for a number with an optional unit, and its help."""
_FIGURE_FORMATS = ("png", "svg", "pdf")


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


def _formats(text: str) -> list[str]:
    if set(names(text)) - set(_FIGURE_FORMATS):
        raise argparse.ArgumentTypeError(f"choose among {', '.join(_FIGURE_FORMATS)}, not {text!r}")
    return names(text)


def add_figures(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--figures", type=_formats, default=[], metavar="svg,pdf", help="also save figures as these")


def add_cache(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--cache", type=Path, metavar="DIR", help="default: $QUSNET_CACHE or ~/.cache/qusnet")


def add_output(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="where results go")
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier result of this command")


def add_probe(parser: argparse.ArgumentParser, purpose: str, required: bool = False) -> None:
    parser.add_argument("--probe", required=required, metavar="NAME|FILE", help=f"a probe or its YAML file, {purpose}")


def probe_of(options: argparse.Namespace) -> "Sheet | None":
    from qusnet.simulate.sheet_files import load_probe

    return load_probe(options.probe) if options.probe else None


def add_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", default="auto", help="auto, cpu, cuda or cuda:N")


def fields_given(options: argparse.Namespace, kind: Any) -> dict[str, Any]:
    """The options that were given and are fields of the dataclass `kind`."""
    return {field.name: value for field in fields(kind) if (value := getattr(options, field.name, None)) is not None}


def facts_of(options: argparse.Namespace) -> dict[str, Any]:
    return {name: value for name in (*_FACTS, "beamformed") if (value := getattr(options, name)) is not None}


def models_of(text: str | None) -> dict[str, "Model"]:
    """By short names that differ. A path may itself hold a comma."""
    from qusnet.mapping.model import load_models

    if not text:
        return {}
    return load_models([text] if Path(text).exists() else words(text))


def add_reference(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reference phantom", "A uniform phantom, scanned with the same settings.")
    group.add_argument(
        "--reference",
        type=Path,
        metavar="YAML|SCAN",
        help="normalises amplitudes; with its attenuation, it adds attenuation and backscatter",
    )
    group.add_argument("--reference-attenuation", metavar="X", help="its own, in dB/cm/MHz")
    add_frequency(group)
    group.add_argument(
        "--spectral-method", metavar="NAME", help="model (default), difference, log_difference or regularised"
    )
    group.add_argument("--spectral-window", metavar="SIZE", help="of a classical method, as 8mm or 30wavelengths")


def add_frequency(parser: Any) -> None:
    parser.add_argument("--frequency", type=number, metavar="X", help="that backscatter is given at, as 5MHz")


def reference_of(options: argparse.Namespace) -> "Reference | None":
    from qusnet.spectral.reference import Reference

    if options.reference_attenuation and not options.reference:
        raise InputError("--reference-attenuation describes the phantom of --reference")
    return options.reference and Reference(options.reference, options.reference_attenuation, facts=facts_of(options))


def spectral_settings_of(options: argparse.Namespace) -> "SpectralSettings":
    from qusnet.mapping.spectra import MODEL, SpectralSettings

    return SpectralSettings.checked(options.spectral_method or MODEL, options.spectral_window, options.frequency)


def check_none_failed(failures: Sized, entries: Sized) -> None:
    """Once the other rows' results are written."""
    if failures:
        raise InputError(f"{len(failures)} of {len(entries)} rows failed and are left out")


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
