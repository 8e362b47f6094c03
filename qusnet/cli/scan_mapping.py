"""What `qusnet map` does with one scan."""

import argparse
from pathlib import Path
from typing import Any

from qusnet.arrays import pick_device
from qusnet.cache import key_of
from qusnet.cli import options as shared
from qusnet.errors import unknown
from qusnet.mapping.model import Model
from qusnet.mapping.pipeline import MapPipeline, MapSource, stride_of
from qusnet.mapping.scatterers import DensitySource
from qusnet.mapping.summary import RegionSummary
from qusnet.mapping.windows import WindowSettings, WindowSource, checked_names
from qusnet.quantities import DENSITY, ENDINGS, FLAGS
from qusnet.report.export import EXPORTS, MapFiles
from qusnet.report.image_files import MapGrid
from qusnet.report.scan_maps import MappedScan, MapStyle, write_report
from qusnet.results import Draft
from qusnet.scan.digest import digest_of
from qusnet.scan.entry import Entry
from qusnet.scan.masks.mask import Mask
from qusnet.scan.scan import Scan
from qusnet.simulate.sheet import Sheet
from qusnet.simulate.sheet_files import stated
from qusnet.study.cohorts import probe_of
from qusnet.study.measuring.counting import Counter, counter_of, counting_model
from qusnet.study.measuring.meter import RegionMeter
from qusnet.study.measuring.plan import measurable
from qusnet.tables import write_csv

REGIONS = "regions.csv"
_WITHOUT_EFFECT = ("run", "scans", "out", "overwrite", "device")  # options that change no result


def _region_rows(summary: RegionSummary, meter: RegionMeter) -> list[dict[str, Any]]:
    """Each map's summary in each region, with the region's own value of that quantity."""
    measured = {(reading.region, reading.name): reading.columns for reading in meter.readings}
    return [row | measured.get((row["region"], row["map"]), {}) for row in summary.records()]


class ScanMapping:
    """What the options ask of each scan. They are all checked before the first one is opened."""

    def __init__(self, options: argparse.Namespace, parameters: list[str]) -> None:
        self.options = options
        self.parameters = checked_names([name for name in parameters if name != DENSITY], options.exponent)
        self.probe = shared.probe_of(options)
        self.wants_density = bool(self.probe) or DENSITY in parameters
        for name in set(options.export) - set(EXPORTS):
            raise unknown("export format", name, EXPORTS)
        self.stride = stride_of(options.stride[0] if len(options.stride) == 1 else options.stride)
        self.settings = WindowSettings(
            window=options.window,
            min_valid=options.min_valid,
            compound=options.compound,
            exponent=options.exponent,
            compensate=options.compensate,
            reference=shared.reference_of(options),
        )
        self.models = shared.models_of(options.model)
        self.device = pick_device(options.device)

        self.style = MapStyle(options.figures, options.cmap, options.limits)
        names = [*self.parameters, *(name for model in self.models.values() for name in model.outputs)]
        names += [DENSITY + ending for ending in ENDINGS if self.wants_density]
        for name in ("", *options.limits):
            if name and not any(name.endswith(own) for own in names):  # a map's name may have a prefix
                raise unknown("map in --limits", name, names)
            self.style.colouring(name)

    def probe_for(self, entry: Entry) -> Sheet | None:
        return self.probe or (probe_of(entry) if self.wants_density else None)

    @property
    def _all_models(self) -> list[Model]:
        """With `maps`, if it is what gives the density."""
        counting = [counting_model(self.models)[1]] if self.wants_density else []
        return list(dict.fromkeys([*self.models.values(), *counting]))

    def _networks(self, scan: Scan, counter: Counter | None) -> list[MapSource]:
        sources: dict[Model, MapSource] = {
            model: model.source(scan, name, self.options.overlap) for name, model in self.models.items()
        }
        if counter:
            model = counter.model
            sources[model] = DensitySource(sources.get(model, counter.of_alpha), counter.beam, kept=model in sources)
        return list(sources.values())

    def key_of(self, scan: Scan, mask: Mask | None, probe: Sheet | None) -> str:
        """Of all that a scan's result depends on."""
        options = {name: value for name, value in vars(self.options).items() if name not in _WITHOUT_EFFECT}
        reference = self.settings.reference and digest_of(self.settings.reference)
        models = [model.digest for model in self._all_models]
        return key_of((digest_of(scan, mask), options, reference, models, probe))

    def write(self, path: Path, scan: Scan, mask: Mask | None, probe: Sheet | None, draft: Draft) -> None:
        options = self.options
        windows = WindowSource(scan, [*self.parameters, FLAGS], self.settings)
        counter = counter_of(scan, probe, self.models) if probe else None
        networks = self._networks(scan, counter)
        pipeline = MapPipeline(scan, [*networks, windows], self.device, mask, self.stride, options.average)
        pictured = pipeline.keep_telling_frame()

        files = MapFiles(draft.folder, pipeline.shape, options.export)
        summary = RegionSummary(pipeline, mask.names if mask else None)
        meter = RegionMeter(pipeline, mask, measurable(pipeline.origins), self.settings, counter=counter)
        for maps in pipeline:
            arrays = {name: values.cpu().numpy() for name, values in maps.items()}
            files.add(arrays)
            summary.add(arrays)

        mapped = MappedScan(
            scan=scan,
            mask=mask,
            pipeline=pipeline,
            windows=windows,
            models=self._all_models,
            probe=stated(counter.beam.sheet) if counter else {},
            frame=pictured * self.stride[0],
            pictured_maps={name: files.frame(name, 0 if options.average else pictured) for name in files},
            regions=_region_rows(summary, meter),
            flagged=summary.flagged(),
        )
        write_report(mapped, draft.folder, path.name, self.style)
        write_csv(draft.folder / REGIONS, mapped.regions)
        grid = MapGrid(scan, self.stride, options.average)
        files.finish(grid)
        measured = {"cell": scan.cell.size, "assumed": scan.notes}
        draft.record |= {
            "scan": path,
            "facts": {"signal": scan.signal, "shape": scan.shape, **scan.facts, **measured},
            "regions": mask.names if mask else {},
            "flagged": {
                region: {str(flag.name).lower(): share for flag, share in shares.items()}
                for region, shares in mapped.flagged.items()
            },
            "models": {model.name: model.digest for model in mapped.models},
            "windows": windows.windows,
            "stride": self.stride,
            "spacing": grid.spacing,
        }
        if counter:
            draft.record |= {"probe": mapped.probe}
