"""The outcome experiment: features of a cohort, cross-validation, and a final head for new patients."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

from qusnet.nets.store import MODEL_FILE
from qusnet.outcome.comparison import AgainstPlain, accuracy_by_window, against_plain
from qusnet.outcome.examples import Examples, examples_of
from qusnet.outcome.feature_table import cohort_features
from qusnet.outcome.labels import Classes, check_one_label_each, check_test_cohort
from qusnet.outcome.matrix import FeatureMatrix
from qusnet.outcome.model import OutcomeModel, prediction_tables
from qusnet.outcome.recipe import FeatureSet, Recipe
from qusnet.outcome.scoring import Scorecard, scorecard
from qusnet.outcome.validation import TUMOUR_AUC, Validation, ValidationPlan, cross_validate
from qusnet.scan.entry import Entry
from qusnet.scan.leaks import check_no_shared_frames, check_spellings
from qusnet.tables import write_csv


@dataclass(frozen=True)
class Findings:
    """All that an experiment found.

    Attributes:
        scores: Of the recipe, leaving one patient out.
        holdout: Of the final `model` on the independent test table, if there is one.
        validations: Of the recipe's features, and then of their rivals.
        model: Tuned and fitted on every patient outside the test table.
    """

    recipe: Recipe
    plan: ValidationPlan
    classes: Classes
    scores: Scorecard
    holdout: Scorecard | None
    validations: dict[FeatureSet, Validation]
    against_plain: list[AgainstPlain]
    accuracy_by_window: dict[int, float]
    model: OutcomeModel
    examples: Examples

    @property
    def metrics(self) -> dict[str, float]:
        """As metrics.json holds them. Every ``auc`` without ``slice`` in its name is per tumour."""
        metrics = self.scores.metrics("test")
        if self.holdout is not None:
            metrics |= self.holdout.metrics("holdout")
        for name, scheme in self.validations[self.recipe.features].k_fold.items():
            metrics[f"{name}/auc"] = scheme.mean(TUMOUR_AUC)
        for features, validation in self.validations.items():
            metrics[f"test/{features.family}_{features.law}/auc"] = validation.left_out.curve.auc
        return metrics


@dataclass(frozen=True)
class Experiment:
    """A recipe on a cohort's `entries`, and on the rows of an independent test table, `tested`, which may be none.

    Making one refuses cohorts that would leak or mislead, before any long work.
    """

    recipe: Recipe
    plan: ValidationPlan
    classes: Classes
    entries: Sequence[Entry]
    tested: Sequence[Entry] = ()

    def __post_init__(self) -> None:
        check_test_cohort(self.tested, self.entries, self.classes)
        everyone = [*self.entries, *self.tested]
        check_spellings(everyone)
        check_one_label_each(everyone)
        check_no_shared_frames(everyone)

    def run(self, folder: Path, device: torch.device, cache: Path | None = None) -> Findings:
        """Also writes the out-of-fold predictions and the final model into `folder`."""
        recipe, classes = self.recipe, self.classes
        _, positive = classes.names
        features = cohort_features([*self.entries, *self.tested], recipe.settings, device, cache)
        is_tested = features.patient.isin({entry.patient for entry in self.tested})
        table = features[~is_tested]
        matrix = FeatureMatrix.of(table, positive)

        validations = cross_validate(recipe, matrix, classes, self.plan)
        logits = validations[recipe.features].left_out.logits
        predictions = prediction_tables(table, matrix, logits, classes.names)
        write_csv(folder / "out_of_fold_slices.csv", predictions.slices.to_dict("records"))
        write_csv(folder / "out_of_fold_tumours.csv", predictions.tumours.to_dict("records"))

        model = OutcomeModel.train(recipe, matrix, classes.names)
        model.save(folder / MODEL_FILE)
        holdout = None
        if self.tested:
            unseen = FeatureMatrix.of(features[is_tested], positive)
            unseen_logits = model.predictor.logits(unseen, unseen.all_rows)
            holdout = scorecard(classes, unseen, unseen_logits, self.plan.bootstrap)

        return Findings(
            recipe=recipe,
            plan=self.plan,
            classes=classes,
            scores=scorecard(classes, matrix, logits, self.plan.bootstrap),
            holdout=holdout,
            validations=validations,
            against_plain=against_plain(validations, matrix, classes),
            accuracy_by_window=accuracy_by_window(recipe, matrix),
            model=model,
            examples=examples_of(self.entries, classes, recipe.settings, device),
        )
