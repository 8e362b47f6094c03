"""The region study: place regions in labelled scans, and fit every law to each."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from qusnet.errors import InputError, unknown
from qusnet.scan.chunks import frame_runs
from qusnet.scan.cohort import Entry
from qusnet.scan.masks.mask import Mask
from qusnet.scan.reference import gain_for
from qusnet.scan.scan import Scan
from qusnet.scan.sizes import in_samples
from qusnet.stats.catalogue import lookup
from qusnet.stats.correlation import effective_samples
from qusnet.stats.posterior import MIN_SAMPLES, posterior_of
from qusnet.stats.sums import PatchSums
from qusnet.study import regions as placing
from qusnet.study.fitting import NINE, fit_records
from qusnet.study.regions import Region

WHOLE = "whole"
MAX_REGION_SAMPLES = 1 << 25
# Both defaults hold about 300 resolution cells, as the paper's cylinders do.
_CYLINDER, _RECTANGLE = "6.8x8x6.8cells", "17cells"
_SUMMARY = ("snr", "nakagami_m", "hk_log10_alpha", "hk_k", "hk_at_bound")


@dataclass(frozen=True)
class StudySettings:
    """How regions are placed and fitted.

    Attributes:
        size: A cylinder's diameter and length, or a rectangle's sides, as a `Size`. ``whole`` takes each medium.
        depths: Region centres in metres; by default three depths spread over each scan's media.
        regions: The most regions for each medium, scan and depth.
        sectors: Media to cut into sectors. So is any medium too thin for a cylinder.
        names: Names for the mask's labels, by their number or by the colour or name that they have.
    """

    size: str | None = None
    depths: Sequence[float] | None = None
    regions: int = 10
    sectors: Sequence[str] = ()
    names: dict[str, str] = field(default_factory=dict)
    families: Sequence[str] = NINE
    compensate: bool = True
    seed: int = 0


@dataclass
class Study:
    """Results so far.

    `examples` holds one region's samples per medium, and `placement` what the first scan's figure needs.
    """

    settings: StudySettings
    device: torch.device
    regions: list[dict[str, Any]] = field(default_factory=list)
    fits: list[dict[str, Any]] = field(default_factory=list)
    examples: dict[str, tuple[int, NDArray]] = field(default_factory=dict)
    placement: tuple[Scan, list[tuple[str, Region]]] | None = None
    notes: list[str] = field(default_factory=list)

    def check(self, entries: Sequence[Entry]) -> None:
        """Open every row of a cohort, so that any fault shows before the long work."""
        meanings: dict[int, str] = {}
        for entry in entries if len(entries) > 1 else ():
            _, mask = entry.open()
            for label, name in mask.names.items() if mask else ():
                if str(label) in self.settings.names and meanings.setdefault(label, name) != name:
                    raise InputError(
                        f"{entry.where}: label {label} is {name} in this mask and {meanings[label]} in another; "
                        f"name them as --labels {name}=..."
                    )

    def _named(self, mask: Mask) -> Mask:
        wanted = {key.casefold(): name for key, name in self.settings.names.items()}
        names = {label: wanted.get(own.casefold()) or wanted.get(str(label), own) for label, own in mask.names.items()}
        return Mask(mask.labels, names)

    def add(self, entry: Entry) -> None:
        scan, mask = entry.open()
        with entry.blamed():
            if mask is None:
                mask = Mask(np.ones((1, *scan.shape[1:]), np.uint8), {1: "all"})
            placed = self._place(entry, scan, self._named(mask))
            if not placed:
                raise InputError("no region fits; give a smaller --size, other --depths, or --size whole")
            self.placement = self.placement or (scan, [(facts["medium"], region) for facts, region, _, _ in placed])
            about = {"scan": entry.scan.name, "patient": entry.patient, "diagnosis": entry.label or "all"}
            for facts, region, envelope, clipped in placed:
                self._fit({**about, **facts, **_position(region, entry.frame or 0)}, envelope, clipped)

    def _size(self, scan: Scan) -> tuple[int, int, int]:
        """A scan that is no volume, or thinner than a cylinder, gets rectangles."""

        def samples(size: str) -> tuple[int, int, int]:
            return in_samples(size, scan.geometry, lambda: scan.cell, scan.shape[1] / 2)

        given, spacing = self.settings.size, scan.geometry.line_spacing(scan.shape[1] / 2)
        size = samples(given or _CYLINDER) if given or scan.slice_pitch else None
        if size and size[0] == 1 and scan.slice_pitch:
            size = (max(round(size[2] * (spacing or scan.slice_pitch) / scan.slice_pitch), 1), *size[1:])
        if size is None or size[0] > scan.shape[0]:
            size = samples(given) if given else tuple(np.minimum(samples(_RECTANGLE), scan.shape).tolist())
            size = (1, *size[1:])
        if size[1] > scan.shape[1] or size[2] > scan.shape[2]:
            raise InputError(
                f"a region ({size[1]} x {size[2]} samples) is larger than the scan ({scan.shape[1]} x {scan.shape[2]})"
            )
        return size

    def _bands(self, scan: Scan, medium_rows: NDArray, length: int) -> list[tuple[str, slice]]:
        """A name and the rows for each depth."""
        step, start = scan.geometry.depth_step, scan.geometry.start_depth
        if self.settings.depths is None:
            first, extent = int(medium_rows[0]), int(np.ptp(medium_rows)) + 1
            names = ("shallow", "middle", "deep") if extent >= 4 * length else ("middle",)
            centres = {name: first + extent * (index + 1) / (len(names) + 1) for index, name in enumerate(names)}
        elif step:
            centres = {f"{depth * 1e3:g} mm": (depth - start) / step for depth in self.settings.depths}
            for name, row in centres.items():
                if not length / 2 - 1 <= row <= scan.shape[1] - length / 2 + 1:
                    raise InputError(
                        f"a region at {name} would leave the scan, "
                        f"which spans {start * 1e3:.3g} to {(start + step * scan.shape[1]) * 1e3:.3g} mm"
                    )
        else:
            raise InputError("depths need the scan's fs (--fs)")
        tops = {name: min(max(round(row - length / 2), 0), scan.shape[1] - length) for name, row in centres.items()}
        return [(name, slice(top, top + length)) for name, top in tops.items()]

    def _slab(self, scan: Scan, rows: slice) -> tuple[NDArray, NDArray]:
        """The corrected envelope within some rows, NaN on padding, and where it is clipped."""
        gain = gain_for(scan, self.settings.compensate)
        shape = (scan.shape[0], rows.stop - rows.start, scan.shape[2])
        if np.prod(shape) > 1 << 28:
            raise InputError(
                f"{' x '.join(map(str, shape))} samples at one depth are too many; choose some frames with --frames"
            )
        envelope, clipped = np.empty(shape, np.float32), np.zeros(shape, bool)
        for run in frame_runs(scan.shape, self.device):
            frames = scan.prepared(run, self.device).divided_by(gain)
            envelope[run.start : run.stop] = frames.envelope_or_nan[:, rows].cpu()
            if frames.clipped is not None:
                clipped[run.start : run.stop] = frames.clipped[:, rows].cpu()
        return envelope, clipped

    def _place(self, entry: Entry, scan: Scan, mask: Mask) -> list[tuple[dict[str, str], Region, NDArray, NDArray]]:
        settings, random = self.settings, np.random.default_rng(self.settings.seed)
        for name in set(settings.sectors) - set(mask.names.values()):
            raise unknown("medium", name, mask.names.values())
        occupied = np.flatnonzero(mask.labels.any((0, 2)))
        size = None if settings.size == WHOLE else self._size(scan)
        placed = []
        for depth, rows in (
            self._bands(scan, occupied, size[1]) if size else [("all", slice(int(occupied[0]), int(occupied[-1]) + 1))]
        ):
            envelope, clipped = self._slab(scan, rows)
            for label, name in mask.names.items():
                medium = (mask.labels[:, rows] == label) & ~np.isnan(envelope)
                regions = placing.whole(medium) if size is None else self._shapes(scan, medium, size, name, random)
                if not regions:
                    self.notes.append(f"{entry.scan.name}: no region of {name} fits at the {depth} depth")
                for region in regions:
                    if region.inside.size > MAX_REGION_SAMPLES:
                        raise InputError(
                            f"{name} spans {region.inside.size:,} samples, "
                            f"and a region may have {MAX_REGION_SAMPLES:,}; give a --size"
                        )
                    samples = np.where(region.inside, envelope[region.box], np.nan), clipped[region.box][region.inside]
                    placed.append(
                        ({"medium": name, "depth": depth, "shape": region.shape}, region.lowered(rows.start), *samples)
                    )
        return placed

    def _shapes(
        self, scan: Scan, medium: NDArray, size: tuple[int, int, int], name: str, random: np.random.Generator
    ) -> list[Region]:
        section, most = placing.disc(size[0], size[2]), self.settings.regions
        regions = [] if name in self.settings.sectors else placing.cylinders(medium, section, most, random)
        aspect = (scan.slice_pitch or 1) / (scan.geometry.line_spacing(scan.shape[1] / 2) or scan.slice_pitch or 1)
        return regions or placing.sectors(medium, int(section.sum()) * size[1], most, aspect)

    def _fit(self, facts: dict[str, Any], envelope: NDArray, clipped: NDArray) -> None:
        region = torch.from_numpy(envelope).to(self.device)
        sums = PatchSums(region[~region.isnan()][None].double())
        if sums.count < MIN_SAMPLES or not sums.limits[0, 0] < sums.limits[0, 2]:
            self.notes.append(
                f"{facts['scan']}: a region of {facts['medium']} is constant or too small, and is left out"
            )
            return
        number, fits = len(self.regions), fit_records(sums, self.settings.families)[0]
        effective = effective_samples(region / sums.rms[0])[None]
        posterior = {
            name.replace("hk_", "hk_posterior_"): values
            for name, values in posterior_of(sums.standardised, effective).items()
        }
        statistics = {name: statistic(sums) for name, statistic in lookup(_SUMMARY).items()}
        numbers = {
            name: values.item() for name, values in {"effective_samples": effective, **statistics, **posterior}.items()
        }
        self.regions.append(
            {
                "region": number,
                **facts,
                "samples": int(sums.count),
                "saturation": float(clipped.mean()),
                **numbers,
                "best": fits[0]["family"],
            }
        )
        self.fits += [
            {
                "region": number,
                **{name: facts[name] for name in ("scan", "patient", "diagnosis", "medium", "depth")},
                **fit,
            }
            for fit in fits
        ]
        self.examples.setdefault(facts["medium"], (number, sums.rows[0].cpu().numpy()))

    def tidy_fits(self) -> pd.DataFrame:
        """One row per region and family, with a column for each parameter."""
        return pd.DataFrame(
            [
                {**{name: value for name, value in fit.items() if name != "parameters"}, **fit["parameters"]}
                for fit in self.fits
            ]
        )


def _position(region: Region, first_frame: int) -> dict[str, int]:
    starts = [span.start + shift for span, shift in zip(region.box, (first_frame, 0, 0), strict=True)]
    return dict(
        zip(
            ("first_frame", "first_sample", "first_line", "frames", "depth_samples", "lines"),
            map(int, (*starts, *region.inside.shape)),
            strict=True,
        )
    )
