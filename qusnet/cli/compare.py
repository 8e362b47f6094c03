"""qusnet compare"""

import argparse
from pathlib import Path
from typing import Any

from qusnet.cli import options as shared
from qusnet.errors import InputError
from qusnet.files import new_folder


def register(commands: Any) -> None:
    parser = shared.add_command(commands, "compare", "rank training runs in a table and a plot", run)
    parser.add_argument("runs", nargs="+", type=Path, metavar="RUN", help="run directories, or folders of them")
    parser.add_argument("--metric", help="a key of metrics.json (default: the runs' objective)")
    shared.add_output(parser)


def run(options: argparse.Namespace) -> None:
    from qusnet.report.export import write_settings
    from qusnet.report.ranking import write_ranking
    from qusnet.report.runs import find_runs

    for folder in options.runs:
        if not find_runs([folder]):
            raise InputError(f"{folder} holds no runs")
    with new_folder(options.out, options.overwrite) as scratch:
        table = write_ranking(find_runs(options.runs), scratch, options.metric)
        write_settings(scratch, shared.record_of(options))
    print(table, f"Ranking: {(options.out / 'ranking.html').resolve()}", sep="\n")
