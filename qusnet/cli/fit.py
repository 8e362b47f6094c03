"""qusnet fit"""

import argparse
from pathlib import Path
from typing import Any

from qusnet.cli import options as shared
from qusnet.cli import selection


def _labels(text: str) -> dict[str, str]:
    names = {}
    for word in shared.words(text):
        label, _, name = word.partition("=")
        if not label.strip() or not name.strip():
            raise argparse.ArgumentTypeError(f"write labels as 1=parenchyma,2=fat or red=parenchyma, not {text!r}")
        names[label.strip()] = name.strip()
    return names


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
    parser.add_argument(
        "--labels", type=_labels, default={}, metavar="1=A,2=B", help="names for the mask's numbers or colours"
    )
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
    selection.add_options(parser)
    shared.add_figures(parser)
    shared.add_cache(parser)
    shared.add_device(parser)
    shared.add_facts(parser)


def run(options: argparse.Namespace) -> None:
    from qusnet.arrays import pick_device
    from qusnet.report.law_study import write_study
    from qusnet.study.cohorts import entries_of, input_files
    from qusnet.study.fitting import checked_families
    from qusnet.study.law_study import Study
    from qusnet.study.settings import StudySettings

    families = checked_families(options.families)
    entries = entries_of(selection.entry_of(options.source, options))
    settings = StudySettings(
        size=options.size,
        depths=options.depths,
        regions=options.regions,
        sectors=options.sectors,
        names=options.labels,
        families=families,
        compensate=options.compensate,
        seed=abs(options.seed),
    )
    study = Study(settings, pick_device(options.device))
    with shared.result(options, "fit", input_files(options.source, entries)) as draft:
        study.run(entries, options.cache)
        write_study(study, draft.folder, f"Envelope laws: {options.source.name}", options.figures)
        draft.record |= {"notes": study.notes, "failures": study.failures}
    print(f"Report: {(options.out / 'report.html').resolve()}")
    shared.check_none_failed(study.failures, entries)
