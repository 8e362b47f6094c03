"""A ranked table and a plot of several runs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from qusnet.errors import unknown
from qusnet.files import new_file
from qusnet.report.page import Page, cell_text
from qusnet.report.plots import literal, panels
from qusnet.tables import write_csv
from qusnet.training.runs import Run

_SCORES = ("auc", "auc_low", "auc_high", "youden", "rmse_log10_alpha", "coverage")
_LOWER_IS_BETTER = ("loss", "rmse", "error")


def _varied(runs: Sequence[Run]) -> list[str]:
    """The settings that tell the runs apart; their names alone, if those do."""
    if len({run.settings.get("name") for run in runs}) == len(runs) > 1:
        return ["name"]
    keys = dict.fromkeys(
        key
        for run in runs
        for key in run.settings
        if not key.startswith("published") and key not in ("sweep_group", "data.seed")
    )
    return [key for key in keys if len({repr(run.settings.get(key)) for run in runs if run.settings}) > 1]


def rank(runs: Sequence[Run], metric: str | None) -> tuple[str, list[dict[str, Any]]]:
    """The metric, by default the runs' own objective, and a record per run, best first and failures last."""
    own = next((run.settings for run in runs if run.metrics), {})
    lower = any(word in metric for word in _LOWER_IS_BETTER) if metric else own.get("direction") == "minimize"
    known = {name for run in runs for name in run.metrics}
    if metric and metric not in known:
        raise unknown("metric", metric, known)
    metric, varied = metric or str(own.get("objective", "val/auc")), _varied(runs)
    scored = sorted(
        (run for run in runs if metric in run.metrics), key=lambda run: run.metrics[metric], reverse=not lower
    )
    records = []
    for place, run in enumerate([*scored, *(run for run in runs if metric not in run.metrics)], 1):
        record = {
            "rank": place if metric in run.metrics else None,
            **{key: run.settings.get(key) for key in varied},
            metric: run.metrics.get(metric),
        }
        record |= {
            name: value
            for name, value in run.metrics.items()
            if name.partition("/")[2] in _SCORES and not name.startswith("val/")
        }
        record |= {
            key.replace(".", " ", 1): value for key, value in run.settings.items() if key.startswith("published.")
        }
        records.append(record | {"run": str(run.folder)} | ({"failure": run.failure} if run.failure else {}))
    return metric, records


def _compact(record: dict[str, Any]) -> dict[str, Any]:
    """With intervals beside their scores, and headings that can wrap."""
    return {
        key.replace("/", " ").replace("_", " "): (
            f"{value:.3f} ({record[f'{key}_low']:.3f}-{record[f'{key}_high']:.3f})" if f"{key}_low" in record else value
        )
        for key, value in record.items()
        if not key.endswith(("auc_low", "auc_high"))
    }


def write_ranking(runs: Sequence[Run], folder: Path, metric: str | None = None) -> str:
    """Write `ranking.csv`, `ranking.png` and `ranking.html`. Returns the table as text."""
    metric, records = rank(runs, metric)
    varied, page = _varied(runs), Page(f"Runs ranked by {metric}")
    if any(key.startswith("published") for record in records for key in record):
        page.notes.append("Published figures come from the papers' own data, and are only for comparison.")
    page.add_table("Ranking", [_compact(record) for record in records])
    names = [
        ", ".join(f"{key.rpartition('.')[2]}={cell_text(record[key])}".removeprefix("name=") for key in varied[:3])
        or Path(record["run"]).name
        for record in records
    ]
    shown = [(name, record[metric]) for name, record in zip(names, records, strict=True) if record["rank"]][:40]
    figure, (axis,) = panels(1, size=(7, 1.2 + 0.28 * len(shown)))
    axis.plot([value for _, value in shown], range(len(shown)), "o")
    axis.set_yticks(range(len(shown)), [literal(name) for name, _ in shown])
    axis.set(xlabel=literal(metric), ylim=(len(shown) - 0.4, -0.6))
    axis.grid(axis="y", color="0.9")
    with new_file(folder / "ranking.png") as scratch:
        scratch.write_bytes(page.add_figure("Plot", figure).png)
    write_csv(folder / "ranking.csv", records)
    page.write(folder / "ranking.html")
    lines = (
        f"{cell_text(record['rank']):>4}  {cell_text(record[metric]):>10}  {name}  {record.get('failure', '')}".rstrip()
        for name, record in zip(names, records, strict=True)
    )
    return "\n".join([f"rank  {metric:>10}", *lines])
