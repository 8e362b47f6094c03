"""The page and the tables of `qusnet measure`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.markers import CARETDOWNBASE, CARETUPBASE
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from qusnet.arrays import pick_device
from qusnet.report.overlay import Canvas, outline_colour
from qusnet.report.page import Page
from qusnet.report.plots import literal, panels, side_by_side
from qusnet.report.spectra import add_spectra
from qusnet.scan.entry import Entry
from qusnet.stats.catalogue import described
from qusnet.study.measuring.counting import LOWER_BOUND, UPPER_BOUND
from qusnet.study.measuring.table import Measurements
from qusnet.tables import write_csv

if TYPE_CHECKING:
    from qusnet.study.against.answer import Answer

_ROWS_SHOWN = 300
_NOTES_SHOWN = 8
_NAMED_UP_TO = 40  # scans along an axis
_MUCH_LEFT_OUT, _MUCH_CLIPPED = 0.25, 0.01
_BOUND_MARKERS = {LOWER_BOUND: CARETUPBASE, UPPER_BOUND: CARETDOWNBASE}
_SHOWN = ("scan", "patient", "region", "frame", "quantity", "value", "low", "high", "unit", "method", "left_out")


def _draw_values(axis: Any, x: NDArray, rows: pd.DataFrame, style: str, **options: Any) -> None:
    """A value that is only a bound gets a triangle on its open side."""
    axis.plot(x, rows.value, style, markersize=3.5, **options)
    for method, marker in _BOUND_MARKERS.items():
        is_bound = (rows.method == method).to_numpy()
        axis.plot(x[is_bound], rows.value[is_bound], linestyle="", marker=marker, color=options["color"])


def _draw_frames(axis: Any, rows: pd.DataFrame) -> None:
    for number, (region, own) in enumerate(rows.groupby("region", sort=False)):
        frames = own.frame.to_numpy(int)
        axis.fill_between(frames, own.low, own.high, color=outline_colour(number), alpha=0.25, linewidth=0)
        _draw_values(axis, frames, own, "o-", color=outline_colour(number), label=literal(region))
    axis.set_xlabel("frame")
    axis.xaxis.set_major_locator(MaxNLocator(integer=True))


def _draw_scans(axis: Any, rows: pd.DataFrame) -> None:
    """A place for each scan; or if there is only one, for each of its regions."""
    by = "scan" if rows.scan.nunique() > 1 else "region"
    codes, names = pd.factorize(rows[by])
    regions = rows.groupby("region", sort=False)
    for number, (region, own) in enumerate(regions):
        places = side_by_side(len(names), number, len(regions)) if by == "scan" else np.arange(len(names))
        x = places[codes[rows.region == region]]
        axis.vlines(x, own.low, own.high, color=outline_colour(number), linewidth=1)
        _draw_values(axis, x, own, "o", color=outline_colour(number), label=literal(region))
    axis.set_xlim(-0.6, len(names) - 0.4)
    if len(names) <= _NAMED_UP_TO:
        axis.set_xticks(range(len(names)), map(literal, names), rotation=90 * (len(names) > 3), fontsize=7)
    else:
        axis.set_xlabel("scan, in the table's order")


def _values_figure(table: pd.DataFrame) -> Figure:
    is_cine = table.scan.nunique() == 1 and "frame" in table and table.frame.nunique() > 1
    quantities = table.groupby("quantity", sort=False)
    is_wide = is_cine or table.scan.nunique() > 6
    figure, axes = panels(
        len(quantities), columns=1 if is_wide else 3, size=(8, 2.6) if is_wide else (3.2, 3), sharex=True
    )
    for axis, (name, rows) in zip(axes, quantities, strict=True):
        (_draw_frames if is_cine else _draw_scans)(axis, rows)
        axis.set_ylabel(literal(described(name).heading))
    if table.region.nunique() > 1 and (is_cine or table.scan.nunique() > 1):
        axes[0].legend(frameon=False, fontsize=8)
    return figure


def _add_regions(page: Page, entry: Entry) -> None:
    """On the frame that has the most of them."""
    scan, mask = entry.open()
    frame = 0 if mask is None else int(np.count_nonzero(mask.labels, (1, 2)).argmax())
    canvas = Canvas(scan, scan.prepared(range(frame, frame + 1), pick_device("cpu")))
    figure, axis = canvas.figure()
    if mask:
        canvas.outline_mask(axis, mask, frame)
    caption = f"{entry.scan.name}, frame {scan.layout.first_frame + frame}."
    page.add_figure("Regions", figure, caption, private=True, name="regions")


def bounds_note(table: pd.DataFrame) -> str:
    """Empty unless some densities are only bounds."""
    counts = {method: int((table.method == method).sum()) for method in _BOUND_MARKERS}
    return " ".join(f"{count} of the densities: {method}." for method, count in counts.items() if count)


def _cautions(found: Measurements) -> list[str]:
    notes = [f"Left out: {failure}" for failure in found.failures[:_NOTES_SHOWN]]
    if len(found.failures) > _NOTES_SHOWN:
        notes.append(f"{len(found.failures) - _NOTES_SHOWN} more rows that failed are listed in settings.json.")
    regions = found.table.groupby(["scan", "region"])[["left_out", "clipped"]].mean()
    if count := (regions.left_out > _MUCH_LEFT_OUT).sum():
        notes.append(f"Regions of which over {_MUCH_LEFT_OUT:.0%} has no echo and is left out: {count}.")
    if count := (regions.clipped > _MUCH_CLIPPED).sum():
        notes.append(f"Regions of which over {_MUCH_CLIPPED:.0%} is clipped, which makes them look denser: {count}.")
    if note := bounds_note(found.table):
        notes.append(f"{note} Triangles mark them.")
    return notes


def _add_answer(page: Page, answer: "Answer", folder: Path) -> None:
    from qusnet.report.answer_figure import answer_figure  # which loads scikit-learn and statsmodels

    page.lead = answer.sentence
    page.notes += answer.notes[:_NOTES_SHOWN]
    design, statistics = answer.design, answer.statistics.to_dict("records")
    page.add_figure(f"{answer.analyses[0].subject} against {design.column}", answer_figure(answer), name="figure")
    levels = f" ({', '.join(design.levels[:_NOTES_SHOWN])})" if design.levels else ""
    caption = (
        f"The column is read as {design.kind}{levels}; --as changes that. Each patient counts once, with the mean of "
        "their rows. Intervals are of 95%, and p_corrected is by Holm's method."
    )
    page.add_table("Statistics", statistics[:_ROWS_SHOWN], caption)
    write_csv(folder / "statistics.csv", statistics)


def write_measurements(
    found: Measurements, answer: "Answer | None", folder: Path, title: str, formats: Sequence[str] = ()
) -> None:
    """measurements.csv, report.html and its figures; and with an answer, statistics.csv."""
    table = found.table
    write_csv(folder / "measurements.csv", table.to_dict("records"))
    page = Page(title, _cautions(found), formats=("png", *formats))
    if answer is not None:
        _add_answer(page, answer, folder)
    page.add_figure("Values", _values_figure(table), "With their 90% intervals.", private=True, name="values")
    _add_regions(page, found.measured[0][0])
    for number, (entry, spectra) in enumerate(found.spectra, 1):
        add_spectra(page, spectra, f"Spectra: {entry.scan.name}", f"spectra_{number}" if entry.where else "spectra")
    caption = "low and high bound the 90% interval, and left_out is the share of the region that has no echo."
    if len(table) > _ROWS_SHOWN:
        caption += f" These are the first {_ROWS_SHOWN} of the {len(table)} rows in measurements.csv."
    shown = table[[name for name in _SHOWN if name in table]].head(_ROWS_SHOWN)
    page.add_table("Measurements", shown.to_dict("records"), caption, private=True)
    page.write(folder / "report.html")
