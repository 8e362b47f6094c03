"""qusnet compare"""

import argparse
from pathlib import Path
from typing import Any

from qusnet.cli import options as shared
from qusnet.errors import InputError


def register(commands: Any) -> None:
    parser = shared.add_command(commands, "compare", "rank training runs in a table and a plot", run)
    parser.add_argument("runs", nargs="+", type=Path, metavar="RUN", help="run directories, or folders of them")
    parser.add_argument("--metric", help="a key of metrics.json (default: the runs' objective)")
    shared.add_output(parser)


def run(options: argparse.Namespace) -> None:
    from qusnet.training.ranking import write_ranking
    from qusnet.training.runs import find_runs

    for folder in options.runs:
        if not find_runs([folder]):
            raise InputError(f"{folder} holds no runs")
    with shared.result(options, "compare") as draft:
        table = write_ranking(find_runs(options.runs), draft.folder, options.metric)
    print(table, f"Ranking: {(options.out / 'ranking.html').resolve()}", sep="\n")
