"""A trained outcome predictor: saving it, and applying it to new patients."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qusnet import formats
from qusnet.errors import InputError
from qusnet.nets.heads import HEADS
from qusnet.nets.regressors import REGRESSORS
from qusnet.nets.store import read_tensors, write_tensors
from qusnet.outcome.feature_table import IDENTITY
from qusnet.outcome.features import FeatureSettings
from qusnet.outcome.labels import Classes, Scale
from qusnet.outcome.matrix import FeatureMatrix
from qusnet.outcome.recipe import Choice, Predictor, Recipe

_LONGEST_REASON = 200  # characters of an error that a message quotes; torch's list every tensor


class Predictions(NamedTuple):
    """Tables with a `score`, the class that a score above 0 speaks for (`score_for`), and the `prediction`.

    For a grade, the score is its index with a fraction. For a number, there is only the prediction.
    """

    slices: pd.DataFrame
    tumours: pd.DataFrame


@dataclass(frozen=True)
class OutcomeModel:
    """A predictor with all that applying it to new patients needs.

    Attributes:
        head: The name of the predictor's kind of head.
        settings: For no more features than the predictor may read.
        outcome: Of two classes, a score above 0 speaks for the second.
    """

    predictor: Predictor
    head: str
    settings: FeatureSettings
    outcome: Classes | Scale

    @classmethod
    def train(cls, recipe: Recipe, matrix: FeatureMatrix, outcome: Classes | Scale) -> "OutcomeModel":
        predictor = recipe.fit(matrix, matrix.all_rows)
        window = predictor.choice.window or recipe.settings.fractal_windows[0]
        needed = replace(recipe.settings, fractal_windows=[window], models=[])
        laws = [recipe.law] if recipe.family in ("fractal", "plain") else []
        scales = needed.scales if recipe.family == "chw" else 0
        return cls(predictor, recipe.head, replace(needed, laws=laws, scales=scales), outcome)

    def save(self, path: Path) -> None:
        choice = self.predictor.choice
        record = {
            "head": self.head,
            "columns": self.predictor.columns,
            "choice": {**choice.of_features, "head": choice.head},
            **({"scale": asdict(self.outcome)} if isinstance(self.outcome, Scale) else {"classes": self.outcome.names}),
            "settings": asdict(self.settings),
            "features": formats.FEATURES.version,
        }
        write_tensors(path, self.predictor.head.state_dict(), {"outcome": record})

    @classmethod
    def load(cls, source: str | Path) -> "OutcomeModel":
        tensors, records = read_tensors(source)
        if "outcome" not in records:
            raise InputError(f"{source} makes maps and predicts no outcome; use it with `qusnet map --model`")
        record = records["outcome"]
        try:
            outcome = _outcome_in(record)
            head = (REGRESSORS if isinstance(outcome, Scale) else HEADS)[record["head"]]()
            formats.FEATURES.check(record["features"], source)
            head.load_state_dict(tensors)
            return cls(
                predictor=Predictor(head, record["columns"], Choice(**record["choice"])),
                head=record["head"],
                settings=FeatureSettings(**record["settings"]),
                outcome=outcome,
            )
        except (KeyError, TypeError, RuntimeError) as error:
            reason = " ".join(str(error).split())
            raise InputError(f"{source} is damaged ({reason[:_LONGEST_REASON]})") from error

    def predict(self, table: pd.DataFrame) -> Predictions:
        """From a table of `cohort_features`."""
        matrix = FeatureMatrix.of(table, self.outcome)
        logits = self.predictor.logits(matrix, matrix.all_rows)
        return prediction_tables(table, matrix, logits, self.outcome)


def _outcome_in(record: dict[str, Any]) -> Classes | Scale:
    if "scale" in record:
        return Scale(record["scale"]["column"], tuple(record["scale"]["levels"]))
    return Classes(tuple(record["classes"]), has_positive=True)


def prediction_tables(
    table: pd.DataFrame, matrix: FeatureMatrix, logits: NDArray, outcome: Classes | Scale
) -> Predictions:
    """From a table of `cohort_features`, its matrix, and a logit for each of its rows."""

    def with_scores(rows: pd.DataFrame, scores: NDArray) -> pd.DataFrame:
        if isinstance(outcome, Scale) and outcome.levels:
            return rows.assign(score=scores, prediction=np.array(outcome.levels)[outcome.nearest(scores)])
        if isinstance(outcome, Scale):
            return rows.assign(prediction=scores)
        negative, positive = outcome.names
        return rows.assign(score=scores, score_for=positive, prediction=np.where(scores > 0, positive, negative))

    tumours = table.drop_duplicates(["patient", "lesion"])[["patient", "lesion", "label"]]
    return Predictions(
        slices=with_scores(table[list(IDENTITY)], logits),
        tumours=with_scores(tumours, matrix.by_tumour(logits).logits),
    )
