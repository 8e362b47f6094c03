"""A ranking of training runs, as a table, a plot and text."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from qusnet.files import new_file
from qusnet.quantities import HIGH, LOW
from qusnet.report.page import Page, cell_text
from qusnet.report.plots import literal, panels
from qusnet.tables import write_csv

_SETTINGS_IN_LABEL = 3
_MOST_PLOTTED = 40
_PLOT_WIDTH, _PLOT_MARGINS, _ROW_HEIGHT = 7, 1.2, 0.28  # inches


@dataclass(frozen=True)
class RankedRun:
    """One row of a ranking.

    Attributes:
        place: From 1. It and `score` are None if the run lacks the ranking's metric.
        settings: Those that tell the runs apart, by dotted key.
        test_scores: By their names in `metrics.json`.
        published: A paper's figures for the same recipe.
        failure: Why the run did not finish.
    """

    place: int | None
    score: float | None
    settings: dict[str, Any]
    test_scores: dict[str, float]
    published: dict[str, Any]
    folder: Path
    failure: str | None

    @property
    def label(self) -> str:
        """Such as ``seed=1, lr=0.001``; the folder's name if no setting varies."""
        parts = []
        for key, value in list(self.settings.items())[:_SETTINGS_IN_LABEL]:
            setting = key.rpartition(".")[2]
            parts.append(cell_text(value) if setting == "name" else f"{setting}={cell_text(value)}")
        return ", ".join(parts) or self.folder.name


@dataclass(frozen=True)
class Ranking:
    """Runs in order of `metric`, the best first."""

    metric: str
    runs: list[RankedRun]


def _row(run: RankedRun, metric: str) -> dict[str, Any]:
    row = {"rank": run.place, **run.settings, metric: run.score, **run.test_scores}
    row |= {f"published {name}": value for name, value in run.published.items()}
    row["run"] = str(run.folder)
    if run.failure:
        row["failure"] = run.failure
    return row


def _compact(row: dict[str, Any]) -> dict[str, Any]:
    """With intervals beside their scores, and headings that can wrap."""
    compact = {}
    for key, value in row.items():
        if key.endswith((f"auc{LOW}", f"auc{HIGH}")):
            continue
        heading = key.replace("/", " ").replace("_", " ")
        if key + LOW in row:
            compact[heading] = f"{value:.3f} ({row[key + LOW]:.3f}-{row[key + HIGH]:.3f})"
        else:
            compact[heading] = value
    return compact


def _plot(ranking: Ranking) -> Figure:
    shown = [run for run in ranking.runs if run.place][:_MOST_PLOTTED]
    rows = range(len(shown))
    figure, (axis,) = panels(1, size=(_PLOT_WIDTH, _PLOT_MARGINS + _ROW_HEIGHT * len(shown)))
    axis.plot([run.score for run in shown], rows, "o")
    axis.set_yticks(rows, [literal(run.label) for run in shown])
    axis.set(xlabel=literal(ranking.metric), ylim=(len(shown) - 0.4, -0.6))  # reversed, so that the best is on top
    axis.grid(axis="y", color="0.9")
    return figure


def write_ranking_files(ranking: Ranking, folder: Path) -> None:
    """Write `ranking.csv`, `ranking.png` and `ranking.html`."""
    rows = [_row(run, ranking.metric) for run in ranking.runs]
    page = Page(f"Runs ranked by {ranking.metric}")
    if any(run.published for run in ranking.runs):
        page.notes.append("Published figures come from the papers' own data, and are only for comparison.")
    page.add_table("Ranking", [_compact(row) for row in rows])
    picture = page.add_figure("Plot", _plot(ranking))
    with new_file(folder / "ranking.png") as scratch:
        scratch.write_bytes(picture.png)
    write_csv(folder / "ranking.csv", rows)
    page.write(folder / "ranking.html")


def ranking_text(ranking: Ranking) -> str:
    """For a terminal."""
    lines = [f"rank  {ranking.metric:>10}"]
    for run in ranking.runs:
        line = f"{cell_text(run.place):>4}  {cell_text(run.score):>10}  {run.label}  {run.failure or ''}"
        lines.append(line.rstrip())
    return "\n".join(lines)
