"""qusnet info"""

import argparse
from pathlib import Path
from typing import Any

from qusnet.cli.options import add_command, add_facts, facts_of


def register(commands: Any) -> None:
    parser = add_command(
        commands, "info", "show what a scan holds, what was assumed, and what is measured from it", run
    )
    parser.add_argument("scan", type=Path)
    add_facts(parser)


def run(options: argparse.Namespace) -> None:
    from qusnet.report.describe import cell_by_depth, describe
    from qusnet.scan.load import load_scan

    scan = load_scan(options.scan, **facts_of(options))
    print(options.scan)
    for name, text in describe(scan).items():
        print(f"{name:<19}{text}")
    print("resolution cell by depth")
    for depth, text in cell_by_depth(scan).items():
        print(f"  {depth:<17}{text}")
