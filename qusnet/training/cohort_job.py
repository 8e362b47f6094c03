"""The outcome experiments: features of a cohort, cross-validation, and a final head for new patients."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from omegaconf import DictConfig

from qusnet.errors import InputError
from qusnet.nets.store import MODEL_FILE
from qusnet.outcome.feature_table import cohort_features, slices_of
from qusnet.outcome.features import FeatureSettings
from qusnet.outcome.labels import Classes, check_one_label_each, classes_of
from qusnet.outcome.model import OutcomeModel, prediction_tables
from qusnet.outcome.validation import LEFT_OUT, Recipe, Slices, cross_validate
from qusnet.report.outcome_result import Validation, draw_cases, score_table
from qusnet.report.page import Page
from qusnet.results import new_result
from qusnet.scan.cohort import Entry, read_cohort
from qusnet.scan.leaks import check_no_shared_frames, check_spellings
from qusnet.scan.names import label_key, patient_key
from qusnet.simulate.export import COHORT, NON_RESPONDER, write_tumours
from qusnet.simulate.tissue import Tumours
from qusnet.tables import write_csv
from qusnet.training.runs import CONFIG
from qusnet.training.stages import build, device_of

_REQUIRED = ("patient", "label")


@dataclass(frozen=True)
class CohortData:
    """A cohort table, or settings for a simulated one; and optionally an independent `test_cohort`."""

    cohort: str | None
    test_cohort: str | None
    positive: str | None
    simulation: Mapping[str, Any]
    cache: str | None

    @property
    def simulated(self) -> bool:
        return self.cohort is None and self.test_cohort is None

    def entries(self, folder: Path) -> list[Entry]:
        if self.cohort is not None:
            return read_cohort(self.cohort, _REQUIRED)
        table = folder / "cohort" / COHORT
        is_resumed = (folder / CONFIG).exists() and table.exists()
        if not is_resumed:
            settings = dict(self.simulation)
            with new_result(table.parent, "train", overwrite=True) as draft:
                write_tumours(draft.folder, patients=settings.pop("patients"), tumours=Tumours(**settings))
        return read_cohort(table)

    def classes(self, entries: list[Entry]) -> Classes:
        """The simulator says which of its own classes is the one to find."""
        simulated_positive = NON_RESPONDER if self.cohort is None else None
        return classes_of(entries, simulated_positive if self.positive is None else self.positive)

    def test_entries(self, entries: list[Entry], classes: tuple[str, str]) -> list[Entry]:
        if self.test_cohort is None:
            return []
        tested = read_cohort(self.test_cohort, _REQUIRED)
        seen = {patient_key(entry.patient) for entry in entries}
        for entry in tested:
            if patient_key(entry.patient) in seen:
                raise InputError(
                    f"{entry.where}: patient {entry.patient} is in the training cohort too; "
                    "the test table needs other patients, under other names"
                )
            if label_key(entry.label) not in map(label_key, classes):
                raise InputError(
                    f"{entry.where}: the label {entry.label!r} is neither {classes[0]!r} nor {classes[1]!r}"
                )
        return tested


def _about(classes: Classes) -> str:
    first, second = classes.names
    if classes.has_positive:
        return f"The positive class is {second!r}, against {first!r}."
    return f"No positive class was given (data.positive), so scores are given for {first!r} and {second!r} by name."


def cohort_work(config: DictConfig, data: CohortData, folder: Path) -> Callable[[], tuple[dict[str, float], Page]]:
    """Check everything that can be checked, and return the work itself."""
    if not isinstance(data, CohortData) or config.trainer.devices != 1:
        raise InputError("the outcome experiments need data=cohort and one device")
    model = config.model
    settings: FeatureSettings = build(model.features)
    recipe = Recipe(model.family, model.law, model.head, settings, config.seed)
    if min(model.validation.folds, default=2) < 2 or model.validation.repeats < 0 or model.validation.bootstrap < 1:
        raise InputError(
            "model.validation needs folds of at least 2, and repeats and bootstrap draws that are not negative"
        )
    entries = data.entries(folder)
    classes = data.classes(entries)
    names = classes.names
    tested = data.test_entries(entries, names)
    check_spellings(entries + tested)
    check_one_label_each(entries + tested)
    check_no_shared_frames(entries + tested)
    device = device_of(config)
    cache = Path(data.cache) if data.cache else None

    def work() -> tuple[dict[str, float], Page]:
        both = cohort_features(entries + tested, settings, device, cache)
        held = both.patient.isin({entry.patient for entry in tested})
        table = both[~held]
        slices, draws = Slices.of(table, names[1]), model.validation.bootstrap
        page = Page(f"Run: {config.name}", [_about(classes)])
        if data.cohort is None:
            page.notes.append("This cohort is simulated, so its scores say nothing about real patients.")

        plan = model.validation
        schemes = cross_validate(recipe, slices, plan.folds, plan.repeats, plan.compare)
        logits = schemes[recipe.family, recipe.law][LEFT_OUT][0]
        metrics = score_table(
            page,
            f"Scores: {recipe.family} features, {recipe.head} head, {LEFT_OUT}",
            "test",
            classes,
            slices,
            logits,
            draws,
        )
        for level, predictions in zip(
            ("slices", "tumours"), prediction_tables(table, slices, logits, names), strict=True
        ):
            write_csv(folder / f"out_of_fold_{level}.csv", predictions.to_dict("records"))

        final = OutcomeModel.train(recipe, slices, names)
        final.save(folder / MODEL_FILE)
        if tested:
            others = Slices.of(both[held], names[1])
            metrics |= score_table(
                page,
                "Scores: independent test table",
                "holdout",
                classes,
                others,
                final.predictor.logits(others, np.arange(held.sum())),
                draws,
            )
        metrics |= Validation(recipe, classes, slices, plan.repeats, schemes).report(page)
        choice = dict(final.predictor.choice)
        chosen = {"head": recipe.head, "features": len(final.predictor.columns), **choice.pop("head"), **choice}
        page.add_table("Final head", [chosen], "Tuned and fitted on every patient.")
        draw_cases(
            page,
            {
                label: next(slices_of(next(entry for entry in entries if entry.label == label), settings, device))[1]
                for label in names
            },
        )
        return metrics, page

    return work
