"""From a run's config to an outcome experiment."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from omegaconf import DictConfig

from qusnet.errors import InputError
from qusnet.outcome.experiment import Experiment
from qusnet.outcome.labels import Classes, Scale, labelled_by, outcome_of
from qusnet.outcome.recipe import Recipe
from qusnet.outcome.validation import ValidationPlan
from qusnet.report.outcome_run import outcome_page
from qusnet.report.page import Page
from qusnet.results import new_result
from qusnet.scan.cohort import read_cohort
from qusnet.scan.entry import Entry
from qusnet.simulate.export import COHORT, NON_RESPONDER, write_tumours
from qusnet.simulate.tissue import Tumours
from qusnet.training.runs import CONFIG
from qusnet.training.stages import build, device_of


@dataclass(frozen=True)
class CohortData:
    """A cohort table, or settings for a simulated one; and optionally an independent `test_cohort`.

    `target` is the column to predict, and `order` lists its grades from the lowest if they are words.
    """

    cohort: str | None
    test_cohort: str | None
    positive: str | None
    simulation: Mapping[str, Any]
    cache: str | None
    target: str = "label"
    order: Sequence[str] | None = None

    @property
    def simulated(self) -> bool:
        """Whether the run sees none of the user's own scans."""
        return self.cohort is None and self.test_cohort is None

    def _labelled(self, table: str | Path) -> list[Entry]:
        return labelled_by(read_cohort(table, required=["patient"]), self.target)

    def entries(self, folder: Path) -> list[Entry]:
        """The cohort's rows. A simulated one is written into the run's `folder`, where a resumed run finds it."""
        if self.cohort is not None:
            return self._labelled(self.cohort)
        table = folder / "cohort" / COHORT
        is_resumed = (folder / CONFIG).exists() and table.exists()
        if not is_resumed:
            settings = dict(self.simulation)
            patients = settings.pop("patients")
            with new_result(table.parent, "train", overwrite=True) as draft:
                write_tumours(draft.folder, patients=patients, tumours=Tumours(**settings))
        return self._labelled(table)

    def test_entries(self) -> list[Entry]:
        return [] if self.test_cohort is None else self._labelled(self.test_cohort)

    def outcome(self, entries: list[Entry]) -> Classes | Scale:
        """The simulator says which of its own classes is the one to find."""
        positive = NON_RESPONDER if self.positive is None and self.cohort is None else self.positive
        return outcome_of(entries, self.target, positive, self.order or ())


def cohort_work(config: DictConfig, data: CohortData, folder: Path) -> Callable[[], tuple[dict[str, float], Page]]:
    """Check everything that can be checked, and return the work itself."""
    if not isinstance(data, CohortData) or config.trainer.devices != 1:
        raise InputError("the outcome experiments need data=cohort and one device")
    model = config.model
    recipe = Recipe(
        family=model.family, law=model.law, head=model.head, settings=build(model.features), seed=config.seed
    )
    plan = ValidationPlan(
        folds=tuple(model.validation.folds),
        repeats=model.validation.repeats,
        bootstrap=model.validation.bootstrap,
        compare=model.validation.compare,
        permutations=model.validation.get("permutations", 0),  # which a stopped run may lack
    )
    entries = data.entries(folder)
    experiment = Experiment(recipe, plan, data.outcome(entries), entries, tested=data.test_entries())
    device = device_of(config)
    cache = Path(data.cache) if data.cache else None

    def work() -> tuple[dict[str, float], Page]:
        findings = experiment.run(folder, device, cache)
        return findings.metrics, outcome_page(f"Run: {config.name}", findings, is_simulated=data.cohort is None)

    return work
