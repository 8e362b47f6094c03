"""Fitting an outcome predictor. Whatever is tuned, is so within the training patients alone."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import torch
from numpy.typing import NDArray

from qusnet.errors import InputError, unknown
from qusnet.nets.heads import HEADS, Head
from qusnet.nets.regressors import REGRESSORS
from qusnet.outcome.features import (
    IMAGES,
    LEVELS,
    FeatureSettings,
    Signature,
    chw_column,
    fra_column,
    measured_column,
    plain_column,
)
from qusnet.outcome.matrix import FeatureMatrix
from qusnet.stats.folds import Fold, patient_folds
from qusnet.stats.scores import auc
from qusnet.texture.packets import fractal_path

FAMILIES = ("fractal", "chw", "plain", "measured")
_INNER_FOLDS = 3
_SCALES_STEP = 2  # tuning tries every other number of scales
_AUC_DECIMALS = 10  # equal AUCs must tie despite rounding errors, so that the earlier setting stays

_Search = list[dict[str, Any]]
"""Alternative values for some fields of a `Choice`."""


class FeatureSet(NamedTuple):
    """One of `FAMILIES` of features, of one law's images."""

    family: str
    law: str

    @property
    def words(self) -> list[str]:
        """Measured quantities have no law."""
        return [self.family] if self.family == "measured" else [self.family, self.law]


@dataclass(frozen=True)
class Choice:
    """What tuning chooses. None is a setting that the family of features does not have.

    Attributes:
        window: Of the fractal dimension.
        order: The highest order of the circular harmonics that is used, and `scales` how many of their scales.
        head: The head's own settings; empty for its defaults.
    """

    window: int | None = None
    order: int | None = None
    scales: int | None = None
    head: dict[str, Any] = field(default_factory=dict)

    @property
    def of_features(self) -> dict[str, int]:
        settings = {"window": self.window, "order": self.order, "scales": self.scales}
        return {name: value for name, value in settings.items() if value is not None}


@dataclass(frozen=True)
class Predictor:
    """A fitted head, the feature columns that it reads, and what tuning chose."""

    head: Head
    columns: list[str]
    choice: Choice

    def logits(self, matrix: FeatureMatrix, rows: NDArray) -> NDArray:
        return self.head(torch.from_numpy(matrix.pick(rows, self.columns))).numpy()


@dataclass(frozen=True)
class Recipe:
    """One of `FAMILIES` of features, of one law, into one of `HEADS`. Any measured quantities join them.

    Attributes:
        tunes: If not, each setting keeps its first value.
    """

    family: str
    law: str
    head: str
    settings: FeatureSettings
    seed: int = 0
    tunes: bool = True

    def __post_init__(self) -> None:
        if self.family not in FAMILIES:
            raise unknown("feature family", self.family, FAMILIES)
        if self.law not in IMAGES:
            raise unknown("law", self.law, IMAGES)
        if self.head not in HEADS:
            raise unknown("head", self.head, HEADS)
        has_features = self.settings.scales > 0 if self.family == "chw" else self.law in self.settings.laws
        if self.family == "measured" and not self.settings.measured:
            raise InputError("model.family=measured needs some quantities in model.features.measured")
        if self.family != "measured" and not has_features:
            raise InputError("model.features.laws must include model.law, and chw needs model.features.scales above 0")

    @property
    def features(self) -> FeatureSet:
        return FeatureSet(self.family, self.law)

    def with_window(self, window: int) -> "Recipe":
        return replace(self, settings=replace(self.settings, fractal_windows=[window]))

    def fit(self, matrix: FeatureMatrix, rows: NDArray) -> Predictor:
        """Tune in inner folds of `rows`, then fit on them all."""
        if not matrix.has_several_labels(rows):
            raise InputError("a training fold holds only one label; use more folds or more patients")
        return self._fit(matrix, rows, self._tuned(matrix, rows))

    def _fit(self, matrix: FeatureMatrix, rows: NDArray, choice: Choice) -> Predictor:
        columns = [*self._columns(matrix, rows, choice), *map(measured_column, self.settings.measured)]
        kind = (REGRESSORS if matrix.is_numeric else HEADS)[self.head]
        head = kind().fit(matrix.pick(rows, columns), matrix.labels[rows], self.seed, **choice.head)
        return Predictor(head, columns, choice)

    def _tuned(self, matrix: FeatureMatrix, rows: NDArray) -> Choice:
        """Search one kind of setting after another. The first value of each kind holds until its turn."""
        searches = self._searches()
        choice = Choice()
        for search in searches:
            choice = replace(choice, **search[0])
        searches = [search for search in searches if len(search) > 1]
        if not searches or not self.tunes:
            return choice

        folds = self._inner_folds(matrix, rows)
        known: dict[str, float] = {}

        def score(trial: Choice) -> float:
            if repr(trial) not in known:
                known[repr(trial)] = self._summed_score(matrix, folds, trial)
            return known[repr(trial)]

        for search in searches:
            trials = [replace(choice, **values) for values in search]
            choice = max(trials, key=score)
        return choice

    def _searches(self) -> list[_Search]:
        candidates = [settings for settings in HEADS[self.head].candidates() if settings]
        heads: _Search = [{"head": settings} for settings in [{}, *candidates]]
        if self.family in ("plain", "measured"):
            return [heads]
        windows: _Search = [{"window": window} for window in self.settings.fractal_windows]
        if self.family == "fractal":
            return [windows, heads]
        orders = range(self.settings.order, -1, -1)
        scale_counts = range(self.settings.scales, 0, -_SCALES_STEP)
        bands: _Search = [{"order": order, "scales": scales} for order in orders for scales in scale_counts]
        return [windows, bands, heads]

    def _inner_folds(self, matrix: FeatureMatrix, rows: NDArray) -> list[Fold]:
        """Only those with both labels on each side, without which there is no fit or no AUC."""
        usable = []
        for fold in patient_folds(matrix.patients[rows], matrix.labels[rows], _INNER_FOLDS, self.seed):
            train, held = rows[fold.train], rows[fold.held]
            if matrix.has_several_labels(train) and matrix.has_several_labels(held):
                usable.append(Fold(train, held))
        return usable

    def _summed_score(self, matrix: FeatureMatrix, folds: list[Fold], choice: Choice) -> float:
        """Of AUCs; or for numbers, of relative squared errors with a minus sign."""
        total = 0.0
        for fold in folds:
            predictor = self._fit(matrix, fold.train, choice)
            labels, logits = matrix.labels[fold.held], predictor.logits(matrix, fold.held)
            total += (
                -((logits - labels) ** 2).mean() / matrix.labels.var() if matrix.is_numeric else auc(labels, logits)
            )
        return round(total, _AUC_DECIMALS)

    def _columns(self, matrix: FeatureMatrix, rows: NDArray, choice: Choice) -> list[str]:
        """The family's own features, after training on `rows`."""
        if self.family == "measured":
            return []
        images = IMAGES[self.law]
        if self.family == "plain":
            return [plain_column(image, measure) for image in images for measure in ("mean", "deviation")]

        assert choice.window is not None
        columns = []
        if self.family == "fractal":
            for image in images:
                for subband in _path(matrix, rows, image, choice.window):
                    columns += [fra_column(image, choice.window, subband, measure) for measure in Signature._fields]
            return columns

        assert choice.order is not None and choice.scales is not None
        for order in range(choice.order + 1):
            for scale in range(choice.scales):
                columns += [chw_column(choice.window, order, scale, measure) for measure in Signature._fields]
        return columns


def _path(matrix: FeatureMatrix, rows: NDArray, image: str, window: int) -> list[str]:
    """An image's subbands along the path of the highest fractal dimension, averaged over `rows`."""

    def mean_dimension(subband: str) -> float:
        column = matrix.column[fra_column(image, window, subband, "fd")]
        return matrix.values[rows, column].mean()

    return fractal_path(mean_dimension, LEVELS)
