"""A trained outcome predictor: saving it, and applying it to new patients."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qusnet import formats
from qusnet.errors import InputError
from qusnet.nets.heads import HEADS
from qusnet.nets.store import read_tensors, write_tensors
from qusnet.outcome.feature_table import IDENTITY
from qusnet.outcome.features import FeatureSettings
from qusnet.outcome.matrix import FeatureMatrix
from qusnet.outcome.recipe import Choice, Predictor, Recipe

_LONGEST_REASON = 200  # characters of an error that a message quotes; torch's list every tensor


class Predictions(NamedTuple):
    """Tables with a `score`, the class that a score above 0 speaks for (`score_for`), and the `prediction`."""

    slices: pd.DataFrame
    tumours: pd.DataFrame


@dataclass(frozen=True)
class OutcomeModel:
    """A predictor with all that applying it to new patients needs.

    Attributes:
        head: The name of the predictor's kind of head.
        settings: For no more features than the predictor may read.
        classes: A score above 0 speaks for the second.
    """

    predictor: Predictor
    head: str
    settings: FeatureSettings
    classes: tuple[str, str]

    @classmethod
    def train(cls, recipe: Recipe, matrix: FeatureMatrix, classes: tuple[str, str]) -> "OutcomeModel":
        predictor = recipe.fit(matrix, matrix.all_rows)
        window = predictor.choice.window or recipe.settings.fractal_windows[0]
        needed = replace(recipe.settings, fractal_windows=[window], models=[])
        if recipe.family == "chw":
            return cls(predictor, recipe.head, replace(needed, laws=[]), classes)
        return cls(predictor, recipe.head, replace(needed, laws=[recipe.law], scales=0), classes)

    def save(self, path: Path) -> None:
        choice = self.predictor.choice
        record = {
            "head": self.head,
            "columns": self.predictor.columns,
            "choice": {**choice.of_features, "head": choice.head},
            "classes": self.classes,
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
            head = HEADS[record["head"]]()
            formats.FEATURES.check(record["features"], source)
            head.load_state_dict(tensors)
            return cls(
                predictor=Predictor(head, record["columns"], Choice(**record["choice"])),
                head=record["head"],
                settings=FeatureSettings(**record["settings"]),
                classes=tuple(record["classes"]),
            )
        except (KeyError, TypeError, RuntimeError) as error:
            reason = " ".join(str(error).split())
            raise InputError(f"{source} is damaged ({reason[:_LONGEST_REASON]})") from error

    def predict(self, table: pd.DataFrame) -> Predictions:
        """From a table of `cohort_features`."""
        matrix = FeatureMatrix.of(table, positive=self.classes[1])
        logits = self.predictor.logits(matrix, matrix.all_rows)
        return prediction_tables(table, matrix, logits, self.classes)


def prediction_tables(
    table: pd.DataFrame, matrix: FeatureMatrix, logits: NDArray, classes: tuple[str, str]
) -> Predictions:
    """From a table of `cohort_features`, its matrix, and a logit for each of its rows."""
    negative, positive = classes

    def with_scores(rows: pd.DataFrame, scores: NDArray) -> pd.DataFrame:
        return rows.assign(score=scores, score_for=positive, prediction=np.where(scores > 0, positive, negative))

    tumours = table.drop_duplicates(["patient", "lesion"])[["patient", "lesion", "label"]]
    return Predictions(
        slices=with_scores(table[list(IDENTITY)], logits),
        tumours=with_scores(tumours, matrix.by_tumour(logits).logits),
    )
