"""The region study's tables and figures."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from qusnet.report.overlay import Canvas
from qusnet.report.page import Page
from qusnet.report.plots import draw_bars, literal, panels
from qusnet.stats.laws import LAWS
from qusnet.study.comparison import best_shares, shape_analysis
from qusnet.study.law_study import Study
from qusnet.tables import write_csv

_GG = "generalized_gamma"
_SHORT = {
    "rayleigh": "RA",
    "normal": "NM",
    "lognormal": "LM",
    "nakagami": "NA",
    "weibull": "WE",
    "loglogistic": "LL",
    "gamma": "GA",
    "gev": "GE",
    _GG: "GG",
}


def _name(*parts: Any) -> str:
    return literal(", ".join(str(part) for part in parts if part != "all") or "all regions")


def _placement(page: Page, study: Study) -> None:
    assert study.placement
    scan, placed = study.placement
    colours = {medium: f"C{index + 1}" for index, medium in enumerate(dict.fromkeys(medium for medium, _ in placed))}
    legend = {
        "handles": [Line2D([], [], color=colour, label=literal(medium)) for medium, colour in colours.items()],
        "fontsize": 8,
    }
    crossing = np.zeros((len(colours), scan.shape[0]))
    for medium, region in placed:
        crossing[list(colours).index(medium), region.box[0]] += region.inside.any((1, 2))
    frame = int(np.sqrt(crossing).sum(0).argmax())  # the root favours a frame that shows every medium
    canvas = Canvas(scan, scan.prepared(range(frame, frame + 1), study.device))
    figure, axis = canvas.b_mode()
    for medium, region in placed:
        if region.box[0].start <= frame < region.box[0].stop:
            inside = np.zeros(scan.shape[1:], bool)
            inside[region.box[1:]] = region.inside[frame - region.box[0].start]
            canvas.outline(axis, canvas.converter.nearest(inside), colours[medium])
    axis.legend(**legend)
    page.add_figure("Region placement", figure, f"Frame {frame} of the first scan.", private=True)

    if any(region.inside.shape[0] > 1 for _, region in placed):
        figure, (axis,) = panels(1, size=(5, 5))
        row = sorted(region.box[1].start for _, region in placed)[len(placed) // 2]
        for medium, region in placed:
            if region.box[1].start <= row + region.inside.shape[1] // 2 < region.box[1].stop:
                footprint = np.zeros((scan.shape[0] + 2, scan.shape[2] + 2))
                footprint[1:, 1:][region.box[::2]] = region.inside.any(1)
                axis.contour(footprint, [0.5], colors=[colours[medium]], linewidths=1)
        axis.set(xlabel="line", ylabel="slice", aspect=(scan.slice_pitch or 1) / (scan.pitch or scan.slice_pitch or 1))
        page.add_figure("Seen along the beam", figure, "Regions at the middle depth.", private=True)


def _ks_boxes(fits: pd.DataFrame, by: str) -> Figure:
    """A panel per medium, with a box for each family and each value of the column `by`."""
    families = fits.groupby("family").ks.median().sort_values().index
    groups = list(fits[by].unique())
    figure, axes = panels(fits.medium.nunique(), 3, (4.6, 3.3), sharey=True)
    for axis, (medium, own) in zip(axes, fits.groupby("medium", sort=False), strict=True):
        for index, group in enumerate(groups):
            values = [own.ks[(own.family == family) & (own[by] == group)].dropna() for family in families]
            style = {
                "boxprops": {"facecolor": f"C{index}", "linewidth": 0.5},
                "medianprops": {"color": "k"},
                "flierprops": {"markersize": 2},
            }
            places = np.arange(len(families)) + (index + 0.5) * 0.8 / len(groups) - 0.4
            axis.boxplot(
                values, positions=places, widths=0.7 / len(groups), patch_artist=True, manage_ticks=False, **style
            )
        axis.set_xticks(range(len(families)), [_SHORT.get(family, family) for family in families])
        axis.set(title=_name(medium), yscale="log", ylabel="KS distance")
    if len(groups) > 1:
        axes[0].legend(
            handles=[Patch(color=f"C{index}", label=literal(group)) for index, group in enumerate(groups)],
            frameon=False,
            fontsize=8,
        )
    return figure


def _histograms(study: Study) -> Figure:
    figure, axes = panels(len(study.examples), 3, (4.6, 3.3))
    for axis, (medium, (region, samples)) in zip(axes, study.examples.items(), strict=True):
        edges = np.linspace(0, np.percentile(samples, 99.7), 61)
        heights = np.histogram(samples, edges)[0] / len(samples) / edges[1]
        axis.stairs(heights, edges, fill=True, color="0.82")
        x = np.linspace(edges[1] / 4, edges[-1], 200)
        fits = [fit for fit in study.fits if fit["region"] == region and np.isfinite(fit["ks"])]
        for fit in (fit for fit in fits if fit["rank"] <= 4 or fit["family"] == "rayleigh"):
            colour = f"C{list(study.settings.families).index(fit['family']) % 10}"
            axis.plot(
                x,
                LAWS[fit["family"]].pdf(x, **fit["parameters"]),
                colour,
                lw=1.2,
                label=f"{_SHORT.get(fit['family'], fit['family'])} {fit['ks']:.3f}",
            )
        axis.set(
            title=f"{_name(medium)}, region {region}",
            xlabel="envelope",
            ylabel="density",
            ylim=(0, 1.2 * heights.max()),
        )
        axis.legend(frameon=False, fontsize=8, title="KS", title_fontsize=8)
    return figure


def _shapes(page: Page, fits: pd.DataFrame) -> None:
    shapes, analysis = fits[fits.family == _GG], shape_analysis(fits)
    figure, axes = panels(shapes.medium.nunique(), 3, (4.6, 3.3))
    for axis, (medium, own) in zip(axes, shapes.groupby("medium", sort=False), strict=True):
        for diagnosis, group in own.groupby("diagnosis"):
            correlation = f", r = {group.a.corr(group.c):.2f}" if group.a.nunique() > 2 else ""
            axis.plot(group.a, group.c, ".", label=_name(diagnosis) + correlation)
        axis.set(title=_name(medium), xlabel="a", ylabel="c")
        axis.legend(frameon=False, fontsize=8)
    page.add_figure("Generalized gamma: a against c", figure)
    if not analysis:
        page.notes.append("The laws of the generalized gamma's shapes are only fitted to groups of 8 or more regions.")
        return
    media = list(dict.fromkeys(record["medium"] for record in analysis))
    figure, axes = panels(2 * len(media), len(media) if len(media) > 1 else 2, (4.6, 2.8))
    for record in analysis:
        group = shapes[(shapes.medium == record["medium"]) & (shapes.diagnosis == record["diagnosis"])]
        colour = f"C{sorted(shapes.diagnosis.unique()).index(record['diagnosis'])}"
        for axis, name, law in zip(
            axes[media.index(record["medium"]) :: len(media)], "ac", (LAWS["gev"], LAWS["normal"]), strict=True
        ):
            axis.hist(group[name], 12, density=True, color=colour, alpha=0.35, label=_name(record["diagnosis"]))
            x = np.linspace(group[name].min(), group[name].max(), 100)
            axis.plot(x, law.pdf(x, **{key: record[f"{name}: {key}"] for key in law.parameters}), colour)
            axis.set(title=_name(record["medium"]), xlabel=name, ylabel="density")
    axes[0].legend(frameon=False, fontsize=8)
    page.add_figure(
        "Generalized gamma: the laws of a and c", figure, "An extreme-value law is fitted to a, and a normal law to c."
    )
    page.add_table("Shapes of the generalized gamma", analysis, "A Lilliefors p below 0.05 rejects a normal law for c.")


def _summaries(page: Page, regions: pd.DataFrame, fits: pd.DataFrame) -> None:
    groups = ["medium", "diagnosis"]
    summary = regions.groupby(groups, sort=False).agg(
        regions=("snr", "size"),
        SNR=("snr", "mean"),
        **{
            "SNR deviation": ("snr", "std"),
            "Nakagami m": ("nakagami_m", "median"),
            "HK alpha": ("hk_posterior_log10_alpha", lambda values: 10 ** values.median()),
            "HK k": ("hk_posterior_k", "median"),
            "saturation (%)": ("saturation", lambda values: 100 * values.mean()),
        },
    )
    page.add_table(
        "Media",
        summary.reset_index().to_dict("records"),
        "Rayleigh speckle has an SNR of 1.91. m, alpha and k are medians over regions.",
    )
    median = fits.pivot_table("ks", groups, "family", "median", sort=False)
    caption = "KS distances only rank the laws: fitted parameters and correlated samples void their p-values."
    page.add_table(
        "Median KS distance",
        median[median.mean().sort_values().index].round(4).reset_index().to_dict("records"),
        caption,
    )
    page.add_table("Best fit (% of regions)", best_shares(fits).round(1).reset_index().to_dict("records"))
    joined = fits.merge(regions[["region", "saturation"]])
    saturated = [
        {"medium": medium, **{family: own.ks.corr(own.saturation) for family, own in group.groupby("family")}}
        for medium, group in joined.groupby("medium")
        if group.saturation.nunique() > 2 and group.saturation.mean() > 1e-3
    ]
    if saturated:
        page.add_table("Correlation of saturation with KS distance", saturated)


def write_study(study: Study, folder: Path, title: str) -> None:
    regions, fits = pd.DataFrame(study.regions), study.tidy_fits()
    write_csv(folder / "regions.csv", study.regions)
    write_csv(folder / "fits.csv", fits.to_dict("records"))
    page = Page(
        title,
        study.notes[:5] + [f"{len(study.notes) - 5} more such notes are in settings.json."] * (len(study.notes) > 5),
    )
    _summaries(page, regions, fits)
    _placement(page, study)
    key = "; ".join(f"{short} {family}" for family, short in _SHORT.items() if family in study.settings.families)
    page.add_figure(
        "KS distance by medium and diagnosis",
        _ks_boxes(fits, "diagnosis"),
        f"Whiskers reach 1.5 interquartile ranges. {key}.",
    )
    if fits.depth.nunique() > 1:
        page.add_figure("KS distance by depth", _ks_boxes(fits, "depth"))
    if (fits.family != _GG).any():
        shares = best_shares(fits, without=[_GG])
        figure, (axis,) = panels(1, size=(max(1.9 * len(shares), 4.6), 3.3))
        draw_bars(
            axis,
            [_name(*group).replace(", ", "\n") for group in shares.index],
            {family: shares[family] for family in shares},
        )
        axis.set_ylabel("regions (%)")
        axis.legend(frameon=False, fontsize=8)
        page.add_figure("Best fit without the generalized gamma", figure)
    page.add_figure("Histograms and the best fits", _histograms(study))
    if (fits.family == _GG).any():
        _shapes(page, fits)
    page.write(folder / "report.html")
