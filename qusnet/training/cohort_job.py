"""From a run's config to an outcome experiment."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from omegaconf import DictConfig

from qusnet.errors import InputError
from qusnet.outcome.experiment import Experiment
from qusnet.outcome.labels import Classes, classes_of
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

_REQUIRED_COLUMNS = ("patient", "label")


@dataclass(frozen=True)
class CohortData:
    """A cohort table, or settings for a simulated one; and optionally an independent `test_cohort`."""

    cohort: str | None
    test_cohort: str | None
    positive: str | None
    simulation: Mapping[str, Any]
    cache: str | None

    @property
    def simulated(self) -> bool:
        """Whether the run sees none of the user's own scans."""
        return self.cohort is None and self.test_cohort is None

    def entries(self, folder: Path) -> list[Entry]:
        """The cohort's rows. A simulated one is written into the run's `folder`, where a resumed run finds it."""
        if self.cohort is not None:
            return read_cohort(self.cohort, _REQUIRED_COLUMNS)
        table = folder / "cohort" / COHORT
        is_resumed = (folder / CONFIG).exists() and table.exists()
        if not is_resumed:
            settings = dict(self.simulation)
            patients = settings.pop("patients")
            with new_result(table.parent, "train", overwrite=True) as draft:
                write_tumours(draft.folder, patients=patients, tumours=Tumours(**settings))
        return read_cohort(table)

    def test_entries(self) -> list[Entry]:
        return [] if self.test_cohort is None else read_cohort(self.test_cohort, _REQUIRED_COLUMNS)

    def classes(self, entries: list[Entry]) -> Classes:
        """The simulator says which of its own classes is the one to find."""
        if self.positive is None and self.cohort is None:
            return classes_of(entries, NON_RESPONDER)
        return classes_of(entries, self.positive)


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
    )
    entries = data.entries(folder)
    experiment = Experiment(recipe, plan, data.classes(entries), entries, tested=data.test_entries())
    device = device_of(config)
    cache = Path(data.cache) if data.cache else None

    def work() -> tuple[dict[str, float], Page]:
        findings = experiment.run(folder, device, cache)
        return findings.metrics, outcome_page(f"Run: {config.name}", findings, is_simulated=data.cohort is None)

    return work
