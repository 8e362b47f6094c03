"""The regions of one scan: each medium's at each depth, with their samples."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from qusnet.errors import InputError, unknown
from qusnet.scan.masks.mask import Mask
from qusnet.scan.prepared import Prepared
from qusnet.scan.scan import Scan
from qusnet.study.bands import Band, RegionSize, Slab, SlabReader, depth_bands, region_size
from qusnet.study.regions import Region, cylinders, disc, sectors, whole
from qusnet.study.settings import WHOLE, StudySettings

MAX_REGION_SAMPLES = 1 << 25  # in a region's box; fitting holds several copies of them in double precision
_MOSTLY = 0.5


@dataclass(frozen=True)
class PlacedRegion:
    """A region in a scan's own rows, with its samples.

    Attributes:
        depth: The name of its band.
        envelope: Of its box, flattened but with its own mean power, and NaN outside the region.
        saturation: The share of its samples at the converter's limits.
    """

    medium: str
    depth: str
    region: Region
    envelope: NDArray
    saturation: float


@dataclass(frozen=True)
class Placement:
    """Where a scan's regions lie, and the frame to show them on, which is number `frame_number`."""

    scan: Scan
    regions: list[tuple[str, Region]]
    """Each with its medium."""
    frame_number: int
    frame: Prepared


def place_regions(reader: SlabReader, mask: Mask, settings: StudySettings) -> tuple[list[PlacedRegion], list[str]]:
    """A scan's regions, and a note for each medium and depth that has none."""
    for name in settings.sectors:
        if name not in mask.names.values():
            raise unknown("medium", name, mask.names.values())
    scan = reader.scan
    rows = np.flatnonzero(mask.labels.any((0, 2)))
    occupied = slice(int(rows[0]), int(rows[-1]) + 1)
    if settings.size == WHOLE:
        size = None
        bands = [Band("all", occupied)]
    else:
        size = region_size(scan, settings.size)
        bands = depth_bands(scan, occupied, size.depth, settings.depths)

    random = np.random.default_rng(settings.seed)
    placed, notes = [], []
    for slab in reader.slabs(bands, mask):
        has_echo = ~np.isnan(slab.envelope)
        for label, name in mask.names.items():
            own = mask.labels[:, slab.band.rows] == label
            medium = own & has_echo
            regions = whole(medium) if size is None else _shapes(scan, name, medium, size, settings, random)
            if not regions:
                is_silent = medium.sum() < _MOSTLY * np.broadcast_to(own, medium.shape).sum()
                why = ", where it is mostly padding or noise (see --min-snr)" if is_silent else ""
                notes.append(f"no region of {name} fits at the {slab.band.name} depth{why}")
            placed += [_with_samples(name, region, slab) for region in regions]
    return placed, notes


def _shapes(
    scan: Scan, name: str, medium: NDArray, size: RegionSize, settings: StudySettings, random: np.random.Generator
) -> list[Region]:
    """Cylinders, or sectors of as many samples if those are asked for or no cylinder fits."""
    section = disc(size.slices, size.lines)
    if name not in settings.sectors:
        regions = cylinders(medium, section, settings.regions, random)
        if regions:
            return regions
    slice_pitch = scan.slice_pitch or 1
    line_spacing = scan.geometry.line_spacing(scan.shape[1] / 2) or slice_pitch
    count = int(section.sum()) * size.depth
    return sectors(medium, count, settings.regions, aspect=slice_pitch / line_spacing)


def _with_samples(medium: str, region: Region, slab: Slab) -> PlacedRegion:
    """From a region in the slab's rows."""
    if region.inside.size > MAX_REGION_SAMPLES:
        raise InputError(
            f"{medium} spans {region.inside.size:,} samples, "
            f"and a region may have {MAX_REGION_SAMPLES:,}; give a --size"
        )
    envelope, flat = (np.where(region.inside, each[region.box], np.nan) for each in (slab.envelope, slab.flat))
    power, flat_power = (np.nanmean(np.square(each, dtype=float)) for each in (envelope, flat))
    return PlacedRegion(
        medium=medium,
        depth=slab.band.name,
        region=region.lowered(slab.band.rows.start),
        envelope=flat * np.float32(np.sqrt(power / flat_power) if flat_power else 1),
        saturation=float(slab.clipped[region.box][region.inside].mean()),
    )


def placement_of(reader: SlabReader, placed: Sequence[PlacedRegion]) -> Placement:
    """With the frame that crosses the most regions."""
    media = list(dict.fromkeys(each.medium for each in placed))
    crossing = np.zeros((len(media), reader.scan.shape[0]))  # regions, by medium and frame
    for each in placed:
        crossing[media.index(each.medium), each.region.box.frames] += each.region.inside.any((1, 2))
    number = int(np.sqrt(crossing).sum(0).argmax())  # the root favours a frame that shows every medium
    regions = [(each.medium, each.region) for each in placed]
    return Placement(reader.scan, regions, number, reader.frame(number))
