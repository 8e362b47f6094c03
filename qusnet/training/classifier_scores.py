"""Scoring a classifier's answers, and the statistics and hidden features of the patches behind them."""

from dataclasses import asdict, dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from qusnet.nets.fused import FEATURES
from qusnet.report.classifier_run import (
    ClassifierResults,
    Embedding,
    ExamplePatch,
    FeatureSummary,
    OutputScores,
    ScoredSplit,
)
from qusnet.stats.scores import auc, bootstrap, calibration_error, roc, youden

_FEWEST_EMBEDDED = 16  # patches; with fewer there is no t-SNE picture
_MOST_EMBEDDED = 400  # patches, which with the iterations bounds the time that t-SNE takes
_EMBEDDING_ITERATIONS = 400
_PERPLEXITY = 30  # scikit-learn's default
_PATCHES_PER_PERPLEXITY = 4  # at least, since the perplexity must be below the number of patches


@dataclass(frozen=True)
class ClassifiedPatches:
    """What a classifier made of one split.

    Attributes:
        labels: (patches,)
        groups: (patches,): those that share a number are resampled together.
        logits: (patches,) for each output, the model's answer first.
        features: (patches, 4) values of `FEATURES`.
        hidden: (patches, width) hidden features by stage, if the network shows them.
        examples: (n, depth, lines) envelopes of the first few.
    """

    labels: NDArray
    groups: NDArray
    logits: dict[str, NDArray]
    features: NDArray
    hidden: dict[str, NDArray]
    examples: NDArray


def score_output(labels: NDArray, logits: NDArray, groups: NDArray) -> OutputScores:
    intervals = bootstrap(lambda rows: {"auc": auc(labels[rows], logits[rows])}, groups)
    low, high = intervals["auc"]
    decisions = logits > 0
    return OutputScores(
        auc=auc(labels, logits),
        auc_low=low,
        auc_high=high,
        youden=youden(labels, logits),
        accuracy=float((decisions == labels).mean()),
        calibration_error=calibration_error(labels, expit(logits)),
    )


def _score_split(patches: ClassifiedPatches) -> ScoredSplit:
    scores, curves = {}, {}
    for output, logits in patches.logits.items():
        scores[output] = score_output(patches.labels, logits, patches.groups)
        curves[output] = roc(patches.labels, logits)
    return ScoredSplit(len(patches.labels), scores, curves)


def _examples(patches: ClassifiedPatches) -> list[ExamplePatch]:
    answers = next(iter(patches.logits.values()))
    return [
        ExamplePatch(envelope, label=int(patches.labels[index]), probability=float(expit(answers[index])))
        for index, envelope in enumerate(patches.examples)
    ]


def _summarise_features(split: str, patches: ClassifiedPatches) -> FeatureSummary:
    values = dict(zip(FEATURES, patches.features.T, strict=True))
    aucs = {}
    for name, feature in values.items():
        rising = auc(patches.labels, feature)
        aucs[name] = max(rising, 1 - rising)
    return FeatureSummary(split, patches.labels, values, aucs, correlation=np.corrcoef(patches.features.T))


def _embed(hidden: NDArray, labels: NDArray) -> Embedding:
    from sklearn.manifold import TSNE

    hidden, labels = hidden[:_MOST_EMBEDDED], labels[:_MOST_EMBEDDED]
    perplexity = min(_PERPLEXITY, len(labels) / _PATCHES_PER_PERPLEXITY)
    tsne = TSNE(perplexity=perplexity, max_iter=_EMBEDDING_ITERATIONS, init="random", random_state=0)
    return Embedding(tsne.fit_transform(hidden), labels)


def score_classifier(splits: dict[str, ClassifiedPatches]) -> ClassifierResults:
    """Score every split, and look closer at the first."""
    first, patches = next(iter(splits.items()))
    embeddings = {}
    if len(patches.labels) >= _FEWEST_EMBEDDED:
        embeddings = {stage: _embed(hidden, patches.labels) for stage, hidden in patches.hidden.items()}
    return ClassifierResults(
        splits={split: _score_split(classified) for split, classified in splits.items()},
        examples=_examples(patches),
        features=_summarise_features(first, patches),
        embeddings=embeddings,
    )


def classifier_metrics(results: ClassifierResults) -> dict[str, float]:
    """``<split>/<score>`` for the model's answer, and ``<split>/<output>/<score>`` for its other outputs."""
    metrics: dict[str, float] = {}
    for split, scored in results.splits.items():
        answer = next(iter(scored.scores))
        for output, scores in scored.scores.items():
            prefix = split if output == answer else f"{split}/{output}"
            metrics |= {f"{prefix}/{name}": value for name, value in asdict(scores).items()}
    return metrics
