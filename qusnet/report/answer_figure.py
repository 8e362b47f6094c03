"""The one figure of a study's answer."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from qusnet.report.plots import draw_roc, literal, panels, strip
from qusnet.stats.catalogue import described
from qusnet.study.against.answer import Analysis, Answer
from qusnet.study.against.design import NUMBER, Design
from qusnet.study.against.findings import Pair

_PANEL = (4.6, 3.8)  # inches
_GUIDE = {"color": "0.4", "linewidth": 1}


def _heading(analysis: Analysis) -> str:
    unit = described(analysis.quantity).unit
    return literal(f"{analysis.subject} ({unit})" if unit else analysis.subject)


def _draw_line(axis: Any, analysis: Analysis, design: Design) -> None:
    line = analysis.finding.line
    assert line is not None
    axis.fill_between(line.x, line.low, line.high, color="C0", alpha=0.2, linewidth=0, label="95% band")
    axis.plot(line.x, line.value, color="C0", label="least squares")
    axis.plot(analysis.sample.codes, analysis.sample.values, "o", color="k", markersize=4, label="patients")
    axis.set(xlabel=literal(f"{design.column} ({design.unit})" if design.unit else design.column))
    axis.legend(frameon=False, fontsize=8)


def _draw_levels(axis: Any, analysis: Analysis, design: Design) -> None:
    """Every patient, and a bar at each level's mean."""
    codes = np.unique(analysis.sample.codes).astype(int)
    labels = []
    for place, code in enumerate(codes):
        values = analysis.sample.values[analysis.sample.codes == code]
        strip(axis, place, values, width=0.4, colour="C0")
        axis.hlines(values.mean(), place - 0.3, place + 0.3, color="k")
        labels.append(f"{literal(design.levels[code])}\nn = {len(values)}")
    axis.set_xticks(range(len(codes)), labels)
    axis.set(xlabel=literal(design.column), xlim=(-0.6, len(codes) - 0.4))
    if analysis.finding.cut_off is not None:
        axis.axhline(analysis.finding.cut_off, linestyle="--", label="cut-off", **_GUIDE)
        axis.legend(frameon=False, fontsize=8)


def _draw_pair(axis: Any, pair: Pair, heading: str) -> None:
    axis.plot(pair.means, pair.differences, "o", color="C0", markersize=4)
    axis.axhline(pair.limits.value, label="bias", **_GUIDE)
    axis.axhline(pair.limits.low, linestyle="--", label="limits of agreement", **_GUIDE)
    axis.axhline(pair.limits.high, linestyle="--", **_GUIDE)
    axis.set(xlabel=f"mean {heading}", ylabel=literal(pair.name))
    axis.margins(y=0.2)
    axis.legend(frameon=False, fontsize=8, ncols=2, loc="upper center")


def answer_figure(answer: Answer) -> Figure:
    """Of the leading analysis: its patients, and beside them any ROC curves."""
    analysis, design = answer.analyses[0], answer.design
    finding = analysis.finding
    figure, axes = panels(2 if finding.curves else 1, size=_PANEL)
    axes[0].set_ylabel(_heading(analysis))
    if finding.pair is not None:
        _draw_pair(axes[0], finding.pair, _heading(analysis))
    elif design.kind == NUMBER:
        _draw_line(axes[0], analysis, design)
    else:
        _draw_levels(axes[0], analysis, design)
    if finding.curves:
        draw_roc(axes[1], "", {literal(name): curve for name, curve in finding.curves.items()})
    return figure
