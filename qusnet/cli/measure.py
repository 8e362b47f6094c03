"""qusnet measure"""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qusnet.cli import options as shared
from qusnet.cli import selection
from qusnet.errors import InputError
from qusnet.quantities import DEFAULT_QUANTITIES

if TYPE_CHECKING:
    from qusnet.study.measuring.plan import MeasurePlan

_ROWS_PRINTED = 24
_SPECTRA_DRAWN = 6  # of a cohort's rows; `qusnet map` draws every one's


def register(commands: Any) -> None:
    summary = "measure quantities in the regions of a scan or a cohort, and compare them with a column"
    parser = shared.add_command(commands, "measure", summary, run)
    parser.add_argument("source", type=Path, metavar="SCAN|COHORT.csv")
    shared.add_output(parser)
    parser.add_argument(
        "--parameters",
        type=shared.names,
        metavar="A,B",
        help=f"default without --model: {','.join(DEFAULT_QUANTITIES)}",
    )
    parser.add_argument("--model", metavar="A,B", help="models whose maps are averaged, such as density")
    shared.add_probe(parser, "which adds scatterers per cubic millimetre")
    parser.add_argument("--per-frame", action="store_true", help="give each frame its own rows")
    parser.add_argument("--estimator", type=str.lower, default="best", help="of HK parameters: best, posterior or xu")
    parser.add_argument(
        "--window", metavar="SIZE", help="for entropy and T, which are means of maps (default: 10cells)"
    )
    parser.add_argument("--exponent", type=float, default=1.0, metavar="V", help="for snr, skewness and kurtosis")
    shared.add_reference(parser)

    question = parser.add_argument_group("the study's question")
    question.add_argument("--against", metavar="COLUMN", help="of the cohort; patient compares each one's scans")
    question.add_argument(
        "--as", dest="kind", type=str.lower, help="groups, grades, number or repeats (default: told from the column)"
    )
    question.add_argument("--order", type=shared.words, default=[], metavar="A,B", help="of grades, lowest first")
    question.add_argument("--positive", metavar="GROUP", help="which of two groups is the one to find")

    selection.add_options(parser)
    shared.add_figures(parser)
    shared.add_cache(parser)
    shared.add_device(parser)
    shared.add_facts(parser)


def _plan(options: argparse.Namespace) -> "MeasurePlan":
    from qusnet.mapping.windows import WindowSettings
    from qusnet.study.measuring.plan import MeasurePlan

    windows = WindowSettings(
        options.window, exponent=options.exponent, compensate=options.compensate, reference=shared.reference_of(options)
    )
    models = shared.models_of(options.model)
    probe = shared.probe_of(options)
    spectral = shared.spectral_settings_of(options)
    return MeasurePlan.checked(
        options.parameters, models, options.estimator, options.per_frame, windows, probe, spectral
    )


def run(options: argparse.Namespace) -> None:
    from qusnet.arrays import pick_device
    from qusnet.report.measurements import bounds_note, write_measurements
    from qusnet.simulate.sheet_files import stated
    from qusnet.study.cohorts import entries_of, input_files
    from qusnet.study.measuring.table import measure_entries

    plan, device = _plan(options), pick_device(options.device)
    entries = entries_of(selection.entry_of(options.source, options))
    question = {"kind": options.kind, "order": options.order, "positive": options.positive}
    if options.against:
        from qusnet.study.against.answer import against
        from qusnet.study.against.checks import check_no_copies, check_question

        check_question(entries, options.against, **question)
    elif any(question.values()):
        raise InputError("--as, --order and --positive describe the column of --against")

    inputs = [*input_files(options.source, entries), *(plan.windows.reference.files if plan.windows.reference else ())]
    with shared.result(options, "measure", inputs) as draft:
        found = measure_entries(entries, plan, device, options.cache, _SPECTRA_DRAWN)
        answer = None
        if options.against:
            check_no_copies(found.measured)
            answer = against(found.table, options.against, **question)
        write_measurements(found, answer, draft.folder, f"Measurements: {options.source.name}", options.figures)
        draft.record |= {"models": found.models, "failures": found.failures}
        if plan.probe:
            draft.record |= {"probe": stated(plan.probe)}
        if plan.windows.reference:
            draft.record |= {"reference": plan.windows.reference.stated}
        if answer:
            draft.record |= {"answer": answer.sentence, "notes": answer.notes}

    if answer:
        print(answer.sentence, *answer.notes, sep="\n")
    elif len(found.table) <= _ROWS_PRINTED:
        shown = [
            name for name in ("scan", "region", "frame", "quantity", "value", "low", "high") if name in found.table
        ]
        print(found.table[shown].to_string(index=False, float_format="{:.4g}".format))
    if note := bounds_note(found.table):
        print(note)
    print(f"Report: {(options.out / 'report.html').resolve()}")
    shared.check_none_failed(found.failures, entries)
