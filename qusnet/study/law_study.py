"""The law study: place regions in labelled scans, and fit every law to each."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from qusnet.cache import Cache
from qusnet.errors import InputError
from qusnet.mapping.networks import NetworkSource
from qusnet.quantities import ALPHA
from qusnet.scan.digest import digest_of
from qusnet.scan.entry import Entry
from qusnet.scan.masks.mask import Mask
from qusnet.scan.scan import Scan
from qusnet.stats.catalogue import lookup
from qusnet.stats.intervals import Estimate
from qusnet.stats.sums import PatchSums
from qusnet.study.bands import SlabReader
from qusnet.study.cohorts import Rows, carried_columns
from qusnet.study.fitting import ranked_fits
from qusnet.study.histograms import Example
from qusnet.study.measuring.estimates import Estimator, has_statistics
from qusnet.study.measuring.opinion import mean_within, opinion_of, shipped_maps, source_of_opinions
from qusnet.study.measuring.speckle import Speckle
from qusnet.study.measuring.view import window_around
from qusnet.study.placement import PlacedRegion, Placement, place_regions, placement_of
from qusnet.study.records import OWN_COLUMNS, FittedRegion, Origin, Position
from qusnet.study.regions import Region
from qusnet.study.settings import StudySettings

ALL = "all"
"""The medium of a scan without a mask, and the diagnosis of one without a label."""
_MEASURED = ("snr", "nakagami_m", ALPHA, "hk_k")
_OF_XU = {"hk_xu_log10_alpha": ALPHA, "hk_xu_k": "hk_k", "hk_at_bound": "hk_at_bound"}


def _opinion(source: NetworkSource, reader: SlabReader, region: Region) -> Estimate | None:
    """What the `maps` model makes of a region, in its middle frame."""
    filled = np.flatnonzero(region.inside.any((1, 2)))
    middle = int(filled[len(filled) // 2])
    frame = reader.frame(int(region.box.frames.start) + middle)
    inside = np.zeros(reader.scan.shape[1:], bool)
    inside[region.box.depth, region.box.lines] = region.inside[middle]
    window = window_around(reader.scan, inside[None])
    return opinion_of([mean_within(source, frame, window, torch.tensor(inside[window]).to(frame.signal.device))])


@dataclass
class Study:
    """Results so far, which `add` extends by one scan.

    Attributes:
        examples: The first region of each medium, with its samples.
        placement: Of the first scan's regions.
        failures: A message for each row of a cohort that could not be fitted.
    """

    settings: StudySettings
    device: torch.device
    regions: list[FittedRegion] = field(default_factory=list)
    examples: dict[str, Example] = field(default_factory=dict)
    placement: Placement | None = None
    notes: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def run(self, entries: Sequence[Entry], cache: Path | None = None) -> None:
        """A cohort's rows are cached by their content and the settings."""
        self._check(entries)
        columns = dict(zip(map(id, entries), carried_columns(entries, OWN_COLUMNS), strict=True))

        def work(entry: Entry) -> None:
            scan, mask = entry.open()
            with entry.blamed():
                self.add(scan, mask, entry, columns[id(entry)], Cache("fits", cache) if entry.where else None)

        rows = Rows(entries, work, "fitting")
        list(rows)
        self.failures = rows.failures

    def _check(self, entries: Sequence[Entry]) -> None:
        """Refuse a name for a label's number if that number is another colour or segment in another mask."""
        if not any(key.isdecimal() for key in self.settings.names):
            return
        meanings: dict[int, str] = {}
        for entry in entries:
            mask = None
            with suppress(InputError):  # which is reported in that row's turn
                _, mask = entry.open()
            for label, name in mask.names.items() if mask else ():
                if str(label) in self.settings.names and meanings.setdefault(label, name) != name:
                    raise InputError(
                        f"{entry.where}: label {label} is {name} in this mask and {meanings[label]} in another; "
                        f"name them as --labels {name}=..."
                    )

    def add(
        self, scan: Scan, mask: Mask | None, entry: Entry, columns: dict[str, Any], cache: Cache | None = None
    ) -> None:
        """`entry` says whose scan it is, and `columns` go along with each of its regions."""
        mask = self._named(mask or Mask(np.ones((1, *scan.shape[1:]), np.uint8), {1: ALL}))
        fitted = partial(self._fitted, scan, mask)
        if cache is None:
            regions, notes = fitted()
        else:
            depends_on = (digest_of(scan, mask), scan.layout.first_frame, self.settings)
            regions, notes = cache.get((depends_on, shipped_maps().digest), lambda: _stored(*fitted()), _restored)
            if any(region.origin.medium not in self.examples for region in regions):  # pictures need the samples
                regions, notes = fitted()

        self.notes += [f"{entry.scan.name}: {note}" for note in notes]
        for region in regions:
            origin = region.origin._replace(scan=entry.scan.name, patient=entry.patient, diagnosis=entry.label or ALL)
            self.regions.append(replace(region, number=len(self.regions), origin=origin, columns=columns))

    def _named(self, mask: Mask) -> Mask:
        """With the user's names, which go by a label's own name or colour first, and then by its number."""
        wanted = {key.casefold(): name for key, name in self.settings.names.items()}
        names = {}
        for label, own in mask.names.items():
            names[label] = wanted.get(own.casefold()) or wanted.get(str(label), own)
        return Mask(mask.labels, names)

    def _fitted(self, scan: Scan, mask: Mask) -> tuple[list[FittedRegion], list[str]]:
        """A scan's regions and its notes. Whatever the study's pictures still lack is kept for them."""
        reader = SlabReader(scan, self.device, self.settings.compensate)
        placed, notes = place_regions(reader, mask, self.settings)
        if not placed:
            noise = scan.survey.left_out.noise
            why = f", and {noise:.0%} of the scan is noise" if noise else ""
            raise InputError(f"no region fits{why}; give a smaller --size, other --depths, or --size whole")

        source = source_of_opinions(scan) if self.settings.compensate else None
        regions: list[FittedRegion] = []
        for each in placed:
            speckle = Speckle.of(torch.from_numpy(each.envelope).to(self.device))
            if not has_statistics(speckle):
                notes.append(f"a region of {each.medium} is constant or too small, and is left out")
                continue
            number = len(self.regions) + len(regions)
            opinion = _opinion(source, reader, each.region) if source else None
            regions.append(self._region(number, each, speckle, opinion, scan.layout.first_frame))
            if each.medium not in self.examples:
                self.examples[each.medium] = Example(regions[-1], speckle.flat.cpu().numpy())
        if not regions:
            raise InputError("every region is constant or has too few samples; give a larger --size")
        self.placement = self.placement or placement_of(reader, placed)
        return regions, notes

    def _region(
        self, number: int, placed: PlacedRegion, speckle: Speckle, opinion: Estimate | None, first_frame: int
    ) -> FittedRegion:
        sums = PatchSums(speckle.flat[None])
        (fits,) = ranked_fits(sums, self.settings.families)
        estimator = Estimator(speckle, opinion=opinion)
        measured = {name: estimator(name) for name in _MEASURED}
        estimates: dict[str, float] = {}
        for name, each in measured.items():
            estimates |= each.estimate.named(name)
        for column, name in _OF_XU.items():
            estimates[column] = lookup(name)[name](sums).item()
        return FittedRegion(
            number=number,
            origin=Origin(scan="", patient="", diagnosis=ALL, medium=placed.medium, depth=placed.depth),
            shape=placed.region.shape,
            position=_position(placed.region, first_frame),
            samples=speckle.count,
            saturation=placed.saturation,
            effective_samples=measured[ALPHA].effective_samples,
            estimates=estimates,
            fits=fits,
        )


def _stored(regions: list[FittedRegion], notes: list[str]) -> dict[str, Any]:
    return {"regions": [asdict(region) for region in regions], "notes": notes}


def _restored(stored: dict[str, Any]) -> tuple[list[FittedRegion], list[str]]:
    return [FittedRegion.restored(region) for region in stored["regions"]], stored["notes"]


def _position(region: Region, first_frame: int) -> Position:
    frames, depth, lines = region.inside.shape
    return Position(
        first_frame=first_frame + int(region.box.frames.start),
        first_sample=int(region.box.depth.start),
        first_line=int(region.box.lines.start),
        frames=frames,
        depth_samples=depth,
        lines=lines,
    )
