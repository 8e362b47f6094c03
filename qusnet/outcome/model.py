"""A trained outcome predictor: saving it, and applying it to new patients."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from qusnet import formats
from qusnet.errors import InputError
from qusnet.nets.heads import HEADS
from qusnet.nets.store import read_tensors, write_tensors
from qusnet.outcome.features import IDENTITY, FeatureSettings
from qusnet.outcome.validation import Predictor, Recipe, Slices


@dataclass(frozen=True)
class OutcomeModel:
    """A predictor with all that applying it to new patients needs."""

    predictor: Predictor
    head: str
    settings: FeatureSettings
    classes: tuple[str, str]

    @classmethod
    def train(cls, recipe: Recipe, slices: Slices, classes: tuple[str, str]) -> "OutcomeModel":
        predictor = recipe.fit(slices, np.arange(len(slices.labels)))
        chw = recipe.family == "chw"
        windows = [predictor.choice.get("window", recipe.settings.fractal_windows[0])]
        needed = replace(
            recipe.settings,
            laws=[] if chw else [recipe.law],
            scales=recipe.settings.scales * chw,
            fractal_windows=windows,
            models=[],
        )
        return cls(predictor, recipe.head, needed, classes)

    def save(self, path: Path) -> None:
        record = {
            "head": self.head,
            "columns": self.predictor.columns,
            "choice": self.predictor.choice,
            "classes": self.classes,
        }
        write_tensors(
            path,
            self.predictor.head.state_dict(),
            {"outcome": record | {"settings": asdict(self.settings), "features": formats.FEATURES.version}},
        )

    @classmethod
    def load(cls, source: str | Path) -> "OutcomeModel":
        tensors, record = read_tensors(source)
        if "outcome" not in record:
            raise InputError(f"{source} makes maps and predicts no outcome; use it with `qusnet map --model`")
        try:
            record, head = record["outcome"], HEADS[record["outcome"]["head"]]()
            formats.FEATURES.check(record["features"], source)
            head.load_state_dict(tensors)
            return cls(
                Predictor(head, record["columns"], record["choice"]),
                record["head"],
                FeatureSettings(**record["settings"]),
                tuple(record["classes"]),
            )
        except (KeyError, TypeError, RuntimeError) as error:
            raise InputError(f"{source} is damaged ({' '.join(str(error).split())[:200]})") from error

    def predict(self, table: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Predictions per slice and per tumour, from a table of `cohort_features`."""
        slices = Slices.of(table, self.classes[1])
        return prediction_tables(table, slices, self.predictor.logits(slices, np.arange(len(table))), self.classes)


def prediction_tables(
    table: pd.DataFrame, slices: Slices, logits: NDArray, classes: tuple[str, str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Per slice and per tumour: `score`, the class that a score above 0 speaks for, and the `prediction`."""
    tumours = table.drop_duplicates(["patient", "lesion"])[["patient", "lesion", "label"]]
    per_slice, per_tumour = (
        rows.assign(score=scores, score_for=classes[1], prediction=np.where(scores > 0, classes[1], classes[0]))
        for rows, scores in ((table[list(IDENTITY)], logits), (tumours, slices.by_tumour(logits)[1]))
    )
    return per_slice, per_tumour
