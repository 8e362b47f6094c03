"""What to measure in each scan, and how."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import torch

from qusnet.errors import InputError, unknown
from qusnet.mapping.model import Model, load_model
from qusnet.mapping.pipeline import MapPipeline, MapSource
from qusnet.mapping.scatterers import NEEDS_PROBE
from qusnet.mapping.spectra import SpectralSettings, SpectralSource
from qusnet.mapping.spectral import SpectralPlan
from qusnet.mapping.windows import WindowSettings, WindowSource, checked_names
from qusnet.quantities import DEFAULT_QUANTITIES, DEFAULT_SPECTRAL, DENSITY, FLAGS, P_FDS, SPECTRAL, bounded_by
from qusnet.scan.masks.mask import Mask
from qusnet.scan.scan import Scan
from qusnet.simulate.sheet import Sheet
from qusnet.spectral.reference import Reference
from qusnet.study.measuring.counting import counter_of, counting_model
from qusnet.study.measuring.estimates import ESTIMATORS, needs_opinion
from qusnet.study.measuring.meter import Reading, RegionMeter, is_pooled
from qusnet.study.measuring.opinion import shipped_maps


def measurable(names: Iterable[str]) -> list[str]:
    """Of some maps' names, all but the flags and the bounds of others."""
    names = list(names)
    return [name for name in names if name != FLAGS and (bounded_by(name) == name or bounded_by(name) not in names)]


@dataclass(frozen=True)
class MeasurePlan:
    """See `qusnet.measure`. Make one with `checked`. `models` are by their short names.

    `names` lack the spectral quantities that a reference adds to the defaults, if those are what was asked for.
    """

    names: tuple[str, ...]
    models: Mapping[str, Model]
    estimator: str
    per_frame: bool
    windows: WindowSettings
    probe: Sheet | None
    spectral: SpectralPlan
    is_default: bool

    @classmethod
    def checked(
        cls,
        names: str | Iterable[str] | None,
        models: Mapping[str, Model],
        estimator: str = "best",
        per_frame: bool = False,
        windows: WindowSettings | None = None,
        probe: Sheet | None = None,
        spectral_settings: SpectralSettings | None = None,
    ) -> "MeasurePlan":
        """Without names, it measures the models' outputs, or else the defaults. A probe adds the density."""
        windows = windows or WindowSettings()
        if estimator not in ESTIMATORS:
            raise unknown("estimator", estimator, ESTIMATORS)
        spectral, models = SpectralPlan.among(models, spectral_settings or SpectralSettings())
        learned = [name for model in models.values() for name in measurable(model.outputs)]
        if twice := [name for name in learned if learned.count(name) > 1]:
            raise InputError(f"two of the models give {twice[0]}; measure with one at a time")
        defaults = learned or (DEFAULT_SPECTRAL if spectral.own else DEFAULT_QUANTITIES)
        wanted = [names] if isinstance(names, str) else list(defaults if names is None else names)
        if not wanted or FLAGS in wanted:
            raise InputError(f"name at least one quantity to measure, and not {FLAGS}: see the column left_out")
        if probe:
            wanted.append(DENSITY)
        if P_FDS in wanted and P_FDS not in learned:
            models, learned = {**models, "density": load_model("density")}, [*learned, P_FDS]
        checked_names([name for name in wanted if name not in (*learned, DENSITY, *SPECTRAL)], windows.exponent)
        used = {short: model for short, model in models.items() if set(model.outputs) & set(wanted)}
        if DENSITY in wanted and (counting := counting_model(models)[0]) in models:
            used[counting] = models[counting]
        if idle := models.keys() - used.keys():
            raise InputError(f"the model {min(idle)} gives none of {', '.join(wanted)}")
        return cls(tuple(dict.fromkeys(wanted)), used, estimator, per_frame, windows, probe, spectral, names is None)

    def with_reference(self, reference: Reference | None) -> "MeasurePlan":
        return replace(self, windows=replace(self.windows, reference=reference))

    @property
    def spectral_names(self) -> list[str]:
        return self.spectral.wanted(None if self.is_default else self.names, self.windows.reference)

    def spectral_source(self, scan: Scan) -> SpectralSource | None:
        names = self.spectral_names
        return self.spectral.source(scan, self.windows.reference, names) if names else None

    @property
    def digests(self) -> dict[str, str]:
        """The SHA-256 of each model that counts, by its name."""
        models = list(self.models.values())
        if DENSITY in self.names:
            models.append(counting_model(self.models)[1])
        if needs_opinion(self.names, self.estimator):
            models.append(shipped_maps())
        if self.spectral_names and self.spectral.model:
            models.append(self.spectral.model)
        return {model.name: model.digest for model in models}

    @property
    def identity(self) -> object:
        """All that readings depend on besides the scan, its mask and the probe."""
        reference = self.windows.reference and self.windows.reference.digest
        return (
            self.names,
            self.digests,
            self.estimator,
            self.per_frame,
            replace(self.windows, reference=None),
            reference,
            self.spectral_names,
            self.spectral.settings,
        )

    def readings(self, scan: Scan, mask: Mask | None, device: torch.device) -> list[Reading]:
        if DENSITY in self.names and not self.probe:
            raise InputError(NEEDS_PROBE)
        counter = counter_of(scan, self.probe, self.models) if self.probe else None
        sources: list[MapSource] = [
            model.source(scan, short)
            for short, model in self.models.items()
            if set(model.outputs) & set(self.names)  # one that only counts scatterers need not map whole frames
        ]
        sources += filter(None, [self.spectral_source(scan)])
        names = list(dict.fromkeys([*self.names, *self.spectral_names]))
        learned = {name for source in sources for name in source.names}
        if of_windows := [name for name in self.names if name not in learned and not is_pooled(name)]:
            sources.append(WindowSource(scan, of_windows, self.windows))
        pipeline = MapPipeline(scan, sources, device, mask)
        meter = RegionMeter(pipeline, mask, names, self.windows, self.estimator, self.per_frame, counter)
        pipeline.show_masked_frames()
        return meter.readings
