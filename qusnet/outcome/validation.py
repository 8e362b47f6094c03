"""Fitting and cross-validating outcome predictors. Whatever is tuned, is so within the training patients alone."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from tqdm import tqdm

from qusnet.errors import InputError, unknown
from qusnet.nets.heads import HEADS, Head
from qusnet.outcome.features import IDENTITY, IMAGES, LEVELS, FeatureSettings, chw_column, fra_column
from qusnet.scan.names import label_key
from qusnet.texture.packets import fractal_path

FAMILIES = ("fractal", "chw", "plain")
LEFT_OUT = "leave one patient out"
_MEASURES = ("fd", "lacunarity")
_INNER_FOLDS = 3


@dataclass(frozen=True)
class Slices:
    """A feature table as arrays: (slices, features) `values`, and each slice's 0/1 label, patient and tumour."""

    values: NDArray
    column: dict[str, int]
    labels: NDArray
    patients: NDArray
    tumours: NDArray

    @classmethod
    def of(cls, table: pd.DataFrame, positive: str) -> "Slices":
        features = table.drop(columns=list(IDENTITY))
        groups = (table.groupby(keys, sort=False).ngroup().to_numpy() for keys in ("patient", ["patient", "lesion"]))
        labels = (table.label.map(label_key) == label_key(positive)).to_numpy(int)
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
        """Each slice's logit from a predictor that never saw its patient. Without `folds`, each patient is a fold."""
        logits = np.empty(len(slices.labels))
        random = np.random.default_rng(self.seed + repeat)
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


def cross_validate(
    main: Recipe, slices: Slices, folds: Sequence[int], repeats: int, compare: bool
) -> dict[tuple[str, str], dict[str, NDArray]]:
    """(repeats, slices) out-of-fold logits by (family, law) and by scheme: `LEFT_OUT`, then k-fold for each of `folds`.

    `compare` adds the texture and the plain summaries of the other laws, as rivals to the `main` recipe.
    """
    laws = [law for law in main.settings.laws if compare and (main.family != "chw" or law == main.law)]
    rivals = [(family, law) for law in laws for family in ("fractal", "plain")]
    logits = {}
    for family, law in tqdm(dict.fromkeys([(main.family, main.law), *rivals]), "validating", disable=None, leave=False):
        recipe = replace(main, family=family, law=law)
        schemes = logits[family, law] = {LEFT_OUT: recipe.out_of_fold(slices)[None]}
        for count in folds if repeats else ():
            schemes[f"{count}-fold"] = np.stack([recipe.out_of_fold(slices, count, seed) for seed in range(repeats)])
    return logits


def _separation(labels: NDArray, logits: NDArray) -> float:
    """The AUC, as the share of correctly ordered pairs."""
    return float(np.sign(logits[labels == 1][:, None] - logits[labels == 0]).mean() + 1) / 2
