"""qusnet refine"""

import argparse
from pathlib import Path
from typing import Any

from qusnet.cli import options as shared
from qusnet.cli import selection

PROBE_FILE = "probe.yaml"


def register(commands: Any) -> None:
    parser = shared.add_command(commands, "refine", "fit a probe's file to a scan of a uniform phantom", run)
    parser.add_argument("scan", type=Path, metavar="SCAN")
    shared.add_probe(parser, "to start from", required=True)
    shared.add_output(parser)
    selection.add_options(parser, compensates=False)
    shared.add_device(parser)
    shared.add_facts(parser)


def run(options: argparse.Namespace) -> None:
    from qusnet.arrays import pick_device
    from qusnet.report.refinement import density_sentence, write_refinement
    from qusnet.simulate.sheet_files import load_probe, write_probe
    from qusnet.study.refinement import refine

    sheet, device = load_probe(options.probe), pick_device(options.device)
    entry = selection.entry_of(options.scan, options)
    with shared.result(options, "refine", [*entry.files, Path(options.probe)]) as draft:
        found = refine(sheet, *entry.open(), device)
        write_probe(found.refined, draft.folder / PROBE_FILE)
        write_refinement(found, draft.folder, f"Probe, refined on {options.scan.name}")
    print(density_sentence(found))
    print(f"Probe: {(options.out / PROBE_FILE).resolve()}")
    print(f"Report: {(options.out / 'report.html').resolve()}")
