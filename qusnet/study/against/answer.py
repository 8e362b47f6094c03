"""The answer to a study's question, from its table of measurements."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from statsmodels.stats.multitest import multipletests

from qusnet.errors import InputError
from qusnet.quantities import DENSITY, is_uncounted
from qusnet.scan.masks.mask import WHOLE_SCAN
from qusnet.scan.names import first_spellings, label_key, patient_key
from qusnet.stats.catalogue import described
from qusnet.study.against.agreement import between_repeats
from qusnet.study.against.design import GRADES, GROUPS, NUMBER, REPEATS, Design, design_of
from qusnet.study.against.findings import Finding, Sample, TooFewError
from qusnet.study.against.groups import along_grades, between_groups
from qusnet.study.against.regression import against_number

_ANALYSES: dict[str, Callable[[Sample, Design], Finding]] = {
    GROUPS: between_groups,
    GRADES: along_grades,
    NUMBER: against_number,
    REPEATS: between_repeats,
}
_SIGNIFICANT = 0.05
_MOST_BOUNDS = 0.1  # of a quantity's values. A bound follows the beam, so more would test that, not the tissue
_LEAST_P_SHOWN = 0.001


@dataclass(frozen=True)
class Analysis:
    """Of one quantity in one region. `p_corrected` is for each of the finding's statistics, and mostly NaN."""

    region: str
    quantity: str
    sample: Sample
    finding: Finding
    p_corrected: Sequence[float] = ()

    @property
    def patients(self) -> int:
        return len(set(self.sample.patients))

    @property
    def subject(self) -> str:
        label = described(self.quantity).label
        return label if self.region == WHOLE_SCAN else f"{label} in {self.region}"


@dataclass(frozen=True)
class Answer:
    """`analyses` starts with the one that the `sentence` is about. `notes` say who and what was left out."""

    design: Design
    analyses: list[Analysis]
    notes: list[str]

    def __repr__(self) -> str:
        return self.sentence

    @property
    def statistics(self) -> pd.DataFrame:
        """One row per region, quantity and statistic, with its 95% interval."""
        return pd.DataFrame(
            {"region": each.region, "quantity": each.quantity, "patients": each.patients, "statistic": statistic.name}
            | statistic.estimate._asdict()
            | {"p": statistic.p, "p_corrected": corrected}
            for each in self.analyses
            for statistic, corrected in zip(each.finding.statistics, each.p_corrected, strict=True)
        )

    @property
    def sentence(self) -> str:
        lead, count = self.analyses[0], len(self.analyses)
        finding, start = lead.finding, f"In {lead.patients} patients,"
        if self.design.kind == REPEATS:
            return f"{start} {lead.subject} {finding.claim}: {finding.evidence}. {finding.use}".strip()
        p = lead.p_corrected[0]
        strength = f"p < {_LEAST_P_SHOWN}" if p < _LEAST_P_SHOWN else f"p = {p:.2g}"
        if count > 1:
            strength += f" after Holm's correction for {count} tests"
        if p < _SIGNIFICANT:
            return f"{start} {lead.subject} {finding.claim}: {finding.evidence} ({strength}). {finding.use}".strip()
        closest = f"For {lead.subject}{', which came closest' if count > 1 else ''}"
        return f"{start} no link to {self.design.column} was shown. {closest}, {finding.evidence} ({strength})."


def _sample(rows: pd.DataFrame, design: Design) -> Sample:
    """A patient's scans, lesions and frames are averaged: all of them, or those of each repeat."""
    keys = ["patient", "code"] if design.kind == REPEATS else ["patient"]
    means = rows.groupby(keys, sort=False, as_index=False).agg(mean_code=("code", "mean"), value=("value", "mean"))
    if design.kind == REPEATS:
        means = means[means.duplicated("patient", keep=False)]
    return Sample(means.patient.to_numpy(), means.mean_code.to_numpy(float), means.value.to_numpy(float))


def _corrected(analyses: list[Analysis], design: Design) -> list[Analysis]:
    """By Holm's method, over the main tests; for repeats, over every test of a bias."""
    tested = [
        (row, place)
        for row, each in enumerate(analyses)
        for place, statistic in enumerate(each.finding.statistics)
        if math.isfinite(statistic.p) and (place == 0 or design.kind == REPEATS)
    ]
    p_values = [analyses[row].finding.statistics[place].p for row, place in tested]
    corrected = dict(zip(tested, multipletests(p_values, method="holm")[1] if tested else (), strict=True))
    return [
        replace(
            each, p_corrected=[corrected.get((row, place), math.nan) for place in range(len(each.finding.statistics))]
        )
        for row, each in enumerate(analyses)
    ]


def _usable(table: pd.DataFrame, design: Design) -> tuple[pd.DataFrame, list[str]]:
    """The rows that have a code, and notes on the patients who have none."""
    rows = table[["patient", "region", "quantity", "value"]].assign(code=design.codes).dropna(subset="code")
    notes = []
    if blank := table.patient.nunique() - rows.patient.nunique():
        notes.append(f"Patients without a value of {design.column}, who are left out: {blank}.")
    if design.kind in (GROUPS, GRADES):
        is_mixed = rows.groupby("patient").code.transform("nunique") > 1
        if mixed := rows.patient[is_mixed].nunique():
            notes.append(f"Patients with several values of {design.column}, who are left out: {mixed}.")
        rows = rows[~is_mixed]
    return rows, notes


def against(
    table: pd.DataFrame, column: str, *, kind: str | None = None, order: Sequence[str] = (), positive: object = None
) -> Answer:
    """Compare each measured quantity with a column of the cohort, with the patient as the unit.

    Args:
        table: What `measure` gives for a cohort.
        column: Two or more groups, grades, a number, or what tells a patient's repeats apart, such as the operator.
            ``patient`` takes each patient's scans as the repeats.
        kind: ``groups``, ``grades``, ``number`` or ``repeats``; told from the column by default.
        order: The grades from lowest to highest, if they are words.
        positive: Which of two groups a test is meant to find. Without it, each is scored by name.

    Returns:
        The answer in a `sentence`, and all its `statistics` as a table.
    """
    if missing := [name for name in ("patient", "region", "quantity", "value") if name not in table]:
        raise InputError(f"the table has no column {missing[0]}; measure a cohort, not a single scan")
    table = table.reset_index(drop=True)
    table = table.assign(
        patient=first_spellings(map(str, table.patient), patient_key),
        region=first_spellings(map(str, table.region), label_key),
    )
    design = design_of(table, column, kind, order, positive)
    rows, notes = _usable(table, design)
    is_bound = (table.quantity == DENSITY) & is_uncounted(table.get("low"), table.get("high"))

    analyses, skipped = [], []
    for (region, quantity), own in rows.groupby(["region", "quantity"], sort=False):
        sample = _sample(own[np.isfinite(own.value)], design)
        bounds = int(is_bound[own.index].sum())
        try:
            if bounds > _MOST_BOUNDS * len(own):
                raise TooFewError(f"{bounds} of its {len(own)} values are only bounds")
            if bounds:
                notes.append(f"Values of {quantity} in {region} that count as their bounds: {bounds}.")
            if len(sample.values) > 1 and not np.ptp(sample.values):
                raise TooFewError("it is the same in every patient")
            analyses.append(Analysis(region, quantity, sample, _ANALYSES[design.kind](sample, design)))
        except TooFewError as error:
            skipped.append(f"{quantity} in {region} is not analysed: {error}")
    if not analyses:
        raise InputError(skipped[0] if skipped else f"no patient has both a measurement and one {design.column}")

    analyses = _corrected(analyses, design)
    if design.kind != REPEATS:
        analyses.sort(key=lambda each: np.nan_to_num(each.finding.statistics[0].p, nan=1))
    return Answer(design, analyses, notes + [f"{note}." for note in skipped])
