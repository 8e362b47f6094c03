"""The size of a scan's regions, the bands of depth that they lie in, and the corrected samples there."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from qusnet.errors import InputError
from qusnet.scan.chunks import frame_runs
from qusnet.scan.masks.mask import Mask
from qusnet.scan.prepared import Prepared
from qusnet.scan.reference import flat_by_label, gain_for
from qusnet.scan.scan import Scan
from qusnet.scan.sizes import in_samples

# Both defaults hold about 300 resolution cells, as the paper's cylinders do.
_CYLINDER, _RECTANGLE = "6.8x8x6.8cells", "17cells"
_THREE_DEPTHS_FROM = 4  # region lengths; bands at the quarters of less would overlap
_SLAB_SAMPLES = 1 << 28  # in all the slabs of one pass, at nine bytes each
_KEPT_SAMPLES = 1 << 24  # a scan's prepared frames are kept up to about 150 MB in single precision


class RegionSize(NamedTuple):
    """In samples. One slice makes a rectangle."""

    slices: int
    depth: int
    lines: int


class Band(NamedTuple):
    """The rows of a scan at one depth."""

    name: str
    rows: slice


@dataclass(frozen=True)
class Slab:
    """A band's corrected (frames, rows, lines) `envelope`, which is NaN where it has no echo.

    `flat` is the same without each medium's own uneven brightness.
    """

    band: Band
    envelope: NDArray
    flat: NDArray
    clipped: NDArray


def region_size(scan: Scan, given: str | None) -> RegionSize:
    """From a `Size`, or the default. A scan that is no volume, or thinner than a cylinder, gets rectangles."""
    frames, depth, lines = scan.shape
    size = None
    if given or scan.slice_pitch:
        size = _cylinder(scan, given or _CYLINDER)
    if size is None or size.slices > frames:
        size = _rectangle(scan, given)
    if size.depth > depth or size.lines > lines:
        raise InputError(f"a region ({size.depth} x {size.lines} samples) is larger than the scan ({depth} x {lines})")
    return size


def _in_samples(scan: Scan, size: str) -> RegionSize:
    """At the scan's middle depth."""
    return RegionSize(*in_samples(size, scan.geometry, lambda: scan.cell, scan.shape[1] / 2))


def _cylinder(scan: Scan, text: str) -> RegionSize:
    """A size that spans no slices of a volume gets as many as make its cross-section round."""
    size = _in_samples(scan, text)
    if size.slices > 1 or not scan.slice_pitch:
        return size
    line_spacing = scan.geometry.line_spacing(scan.shape[1] / 2) or scan.slice_pitch
    return size._replace(slices=max(round(size.lines * line_spacing / scan.slice_pitch), 1))


def _rectangle(scan: Scan, given: str | None) -> RegionSize:
    """Only the default shrinks to fit the scan."""
    if given:
        return _in_samples(scan, given)._replace(slices=1)
    size = _in_samples(scan, _RECTANGLE)
    _, depth, lines = scan.shape
    return RegionSize(slices=1, depth=min(size.depth, depth), lines=min(size.lines, lines))


def depth_bands(scan: Scan, occupied: slice, length: int, depths: Sequence[float] | None) -> list[Band]:
    """Bands of `length` rows, centred on `depths` in metres, or else spread over the rows that media occupy."""
    centres = _spread(occupied, length) if depths is None else _at_depths(scan, depths, length)
    bands = []
    for name, centre in centres.items():
        top = min(max(round(centre - length / 2), 0), scan.shape[1] - length)
        bands.append(Band(name, slice(top, top + length)))
    return bands


def _spread(occupied: slice, length: int) -> dict[str, float]:
    extent = occupied.stop - occupied.start
    names = ["shallow", "middle", "deep"] if extent >= _THREE_DEPTHS_FROM * length else ["middle"]
    return {name: occupied.start + extent * number / (len(names) + 1) for number, name in enumerate(names, 1)}


def _at_depths(scan: Scan, depths: Sequence[float], length: int) -> dict[str, float]:
    step, start = scan.geometry.depth_step, scan.geometry.start_depth
    if not step:
        raise InputError("depths need the scan's fs (--fs)")
    rows = scan.shape[1]
    margin = length / 2 - 1  # a band that is out by up to one row is moved in
    centres = {}
    for depth in depths:
        name = f"{depth * 1e3:g} mm"
        centres[name] = (depth - start) / step
        if not margin <= centres[name] <= rows - margin:
            raise InputError(
                f"a region at {name} would leave the scan, "
                f"which spans {start * 1e3:.3g} to {(start + step * rows) * 1e3:.3g} mm"
            )
    return centres


class SlabReader:
    """Corrects a scan's frames once for all its bands.

    Which frames the picture and the model need is known only when the regions are placed, so it holds on to them all,
    if the scan is small enough.
    """

    def __init__(self, scan: Scan, device: torch.device, compensate: bool) -> None:
        self.scan = scan
        self._device = device
        self._compensate = compensate
        self._keeps_frames = math.prod(scan.shape) <= _KEPT_SAMPLES
        self._kept: dict[range, Prepared] = {}

    def slabs(self, bands: Sequence[Band], mask: Mask) -> Iterator[Slab]:
        """Of bands of one length. Only if they do not fit in memory together is the scan passed through again."""
        if not bands:
            return
        frames, _, lines = self.scan.shape
        length = bands[0].rows.stop - bands[0].rows.start
        shape = (frames, length, lines)
        at_once = _SLAB_SAMPLES // math.prod(shape)
        if not at_once:
            raise InputError(
                f"{frames} x {length} x {lines} samples at one depth are too many; choose some frames with --frames"
            )
        for first in range(0, len(bands), at_once):
            yield from self._one_pass(bands[first : first + at_once], shape, mask)

    def _one_pass(self, bands: Sequence[Band], shape: tuple[int, int, int], mask: Mask) -> list[Slab]:
        gain = gain_for(self.scan, self._compensate)
        slabs = [
            Slab(band, np.empty(shape, np.float32), np.empty(shape, np.float32), np.zeros(shape, bool))
            for band in bands
        ]
        for run in frame_runs(self.scan.shape, self._device):
            prepared = self.scan.prepared(run, self._device)
            if self._keeps_frames:
                self._kept[run] = prepared.afresh()
            corrected = prepared.divided_by(gain)
            envelope = corrected.envelope_or_nan
            flat = flat_by_label(self.scan, corrected, mask, run) if self._compensate else envelope
            for slab in slabs:
                slab.flat[run.start : run.stop] = flat[:, slab.band.rows].cpu()
                slab.envelope[run.start : run.stop] = envelope[:, slab.band.rows].cpu()
                if corrected.clipped is not None:
                    slab.clipped[run.start : run.stop] = corrected.clipped[:, slab.band.rows].cpu()
        return slabs

    def frame(self, number: int) -> Prepared:
        """One whole frame, with its depth gain."""
        for run, frames in self._kept.items():
            if number in run:
                row = number - run.start
                return frames[row : row + 1]
        return self.scan.prepared(range(number, number + 1), self._device)
