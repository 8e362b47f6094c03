"""Ranking runs by one metric. `qusnet compare` uses this, so it imports neither Lightning nor torch."""

from collections.abc import Sequence
from pathlib import Path

from qusnet.errors import unknown
from qusnet.report.ranking import RankedRun, Ranking, ranking_text, write_ranking_files
from qusnet.tables import columns_of
from qusnet.training.runs import Run

_PUBLISHED = "published"
_NOT_CHOSEN = ("sweep_group", "data.seed")  # these follow from the sweep's folder and from `seed`
_SHOWN_SCORES = ("auc", "auc_low", "auc_high", "youden", "rmse_log10_alpha", "coverage")
_LOWER_IS_BETTER = ("loss", "rmse", "error")
_DEFAULT_OBJECTIVE = "val/auc"  # for when no run has finished


def _varied_settings(runs: Sequence[Run]) -> list[str]:
    """The settings that tell the runs apart; their names alone, if those do."""
    names = {run.settings.get("name") for run in runs}
    if len(runs) > 1 and len(names) == len(runs):
        return ["name"]
    configs = [run.settings for run in runs if run.settings]  # a job can fail before it saves its config
    varied = []
    for key in columns_of(configs):
        values = {repr(settings.get(key)) for settings in configs}  # lists cannot be hashed
        if len(values) > 1 and not key.startswith(_PUBLISHED) and key not in _NOT_CHOSEN:
            varied.append(key)
    return varied


def _criterion(runs: Sequence[Run], metric: str | None) -> tuple[str, bool]:
    """The metric and whether lower is better; without one, those of the first finished run's objective."""
    if not metric:
        settings = next((run.settings for run in runs if run.metrics), {})
        return str(settings.get("objective", _DEFAULT_OBJECTIVE)), settings.get("direction") == "minimize"
    known = columns_of(run.metrics for run in runs)
    if metric not in known:
        raise unknown("metric", metric, known)
    return metric, any(word in metric for word in _LOWER_IS_BETTER)


def _test_scores(run: Run) -> dict[str, float]:
    """The main scores of the model's answer on each test set."""
    scores = {}
    for name, value in run.metrics.items():
        split, _, score = name.partition("/")
        if split != "val" and score in _SHOWN_SCORES:
            scores[name] = value
    return scores


def _ranked(run: Run, place: int | None, metric: str, varied: Sequence[str]) -> RankedRun:
    prefix = f"{_PUBLISHED}."
    return RankedRun(
        place=place,
        score=run.metrics.get(metric),
        settings={key: run.settings.get(key) for key in varied},
        test_scores=_test_scores(run),
        published={key.removeprefix(prefix): value for key, value in run.settings.items() if key.startswith(prefix)},
        folder=run.folder,
        failure=run.failure,
    )


def rank(runs: Sequence[Run], metric: str | None = None) -> Ranking:
    """Best first, by default by the runs' own objective. Runs that lack the metric come last, without a place."""
    criterion, lower_is_better = _criterion(runs, metric)
    varied = _varied_settings(runs)
    scored = [run for run in runs if criterion in run.metrics]
    scored.sort(key=lambda run: run.metrics[criterion], reverse=not lower_is_better)
    placed = [_ranked(run, place, criterion, varied) for place, run in enumerate(scored, 1)]
    unplaced = [_ranked(run, None, criterion, varied) for run in runs if criterion not in run.metrics]
    return Ranking(criterion, placed + unplaced)


def write_ranking(runs: Sequence[Run], folder: Path, metric: str | None = None) -> str:
    """Rank the runs, and write the ranking's files. Returns the table as text."""
    ranking = rank(runs, metric)
    write_ranking_files(ranking, folder)
    return ranking_text(ranking)
