"""A run's progress and scores as plain lines, for a log."""

from collections import defaultdict
from collections.abc import Mapping

_DETAILS = ("_deviation", "_borders", "_low", "_high")  # endings of scores that are left to the report
_MOST_SCORES = 8  # in a line


def _listed(scores: Mapping[str, float]) -> str:
    return ", ".join(f"{name} {value:.4g}" for name, value in list(scores.items())[:_MOST_SCORES])


def epoch_line(stage: str, epoch: int, epochs: int | None, scores: Mapping[str, float], seconds: float) -> str:
    """`epoch` counts from 1."""
    return f"{stage} epoch {epoch}/{epochs}: {_listed(scores)} ({seconds:.0f} s)"


def score_lines(metrics: Mapping[str, float]) -> list[str]:
    """One for each split, with the scores of the model's own answer."""
    by_split: dict[str, dict[str, float]] = defaultdict(dict)
    for key, value in metrics.items():
        split, _, name = key.partition("/")
        if name and "/" not in name and not name.endswith(_DETAILS):
            by_split[split][name] = value
    return [f"{split}: {_listed(scores)}" for split, scores in by_split.items()]
