"""The law study: place regions in labelled scans, and fit every law to each."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from qusnet.errors import InputError
from qusnet.scan.entry import Entry
from qusnet.scan.masks.mask import Mask
from qusnet.stats.catalogue import lookup
from qusnet.stats.correlation import effective_samples
from qusnet.stats.posterior import MIN_SAMPLES, posterior_of
from qusnet.stats.sums import PatchSums
from qusnet.study.bands import SlabReader
from qusnet.study.fitting import ranked_fits
from qusnet.study.histograms import Example
from qusnet.study.placement import PlacedRegion, Placement, place_regions, placement_of
from qusnet.study.records import FittedRegion, Origin, Position
from qusnet.study.regions import Region
from qusnet.study.settings import StudySettings

ALL = "all"
"""The medium of a scan without a mask, and the diagnosis of one without a label."""
_STATISTICS = ("snr", "nakagami_m", "hk_log10_alpha", "hk_k", "hk_at_bound")


@dataclass
class Study:
    """Results so far, which `add` extends by one scan.

    Attributes:
        examples: The first region of each medium, with its samples.
        placement: Of the first scan's regions.
    """

    settings: StudySettings
    device: torch.device
    regions: list[FittedRegion] = field(default_factory=list)
    examples: dict[str, Example] = field(default_factory=dict)
    placement: Placement | None = None
    notes: list[str] = field(default_factory=list)

    def check(self, entries: Sequence[Entry]) -> None:
        """Open every row of a cohort, so that any fault shows before the long work."""
        if len(entries) < 2:
            return
        meanings: dict[int, str] = {}
        for entry in entries:
            _, mask = entry.open()
            if mask is None:
                continue
            for label, name in mask.names.items():
                is_named_by_number = str(label) in self.settings.names
                if is_named_by_number and meanings.setdefault(label, name) != name:
                    raise InputError(
                        f"{entry.where}: label {label} is {name} in this mask and {meanings[label]} in another; "
                        f"name them as --labels {name}=..."
                    )

    def add(self, entry: Entry) -> None:
        scan, mask = entry.open()
        with entry.blamed():
            if mask is None:
                mask = Mask(np.ones((1, *scan.shape[1:]), np.uint8), {1: ALL})
            is_first = self.placement is None
            reader = SlabReader(scan, self.device, self.settings.compensate, keep_frames=is_first)
            placed, notes = place_regions(reader, self._named(mask), self.settings)
            self.notes += [f"{entry.scan.name}: {note}" for note in notes]
            if not placed:
                noise = scan.survey.left_out.noise
                why = f", and {noise:.0%} of the scan is noise" if noise else ""
                raise InputError(f"no region fits{why}; give a smaller --size, other --depths, or --size whole")
            if is_first:
                self.placement = placement_of(reader, placed)
            for region in placed:
                self._fit(entry, region)

    def _named(self, mask: Mask) -> Mask:
        """With the user's names, which go by a label's own name or colour first, and then by its number."""
        wanted = {key.casefold(): name for key, name in self.settings.names.items()}
        names = {}
        for label, own in mask.names.items():
            names[label] = wanted.get(own.casefold()) or wanted.get(str(label), own)
        return Mask(mask.labels, names)

    def _fit(self, entry: Entry, placed: PlacedRegion) -> None:
        envelope = torch.from_numpy(placed.envelope).to(self.device)  # (frames, depth, lines)
        samples = envelope[~envelope.isnan()].double()
        sums = PatchSums(samples[None])
        if sums.count < MIN_SAMPLES or not sums.varies:
            self.notes.append(
                f"{entry.scan.name}: a region of {placed.medium} is constant or too small, and is left out"
            )
            return
        (fits,) = ranked_fits(sums, self.settings.families)
        effective = effective_samples(envelope / sums.rms[0])[None]
        origin = Origin(
            scan=entry.scan.name,
            patient=entry.patient,
            diagnosis=entry.label or ALL,
            medium=placed.medium,
            depth=placed.depth,
        )
        region = FittedRegion(
            number=len(self.regions),
            origin=origin,
            shape=placed.region.shape,
            position=_position(placed.region, first_frame=entry.frame or 0),
            samples=int(sums.count),
            saturation=placed.saturation,
            effective_samples=effective.item(),
            estimates=_estimates(sums, effective),
            fits=fits,
        )
        self.regions.append(region)
        if placed.medium not in self.examples:
            self.examples[placed.medium] = Example(region, samples.cpu().numpy())


def _estimates(sums: PatchSums, effective: Tensor) -> dict[str, float]:
    """Of one region with a (1,) number of `effective` samples."""
    estimates = {name: statistic(sums).item() for name, statistic in lookup(_STATISTICS).items()}
    for name, values in posterior_of(sums.standardised, effective).items():
        estimates[name.replace("hk_", "hk_posterior_")] = values.item()
    return estimates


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
