"""The options that choose a scan's regions and frames."""

import argparse
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qusnet.cli import options as shared
from qusnet.errors import InputError

if TYPE_CHECKING:
    from qusnet.scan.entry import Entry

_NUMBER = r"\s*([-+]?\d*\.?\d+)\s*(?:mm)?\s*"
_BOX = re.compile(f"{_NUMBER}:{_NUMBER},{_NUMBER}:{_NUMBER}")
_POINT = re.compile(f"{_NUMBER},{_NUMBER}")
_IN_SAMPLES = "samples"


def _parts(text: str) -> tuple[dict[str, Any], str]:
    """A region's name and unit as JSON has them, and the text of its shape."""
    name, _, shape = text.rpartition("=")
    shape = shape.strip().lower()
    region = {"name": name.strip(), "unit": _IN_SAMPLES if shape.endswith(_IN_SAMPLES) else "mm"}
    return region, shape.removesuffix(_IN_SAMPLES)


def _box(text: str) -> dict[str, Any]:
    region, shape = _parts(text)
    if not (match := _BOX.fullmatch(shape)):
        raise argparse.ArgumentTypeError(f"write LEFT:RIGHT,TOP:BOTTOM, as liver=-10:10,20:40, not {text!r}")
    left, right, top, bottom = map(float, match.groups())
    return region | {"box": {"lateral": [left, right], "depth": [top, bottom]}}


def _polygon(text: str) -> dict[str, Any]:
    region, shape = _parts(text)
    points = [_POINT.fullmatch(word) for word in re.sub(r"\s*,\s*", ",", shape).replace(";", " ").split()]
    if not all(points):
        raise argparse.ArgumentTypeError(f"write points as LATERAL,DEPTH, like 'node=-5,20 5,20 0,30', not {text!r}")
    return region | {"polygon": [list(map(float, point.groups())) for point in points if point]}


def _frames(text: str) -> tuple[int, int]:
    """The first frame, and how many."""
    first, colon, last = text.partition(":")
    if first.isdecimal() and not colon:
        return int(first), 1
    if not (first.isdecimal() and last.isdecimal() and int(last) > int(first)):
        raise argparse.ArgumentTypeError(f"write frames as 3 or 0:10, not {text!r}")
    return int(first), int(last) - int(first)


def add_options(parser: argparse.ArgumentParser, compensates: bool = True) -> None:
    group = parser.add_argument_group(
        "regions and frames", "Shapes are in mm on the picture's axes, or end in samples."
    )
    group.add_argument("--mask", type=Path, metavar="FILE", help="a label image, ImageJ's regions, or regions as JSON")
    group.add_argument(
        "--box", type=_box, action="append", dest="shapes", metavar="[NAME=]X:X,Z:Z", help="as liver=-10:10,20:40"
    )
    group.add_argument(
        "--polygon",
        type=_polygon,
        action="append",
        dest="shapes",
        metavar="[NAME=]POINTS",
        help="as 'node=-5,20 5,20 0,30'",
    )
    group.add_argument("--mask-variable", metavar="NAME", help="the array or segment to read from the mask's file")
    group.add_argument("--mask-depth-axis", type=int, metavar="N", help="the mask's depth axis as stored, from 0")
    group.add_argument("--drawn-on", metavar="WHAT", help="picture (qusnet's b_mode.png) or samples, if both would fit")
    group.add_argument("--frames", type=_frames, metavar="A:B", help="only frame A, or frames A to B-1, counted from 0")
    if compensates:
        group.add_argument("--no-compensate", dest="compensate", action="store_false", help="leave gain and shading in")


def entry_of(path: Path, options: argparse.Namespace) -> "Entry":
    """A file named on the command line, as a cohort row."""
    from qusnet.scan.entry import Entry

    if options.mask and options.shapes:
        raise InputError("give either --mask, or --box and --polygon")
    first, frames = options.frames or (None, 1)
    return Entry(
        where="",
        scan=path,
        patient=path.name,
        mask=options.mask,
        mask_variable=options.mask_variable,
        mask_depth_axis=options.mask_depth_axis,
        drawn_on=options.drawn_on,
        regions=options.shapes,
        frame=first,
        frames=frames,
        facts=shared.facts_of(options),
        columns={"scan": path.name},
    )
