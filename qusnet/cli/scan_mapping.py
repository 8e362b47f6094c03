"""What `qusnet map` does with one scan."""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import Any

from qusnet.arrays import pick_device
from qusnet.cache import key_of
from qusnet.cli import options as shared
from qusnet.errors import unknown
from qusnet.mapping.model import Model
from qusnet.mapping.pipeline import MapPipeline, MapSource, stride_of
from qusnet.mapping.scatterers import DensitySource
from qusnet.mapping.spectral import SpectralPlan
from qusnet.mapping.summary import RegionSummary
from qusnet.mapping.windows import WindowSettings, WindowSource, checked_names
from qusnet.quantities import DEFAULT_QUANTITIES, DENSITY, ENDINGS, FLAGS, SPECTRAL, bounded_by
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
from qusnet.spectral.reference import Reference
from qusnet.study.cohorts import probe_of
from qusnet.study.measuring.counting import Counter, counter_of, counting_model
from qusnet.study.measuring.meter import RegionMeter
from qusnet.study.measuring.plan import measurable
from qusnet.study.region_spectra import region_spectra
from qusnet.tables import write_csv

REGIONS = "regions.csv"
_WITHOUT_EFFECT = ("run", "scans", "out", "overwrite", "device")  # options that change no result


def _region_rows(summary: RegionSummary, meter: RegionMeter) -> list[dict[str, Any]]:
    """Each map's summary in each region, with the region's own value of that quantity."""
    measured = {(reading.region, reading.name): reading.columns for reading in meter.readings}
    return [row | measured.get((row["region"], row["map"]), {}) for row in summary.records()]


class ScanMapping:
    """What the options ask of each scan. They are all checked before the first one is opened."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        parameters = options.parameters or ([] if options.model else list(DEFAULT_QUANTITIES))
        of_windows = [name for name in parameters if name != DENSITY and bounded_by(name) not in SPECTRAL]
        self.parameters = checked_names(of_windows, options.exponent)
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
        self.spectral, self.models = SpectralPlan.among(
            shared.models_of(options.model), shared.spectral_settings_of(options)
        )
        self.device = pick_device(options.device)

        self.style = MapStyle(options.figures, options.cmap, options.limits)
        names = [*self.parameters, *(name for model in self.models.values() for name in model.outputs)]
        names += [DENSITY + ending for ending in ENDINGS if self.wants_density]
        names += [name + ending for name in SPECTRAL for ending in ENDINGS]  # which a cohort's rows may call for
        for name in ("", *options.limits):
            if name and not any(name.endswith(own) for own in names):  # a map's name may have a prefix
                raise unknown("map in --limits", name, names)
            self.style.colouring(name)

    def probe_for(self, entry: Entry) -> Sheet | None:
        return self.probe or (probe_of(entry) if self.wants_density else None)

    def _spectral_names(self, reference: Reference | None) -> list[str]:
        return self.spectral.wanted(self.options.parameters, reference)

    def _all_models(self, reference: Reference | None) -> list[Model]:
        """With `maps`, if it is what gives the density, and with any spectral one."""
        counting = [counting_model(self.models)[1]] if self.wants_density else []
        spectral = self.spectral.model if self._spectral_names(reference) else None
        return list(dict.fromkeys([*self.models.values(), *counting, *filter(None, [spectral])]))

    def _networks(self, scan: Scan, counter: Counter | None) -> list[MapSource]:
        sources: dict[Model, MapSource] = {
            model: model.source(scan, name, self.options.overlap) for name, model in self.models.items()
        }
        if counter:
            model = counter.model
            sources[model] = DensitySource(sources.get(model, counter.of_alpha), counter.beam, kept=model in sources)
        return list(sources.values())

    def key_of(self, scan: Scan, mask: Mask | None, probe: Sheet | None, reference: Reference | None) -> str:
        """Of all that a scan's result depends on."""
        options = {name: value for name, value in vars(self.options).items() if name not in _WITHOUT_EFFECT}
        models = [model.digest for model in self._all_models(reference)]
        return key_of((digest_of(scan, mask), options, reference and reference.digest, models, probe))

    def write(
        self, path: Path, scan: Scan, mask: Mask | None, probe: Sheet | None, reference: Reference | None, draft: Draft
    ) -> None:
        options, settings = self.options, replace(self.settings, reference=reference)
        spectral_names = self._spectral_names(reference)
        spectral = self.spectral.source(scan, reference, spectral_names, flags=True) if spectral_names else None
        windows = WindowSource(scan, [*self.parameters, FLAGS], settings)
        counter = counter_of(scan, probe, self.models) if probe else None
        sources = [*filter(None, [spectral]), *self._networks(scan, counter), windows]
        pipeline = MapPipeline(scan, sources, self.device, mask, self.stride, options.average)
        pictured = pipeline.keep_telling_frame()

        files = MapFiles(draft.folder, pipeline.shape, options.export)
        summary = RegionSummary(pipeline, mask.names if mask else None)
        meter = RegionMeter(pipeline, mask, measurable(pipeline.origins), settings, counter=counter)
        for maps in pipeline:
            arrays = {name: values.cpu().numpy() for name, values in maps.items()}
            files.add(arrays)
            summary.add(arrays)

        mapped = MappedScan(
            scan=scan,
            mask=mask,
            pipeline=pipeline,
            windows=windows,
            models=self._all_models(reference),
            spectral=spectral,
            spectra=region_spectra(spectral, scan, mask, self.device) if spectral else [],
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
        if reference:
            draft.record |= {"reference": reference.stated}
        if spectral:
            draft.record |= {"units": {name: spectral.unit(name) for name in spectral_names}}
