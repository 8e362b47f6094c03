"""Predicting an outcome from texture features.

Whatever is chosen or tuned, is so within the training patients alone.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from qusnet.analysis import features as texture
from qusnet.analysis.features import IDENTITY, IMAGES, LEVELS, FeatureSettings, chw_column, fra_column
from qusnet.errors import InputError, unknown
from qusnet.nets.heads import HEADS, Head
from qusnet.nets.store import read_tensors, write_tensors
from qusnet.scan.cohort import Entry
from qusnet.texture.packets import fractal_path

FAMILIES = ("fractal", "chw", "plain")
MIN_PATIENTS = 3
_MEASURES = ("fd", "lacunarity")
_INNER_FOLDS = 3
_USUALLY_POSITIVE = re.compile(r"1|\+|yes|y|true|pos.*|malig.*|cancer.*|no[nt]?[ _-]?resp.*|progress.*", re.IGNORECASE)


def classes_of(entries: Sequence[Entry], positive: str | None = None) -> tuple[str, str]:
    """The (negative, positive) labels. Unless it is named, the positive one is the yes, or else the worse outcome."""
    labels = sorted({entry.label for entry in entries})
    if len(labels) != 2:
        raise InputError(f"an outcome has two labels, but the cohort has {len(labels)}: {', '.join(labels[:8])}")
    if positive is None:
        labels.sort(key=lambda label: bool(_USUALLY_POSITIVE.fullmatch(label)))
    elif str(positive).casefold() in map(str.casefold, labels):
        labels.sort(key=lambda label: label.casefold() == str(positive).casefold())
    else:
        raise unknown("positive label", positive, labels)
    for label in labels:
        if (count := len({entry.patient for entry in entries if entry.label == label})) < MIN_PATIENTS:
            raise InputError(
                f"only {count} patients are {label!r}; cross-validation needs at least {MIN_PATIENTS} of each label"
            )
    return labels[0], labels[1]


def check_identities(entries: Sequence[Entry]) -> None:
    """Refuse a tumour with two labels, and a slice that two patients share."""
    labels: dict[tuple[str, str], str] = {}
    owners: dict[tuple[Any, ...], str] = {}
    for entry in entries:
        if labels.setdefault((entry.patient, entry.lesion), entry.label) != entry.label:
            raise InputError(
                f"{entry.where}: patient {entry.patient} has two labels; tell the tumours apart in a lesion column"
            )
        if (
            owners.setdefault((entry.scan.resolve(), entry.facts.get("variable"), entry.frame), entry.patient)
            != entry.patient
        ):
            raise InputError(
                f"{entry.where}: this scan is also listed under another patient, so it would be in two folds"
            )


@dataclass(frozen=True)
class Slices:
    """A feature table as arrays: (slices, features) `values`, and per slice its 0/1 label and patient and tumour
    numbers.
    """

    values: NDArray
    column: dict[str, int]
    labels: NDArray
    patients: NDArray
    tumours: NDArray

    @classmethod
    def of(cls, table: pd.DataFrame, positive: str) -> "Slices":
        features = table.drop(columns=list(IDENTITY))
        groups = (table.groupby(keys, sort=False).ngroup().to_numpy() for keys in ("patient", ["patient", "lesion"]))
        labels = (table.label.str.casefold() == positive.casefold()).to_numpy(int)
        return cls(features.to_numpy(float), {name: index for index, name in enumerate(features)}, labels, *groups)

    def pick(self, rows: NDArray, columns: Sequence[str]) -> NDArray:
        return self.values[np.ix_(rows, np.array([self.column[name] for name in columns]))]

    def by_tumour(self, logits: NDArray, rows: NDArray | slice = slice(None)) -> tuple[NDArray, NDArray, NDArray]:
        """Labels, logits and patients of the tumours.

        Large logits are compressed so that no one slice decides, then averaged.
        """
        _, first, tumour = np.unique(self.tumours[rows], return_index=True, return_inverse=True)
        scores = np.bincount(tumour, 10 * np.arcsinh(logits / 10)) / np.bincount(tumour)
        return self.labels[rows][first], scores, self.patients[rows][first]

    def folds(self, rows: NDArray, count: int, seed: int) -> Iterator[tuple[NDArray, NDArray]]:
        """Training and held-out rows.

        A patient's slices stay together, and each class's patients are dealt out evenly.
        """
        patients, first = np.unique(self.patients[rows], return_index=True)
        order = np.random.default_rng(seed).permutation(len(patients))
        dealt = patients[order[np.argsort(self.labels[rows][first][order], kind="stable")]]
        for fold in range(min(count, len(patients))):
            held = np.isin(self.patients[rows], dealt[fold::count])
            yield rows[~held], rows[held]


@dataclass(frozen=True)
class Predictor:
    """A fitted head, the feature columns that it reads, and what tuning chose."""

    head: Head
    columns: list[str]
    choice: dict[str, Any]

    def logits(self, slices: Slices, rows: NDArray) -> NDArray:
        return self.head(torch.from_numpy(slices.pick(rows, self.columns))).numpy()


@dataclass(frozen=True)
class Recipe:
    """One of `FAMILIES` of features, of one law, into one of `HEADS`."""

    family: str
    law: str
    head: str
    settings: FeatureSettings
    seed: int = 0

    def __post_init__(self) -> None:
        for kind, name, known in (
            ("feature family", self.family, FAMILIES),
            ("law", self.law, IMAGES),
            ("head", self.head, HEADS),
        ):
            if name not in known:
                raise unknown(kind, name, known)
        if (self.law not in self.settings.laws) if self.family != "chw" else not self.settings.scales:
            raise InputError("model.features.laws must include model.law, and chw needs model.features.scales above 0")

    def _searches(self) -> list[list[dict[str, Any]]]:
        """Settings to try, one kind after another; the first of each kind holds until its turn."""
        windows = [{"window": window} for window in self.settings.fractal_windows]
        order, scales = self.settings.order, self.settings.scales
        bands = [{"order": n, "scales": j} for n in range(order, -1, -1) for j in range(scales, 0, -2)]
        heads = [{"head": {}}, *({"head": settings} for settings in HEADS[self.head].candidates() if settings)]
        searches: dict[str, list[Any]] = {"fractal": [windows, heads], "chw": [windows, bands, heads], "plain": [heads]}
        return searches[self.family]

    def columns(self, slices: Slices, rows: NDArray, choice: dict[str, Any]) -> list[str]:
        if self.family == "plain":
            return [f"plain_{image}_{measure}" for image in IMAGES[self.law] for measure in ("mean", "deviation")]
        window = choice["window"]
        if self.family == "chw":
            return [
                chw_column(window, n, j, measure)
                for n in range(choice["order"] + 1)
                for j in range(choice["scales"])
                for measure in _MEASURES
            ]

        def path(image: str) -> list[str]:
            return fractal_path(
                lambda subband: slices.values[rows, slices.column[fra_column(image, window, subband, "fd")]].mean(),
                LEVELS,
            )

        return [
            fra_column(image, window, subband, measure)
            for image in IMAGES[self.law]
            for subband in path(image)
            for measure in _MEASURES
        ]

    def _fit(self, slices: Slices, rows: NDArray, choice: dict[str, Any]) -> Predictor:
        columns = self.columns(slices, rows, choice)
        return Predictor(
            HEADS[self.head]().fit(slices.pick(rows, columns), slices.labels[rows], self.seed, **choice["head"]),
            columns,
            choice,
        )

    def fit(self, slices: Slices, rows: NDArray) -> Predictor:
        """Tune in inner folds of `rows`, then fit on them all."""
        if np.ptp(slices.labels[rows]) == 0:
            raise InputError("a training fold holds only one label; use more folds or more patients")
        folds = [
            fold
            for fold in slices.folds(rows, _INNER_FOLDS, self.seed)
            if all(np.ptp(slices.labels[part]) for part in fold)
        ]
        scores: dict[str, float] = {}

        def score(choice: dict[str, Any]) -> float:
            if repr(choice) not in scores:
                scores[repr(choice)] = sum(
                    _separation(slices.labels[held], self._fit(slices, train, choice).logits(slices, held))
                    for train, held in folds
                )
            return scores[repr(choice)]

        searches = self._searches()
        choice = {key: value for search in searches for key, value in search[0].items()}
        for search in searches:
            if len(search) > 1:
                choice = max((choice | trial for trial in search), key=score)
        return self._fit(slices, rows, choice)

    def out_of_fold(self, slices: Slices, folds: int | None = None, repeat: int = 0) -> NDArray:
        """Each slice's logit from a predictor that never saw its patient; without `folds`, one patient is left out at a
        time.
        """
        logits, random = np.empty(len(slices.labels)), np.random.default_rng(self.seed + repeat)
        for train, held in slices.folds(np.arange(len(logits)), folds or len(logits), self.seed + repeat):
            if len(np.unique(slices.patients[held])) == 1:
                # The held-out patient's class would be one short in training, and a head's bias would give that away.
                rivals = np.unique(slices.patients[train][slices.labels[train] != slices.labels[held[0]]])
                if len(rivals) > 1:
                    train = train[slices.patients[train] != random.choice(rivals)]
            logits[held] = self.fit(slices, train).logits(slices, held)
        return logits

    def with_window(self, window: int) -> "Recipe":
        return replace(self, settings=replace(self.settings, fractal_windows=[window]))


def _separation(labels: NDArray, logits: NDArray) -> float:
    """The AUC, as the share of correctly ordered pairs."""
    return float(np.sign(logits[labels == 1][:, None] - logits[labels == 0]).mean() + 1) / 2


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
        chw, windows = recipe.family == "chw", [predictor.choice.get("window", recipe.settings.fractal_windows[0])]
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
            {"outcome": record | {"settings": asdict(self.settings), "features": texture.FORMAT}},
        )

    @classmethod
    def load(cls, source: str | Path) -> "OutcomeModel":
        tensors, record = read_tensors(source)
        if "outcome" not in record:
            raise InputError(f"{source} makes maps and predicts no outcome; use it with `qusnet map --model`")
        try:
            record, head = record["outcome"], HEADS[record["outcome"]["head"]]()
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
    """Per slice and per tumour: `score`, which is positive for the positive class, and `prediction`."""
    tumours = table.drop_duplicates(["patient", "lesion"])[["patient", "lesion", "label"]]
    per_slice, per_tumour = (
        rows.assign(score=scores, prediction=np.where(scores > 0, classes[1], classes[0]))
        for rows, scores in ((table[list(IDENTITY)], logits), (tumours, slices.by_tumour(logits)[1]))
    )
    return per_slice, per_tumour
