"""The outcome experiment: features of a cohort, cross-validation, and a final head for new patients."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

from qusnet.nets.store import MODEL_FILE
from qusnet.outcome.comparison import AgainstPlain, accuracy_by_window, against_plain
from qusnet.outcome.examples import Examples, examples_of
from qusnet.outcome.feature_table import cohort_features
from qusnet.outcome.labels import Classes, Scale, check_one_label_each, check_test_cohort
from qusnet.outcome.matrix import FeatureMatrix, Scored
from qusnet.outcome.model import OutcomeModel, prediction_tables
from qusnet.outcome.permutation import permutation_p
from qusnet.outcome.recipe import FeatureSet, Recipe
from qusnet.outcome.scoring import Scorecard, scorecard
from qusnet.outcome.validation import TUMOUR_AUC, Validation, ValidationPlan, cross_validate, out_of_fold
from qusnet.scan.entry import Entry
from qusnet.scan.leaks import check_no_shared_frames, check_spellings
from qusnet.tables import write_csv


@dataclass(frozen=True)
class Comparisons:
    """What is only found for two classes. `validations` are of the recipe's features, and then of their rivals."""

    validations: dict[FeatureSet, Validation]
    against_plain: list[AgainstPlain]
    accuracy_by_window: dict[int, float]
    examples: Examples


@dataclass(frozen=True)
class Findings:
    """All that an experiment found.

    Attributes:
        tumours: Each one's prediction, leaving its patient out.
        scores: Of those predictions.
        p: Of the permutation test, if the plan has one.
        holdout: Of the final `model` on the independent test table, if there is one.
        model: Tuned and fitted on every patient outside the test table.
    """

    recipe: Recipe
    plan: ValidationPlan
    outcome: Classes | Scale
    tumours: Scored
    scores: Scorecard
    p: float | None
    holdout: Scorecard | None
    model: OutcomeModel
    comparisons: Comparisons | None

    @property
    def metrics(self) -> dict[str, float]:
        """As metrics.json holds them. Every score without ``slice`` in its name is per tumour."""
        metrics = self.scores.metrics("test")
        if self.p is not None:
            metrics["test/permutation_p"] = self.p
        if self.holdout is not None:
            metrics |= self.holdout.metrics("holdout")
        if self.comparisons is None:
            return metrics
        validations = self.comparisons.validations
        for name, scheme in validations[self.recipe.features].k_fold.items():
            metrics[f"{name}/auc"] = scheme.mean(TUMOUR_AUC)
        for features, validation in validations.items():
            metrics[f"test/{'_'.join(features.words)}/auc"] = validation.left_out.curve.auc
        return metrics


@dataclass(frozen=True)
class Experiment:
    """A recipe on a cohort's `entries`, and on the rows of an independent test table, `tested`, which may be none.

    Making one refuses cohorts that would leak or mislead, before any long work.
    """

    recipe: Recipe
    plan: ValidationPlan
    outcome: Classes | Scale
    entries: Sequence[Entry]
    tested: Sequence[Entry] = ()

    def __post_init__(self) -> None:
        check_test_cohort(self.tested, self.entries, self.outcome)
        everyone = [*self.entries, *self.tested]
        check_spellings(everyone)
        check_one_label_each(everyone)
        check_no_shared_frames(everyone)

    def _comparisons(self, matrix: FeatureMatrix, classes: Classes, device: torch.device) -> Comparisons:
        validations = cross_validate(self.recipe, matrix, classes, self.plan)
        return Comparisons(
            validations=validations,
            against_plain=against_plain(validations, matrix, classes),
            accuracy_by_window=accuracy_by_window(self.recipe, matrix),
            examples=examples_of(self.entries, classes, self.recipe.settings, device),
        )

    def run(self, folder: Path, device: torch.device, cache: Path | None = None) -> Findings:
        """Also writes the out-of-fold predictions and the final model into `folder`."""
        recipe, outcome, plan = self.recipe, self.outcome, self.plan
        features = cohort_features([*self.entries, *self.tested], recipe.settings, device, cache)
        is_tested = features.patient.isin({entry.patient for entry in self.tested})
        table = features[~is_tested]
        matrix = FeatureMatrix.of(table, outcome)

        comparisons = self._comparisons(matrix, outcome, device) if isinstance(outcome, Classes) else None
        logits = (
            comparisons.validations[recipe.features].left_out.logits if comparisons else out_of_fold(recipe, matrix)
        )
        predictions = prediction_tables(table, matrix, logits, outcome)
        write_csv(folder / "out_of_fold_slices.csv", predictions.slices.to_dict("records"))
        write_csv(folder / "out_of_fold_tumours.csv", predictions.tumours.to_dict("records"))

        model = OutcomeModel.train(recipe, matrix, outcome)
        model.save(folder / MODEL_FILE)
        holdout = None
        if self.tested:
            unseen = FeatureMatrix.of(features[is_tested], outcome)
            unseen_logits = model.predictor.logits(unseen, unseen.all_rows)
            holdout = scorecard(outcome, unseen, unseen_logits, plan.bootstrap, out_of_fold=False)

        return Findings(
            recipe=recipe,
            plan=plan,
            outcome=outcome,
            tumours=matrix.by_tumour(logits),
            scores=scorecard(outcome, matrix, logits, plan.bootstrap),
            p=permutation_p(recipe, matrix, plan.permutations) if plan.permutations else None,
            holdout=holdout,
            model=model,
            comparisons=comparisons,
        )
