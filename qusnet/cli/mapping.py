"""qusnet map"""

import argparse
import sys
from pathlib import Path
from typing import Any

from qusnet.cli import options as shared
from qusnet.errors import InputError, unknown
from qusnet.naming import distinct_names

DEFAULT_PARAMETERS = ["nakagami_m", "hk_log10_alpha"]


def register(commands: Any) -> None:
    parser = shared.add_command(commands, "map", "make parametric maps, overlays and a report for each scan", run)
    parser.add_argument("scans", nargs="+", type=Path, metavar="SCAN", help="files, or folders of them")
    shared.add_output(parser)
    parser.add_argument(
        "--parameters",
        type=shared.names,
        metavar="A,B",
        help=f"default without --model: {','.join(DEFAULT_PARAMETERS)}",
    )
    parser.add_argument("--model", metavar="NAME_OR_PATH", help="density, maps, or a run directory")
    parser.add_argument(
        "--window", metavar="SIZE", help="as 3mm, 3x2mm, 8cells, 3pulses or 128x16 samples (default: 10cells)"
    )
    parser.add_argument(
        "--stride",
        type=shared.counts,
        default=[1],
        metavar="N",
        help="keep every N-th window; or 8x2 for depth and lines",
    )
    parser.add_argument(
        "--compound", type=shared.count, default=1, metavar="N", help="average windows of 1 to N pulse lengths"
    )
    parser.add_argument(
        "--min-valid", type=float, default=0.5, metavar="F", help="least valid fraction of a window (default: 0.5)"
    )
    parser.add_argument("--exponent", type=float, default=1.0, metavar="V", help="for snr, skewness and kurtosis")
    parser.add_argument(
        "--overlap", type=float, default=0.75, metavar="F", help="of a classifier's patches (default: 0.75)"
    )
    parser.add_argument("--average", action="store_true", help="average the maps over frames")
    parser.add_argument("--reference", type=Path, metavar="SCAN", help="a uniform phantom to normalise by")
    parser.add_argument(
        "--export", type=shared.names, default=[], metavar="mat,nii", help="formats to write besides maps.npz"
    )
    shared.add_selection(parser)
    shared.add_device(parser)
    shared.add_facts(parser)


def _scans_in(path: Path, skipped: list[Path]) -> list[Path]:
    """A folder's scans, without the data files that belong to a header beside them."""
    from qusnet.scan.cohort import is_cohort
    from qusnet.scan.load import READERS, field_ii_lines, suffix_of

    if not path.is_dir() or field_ii_lines(path):
        return [path]
    items = [item for item in sorted(path.iterdir()) if not item.name.startswith(".") and item.resolve() not in skipped]
    headers = " ".join(item.read_text("latin-1") for item in items if suffix_of(item) in (".mhd", ".nhdr"))
    scans = [
        item
        for item in items
        if (
            field_ii_lines(item)
            if item.is_dir()
            else suffix_of(item) in READERS.keys() - {".txt"} and item.name not in headers and not is_cohort(item)
        )
    ]
    if not scans:
        raise InputError(f"{path} holds no scans; these formats are read: {' '.join(READERS)}")
    return scans


def run(options: argparse.Namespace) -> int:
    from tqdm import tqdm

    from qusnet.analysis.maps import MapSettings
    from qusnet.analysis.models import load_model
    from qusnet.arrays import pick_device
    from qusnet.report.export import EXPORTS
    from qusnet.report.map_result import MapJob
    from qusnet.scan.load import load_scan, stem_of
    from qusnet.stats.catalogue import lookup

    parameters = list(lookup(options.parameters or ([] if options.model else DEFAULT_PARAMETERS), options.exponent))
    for name in set(options.export) - set(EXPORTS):
        raise unknown("export format", name, EXPORTS)
    reference = options.reference and load_scan(options.reference, **shared.facts_of(options))
    stride = options.stride * 2 if len(options.stride) == 1 else options.stride
    settings = MapSettings(
        options.window, stride, options.min_valid, options.compound, options.exponent, options.compensate, reference
    )
    model = load_model(options.model) if options.model else None
    job = MapJob(
        parameters, settings, model, pick_device(options.device), options.overlap, options.average, options.export
    )

    skipped = [path.resolve() for path in (options.mask, options.reference) if path]
    paths = list({path.resolve(): path for given in options.scans for path in _scans_in(given, skipped)}.values())
    names = distinct_names(paths, [stem_of(path).strip(".") or "scan" for path in paths])
    inputs = [*paths, *skipped]
    failures = 0
    for path, name in tqdm(list(zip(paths, names, strict=True)), "mapping", unit="scan", disable=len(paths) == 1):
        folder = options.out / name
        try:
            with shared.result(options, "map", inputs, folder) as draft:
                scan, mask = shared.entry_of(path, options).open()
                draft.record |= {"scan": path, **job.write(scan, mask, draft.folder, path.name)}
            tqdm.write(f"Report: {(folder / 'report.html').resolve()}")
        except (InputError, OSError) as error:
            failures += 1
            tqdm.write(f"error: {error}" if str(error).startswith(str(path)) else f"error: {path}: {error}", sys.stderr)
    if failures and len(paths) > 1:
        raise InputError(f"{failures} of {len(paths)} scans failed")
    return int(failures > 0)
