"""qusnet fit"""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import Any

from qusnet.cli import options as shared
from qusnet.errors import InputError
from qusnet.files import check_free, new_folder


def _labels(text: str) -> dict[int, str]:
    pairs = [word.partition("=") for word in shared.words(text)]
    if not all(label.strip().isdecimal() and name for label, _, name in pairs):
        raise argparse.ArgumentTypeError(f"write labels as 1=parenchyma,2=fat, not {text!r}")
    return {int(label): name.strip() for label, _, name in pairs}


def register(commands: Any) -> None:
    parser = shared.add_command(commands, "fit", "fit and rank envelope laws in regions of a scan or a cohort", run)
    parser.add_argument("source", type=Path, metavar="SCAN|COHORT.csv")
    shared.add_output(parser)
    parser.add_argument(
        "--size", type=str.lower, help="of a region, as 0.7mm, 3x2mm or 15cells, or whole (default: about 300 cells)"
    )
    parser.add_argument(
        "--depths",
        type=lambda text: [shared.number(word) for word in shared.words(text)],
        metavar="A,B",
        help="of the regions' centres, as 11.2mm,12.2mm",
    )
    parser.add_argument(
        "--regions",
        type=shared.count,
        default=10,
        metavar="N",
        help="most regions per medium, scan and depth (default: 10)",
    )
    parser.add_argument("--labels", type=_labels, default={}, metavar="1=A,2=B", help="names for the mask's labels")
    parser.add_argument(
        "--sectors",
        type=shared.words,
        default=[],
        metavar="A,B",
        help="media to cut into sectors even where cylinders fit",
    )
    parser.add_argument(
        "--families", type=shared.names, metavar="A,B", help="laws to fit (default: the nine of the lymph-node study)"
    )
    parser.add_argument("--seed", type=int, default=0, help="for placing regions")
    shared.add_selection(parser)
    shared.add_device(parser)
    shared.add_facts(parser)


def run(options: argparse.Namespace) -> None:
    from tqdm import tqdm

    from qusnet.analysis.fitting import checked_families
    from qusnet.analysis.study import Study, StudySettings
    from qusnet.arrays import pick_device
    from qusnet.report.export import write_settings
    from qusnet.report.study_result import write_study
    from qusnet.scan.cohort import is_cohort, read_cohort

    check_free(options.out, options.overwrite)
    families = checked_families(options.families)
    entries = [shared.entry_of(options.source, options)]
    if is_cohort(options.source):
        if options.mask or options.frames:
            raise InputError("a cohort names its masks and frames in its mask and frame columns")
        entries = [
            replace(entry, facts=entry.facts | shared.facts_of(options)) for entry in read_cohort(options.source)
        ]
        for entry in entries:  # any row's fault shows before the long work
            entry.open()
    settings = StudySettings(
        options.size,
        options.depths,
        options.regions,
        options.sectors,
        options.labels,
        families,
        options.compensate,
        abs(options.seed),
    )
    study = Study(settings, pick_device(options.device))
    for entry in tqdm(entries, "fitting", unit="scan", disable=len(entries) == 1):
        study.add(entry)
    if not study.regions:
        raise InputError("every region is constant or has too few samples; give a larger --size")
    with new_folder(options.out, options.overwrite) as scratch:
        write_study(study, scratch, f"Envelope laws: {options.source.name}")
        write_settings(scratch, {**shared.record_of(options), "notes": study.notes})
    print(f"Report: {(options.out / 'report.html').resolve()}")
