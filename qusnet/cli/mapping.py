"""qusnet map"""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qusnet.cli import options as shared
from qusnet.errors import InputError, unknown
from qusnet.naming import distinct_names
from qusnet.quantities import ALPHA, FLAGS

if TYPE_CHECKING:
    from qusnet.mapping.model import Model
    from qusnet.results import Draft

DEFAULT_PARAMETERS = ["nakagami_m", ALPHA]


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
    parser.add_argument("--model", metavar="A,B", help="density, maps, run directories or model files")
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
        "--overlap", type=float, default=0.75, metavar="F", help="for a classifier of patches (default: 0.75)"
    )
    parser.add_argument("--average", action="store_true", help="average the maps over frames")
    parser.add_argument("--reference", type=Path, metavar="SCAN", help="a uniform phantom to normalise by")
    parser.add_argument(
        "--export", type=shared.names, default=[], metavar="mat,nii", help="formats to write besides maps.npz"
    )
    shared.add_selection(parser)
    shared.add_device(parser)
    shared.add_facts(parser)


def _models(text: str | None) -> dict[str, "Model"]:
    """By short names that differ. A path may itself hold a comma."""
    from qusnet.mapping.model import load_model

    if not text:
        return {}
    sources = [text] if Path(text).exists() else list(dict.fromkeys(shared.words(text)))
    paths = [Path(source) for source in sources]
    names = distinct_names(paths, [path.stem for path in paths])
    return {name: load_model(source) for name, source in zip(names, sources, strict=True)}


class _ScanMapping:
    """What the options ask of each scan. They are all checked before the first one is opened."""

    def __init__(self, options: argparse.Namespace) -> None:
        from qusnet.arrays import pick_device
        from qusnet.mapping.pipeline import stride_of
        from qusnet.mapping.windows import WindowSettings, checked_names
        from qusnet.report.export import EXPORTS
        from qusnet.scan.load import load_scan

        self.options = options
        default_parameters = [] if options.model else DEFAULT_PARAMETERS
        self.parameters = checked_names(options.parameters or default_parameters, options.exponent)
        for name in set(options.export) - set(EXPORTS):
            raise unknown("export format", name, EXPORTS)
        self.stride = stride_of(options.stride[0] if len(options.stride) == 1 else options.stride)
        self.settings = WindowSettings(
            window=options.window,
            min_valid=options.min_valid,
            compound=options.compound,
            exponent=options.exponent,
            compensate=options.compensate,
            reference=options.reference and load_scan(options.reference, **shared.facts_of(options)),
        )
        self.models = _models(options.model)
        self.device = pick_device(options.device)

    def write(self, path: Path, draft: "Draft") -> None:
        from qusnet.mapping.pipeline import MapPipeline
        from qusnet.mapping.summary import RegionSummary
        from qusnet.mapping.windows import WindowSource
        from qusnet.report.export import MapFiles
        from qusnet.report.image_files import MapGrid
        from qusnet.report.scan_maps import MappedScan, write_report
        from qusnet.tables import write_csv

        options = self.options
        scan, mask = shared.entry_of(path, options).open()
        windows = WindowSource(scan, [*self.parameters, FLAGS], self.settings)
        networks = [model.source(scan, name, options.overlap) for name, model in self.models.items()]
        pipeline = MapPipeline(scan, [*networks, windows], self.device, mask, self.stride, options.average)
        pictured = pipeline.keep_telling_frame()

        files = MapFiles(draft.folder, pipeline.shape, options.export)
        summary = RegionSummary(pipeline, mask.names if mask else None)
        for maps in pipeline:
            arrays = {name: values.cpu().numpy() for name, values in maps.items()}
            files.add(arrays)
            summary.add(arrays)

        mapped = MappedScan(
            scan=scan,
            mask=mask,
            pipeline=pipeline,
            windows=windows,
            models=list(self.models.values()),
            frame=pictured * self.stride[0],
            pictured_maps={name: files.frame(name, 0 if options.average else pictured) for name in files},
            regions=summary.records(),
            flagged=summary.flagged(),
        )
        write_report(mapped, draft.folder, path.name)
        write_csv(draft.folder / "regions.csv", mapped.regions)
        grid = MapGrid(scan, self.stride, options.average)
        files.finish(grid)
        measured = {"cell": scan.cell.size, "assumed": scan.notes}
        draft.record |= {
            "scan": path,
            "facts": {"signal": scan.signal, "shape": scan.shape, **scan.facts, **measured},
            "regions": mask.names if mask else {},
            "flagged": {
                region: {str(flag.name).lower(): share for flag, share in shares.items()}
                for region, shares in mapped.flagged.items()
            },
            "models": {model.name: model.digest for model in mapped.models},
            "windows": windows.windows,
            "stride": self.stride,
            "spacing": grid.spacing,
        }


def run(options: argparse.Namespace) -> int:
    from tqdm import tqdm

    from qusnet.scan.folders import scans_in
    from qusnet.scan.load import stem_of

    mapping = _ScanMapping(options)
    other_inputs = [path.resolve() for path in (options.mask, options.reference, options.noise_scan) if path]
    found = [path for given in options.scans for path in scans_in(given, other_inputs)]
    paths = list({path.resolve(): path for path in found}.values())  # each file once, however it is named
    names = distinct_names(paths, [stem_of(path).strip(".") or "scan" for path in paths])

    failures = 0
    for path, name in tqdm(list(zip(paths, names, strict=True)), "mapping", unit="scan", disable=len(paths) == 1):
        folder = options.out / name
        try:
            with shared.result(options, "map", [*paths, *other_inputs], folder) as draft:
                mapping.write(path, draft)
            tqdm.write(f"Report: {(folder / 'report.html').resolve()}")
        except (InputError, OSError) as error:
            failures += 1
            cause = str(error) if str(error).startswith(str(path)) else f"{path}: {error}"
            tqdm.write(f"error: {cause}", sys.stderr)
    if failures and len(paths) > 1:
        raise InputError(f"{failures} of {len(paths)} scans failed")
    return int(failures > 0)
