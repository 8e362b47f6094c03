"""Parametric maps of scans and of bare envelopes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from numbers import Integral

import numpy as np
import torch
from torch import Tensor

from qusnet.arrays import Array, device_for, like
from qusnet.errors import InputError
from qusnet.scan.cell import measure_cell
from qusnet.scan.gain import reference_gain
from qusnet.scan.geometry import Geometry
from qusnet.scan.masks.mask import labels_of, present_labels
from qusnet.scan.reference import check_reference
from qusnet.scan.scan import Scan
from qusnet.scan.signal import magnitude
from qusnet.scan.sizes import Size, in_samples
from qusnet.stats.kernels.layout import strided
from qusnet.stats.maps import Average, Frames, MapPlan, map_chunks
from qusnet.stats.patches import checked_patches, envelope_tensor
from qusnet.stats.sums import Estimates

DEFAULT_WINDOW = "10cells"


def label_frames(mask: Array, shape: Sequence[int]) -> np.ndarray:
    """A mask as (frames or 1, depth, lines) uint8 labels, checked against the data's `shape`."""
    values = mask.cpu().numpy() if isinstance(mask, Tensor) else np.asarray(mask)
    if values.shape not in (tuple(shape), tuple(shape[1:]), (1, *shape[1:])):
        raise InputError(f"the mask's shape {values.shape} does not fit the data's {tuple(shape)}")
    return labels_of(values).reshape(-1, *shape[1:])


def labels_for(labels: np.ndarray, frames: slice, device: torch.device) -> Tensor:
    return torch.tensor(np.ascontiguousarray(labels[frames] if len(labels) > 1 else labels)).to(device)


def gain_for(scan: Scan, compensate: bool = True, reference: Scan | None = None) -> Tensor | None:
    """What a scan is divided by along depth: a reference phantom's amplitude, its own trend, or nothing."""
    if reference is None:
        return scan.depth_gain if compensate else None
    check_reference(scan, reference)
    return reference_gain(reference.surveyed_envelope, reference.cell)


def corrected_frames(scan: Scan, frames: slice, device: torch.device, gain: Tensor | None) -> Frames:
    corrected = scan.corrected(frames, device, gain)
    return Frames(magnitude(corrected.signal), None if corrected.valid.all() else corrected.valid, corrected.clipped)


@dataclass(frozen=True)
class MapSettings:
    """See `parametric_maps`."""

    window: Size | None = None
    stride: int | Sequence[int] = 1
    min_valid: float = 0.5
    compound: int = 1
    exponent: float = 1.0
    compensate: bool = True
    reference: Scan | None = None


class Mapping:
    """Maps of one scan or (frames, depth, lines) envelope, as an iterator over runs of frames."""

    def __init__(
        self,
        data: Scan | Tensor,
        names: str | Iterable[str],
        settings: MapSettings,
        mask: Array | None,
        device: torch.device,
    ) -> None:
        self.data, self.settings, self.device = data, settings, device
        self.labels = None if mask is None else label_frames(mask, data.shape)
        self.plan = MapPlan(
            (names,) if isinstance(names, str) else tuple(names),
            self._windows(),
            _triple(settings.stride),
            settings.min_valid,
            settings.exponent,
        )
        self.plan.check(data.shape)
        if settings.reference is not None and not isinstance(data, Scan):
            raise InputError("normalising by a reference needs a Scan, not a bare envelope")
        self.gain = gain_for(data, settings.compensate, settings.reference) if isinstance(data, Scan) else None

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(strided(size, step) for size, step in zip(self.data.shape, self.plan.stride, strict=True))

    def _windows(self) -> list[tuple[int, int, int]]:
        data, settings = self.data, self.settings
        if not isinstance(settings.compound, Integral) or not 1 <= settings.compound <= 32:
            raise InputError(f"compound is a number of windows from 1 to 32, not {settings.compound}")
        if isinstance(data, Scan):
            geometry, cell = data.geometry, lambda: data.cell
        else:
            geometry, cell = Geometry(), cache(lambda: measure_cell(self._surveyed(data)))
        size = settings.window if settings.window is not None else "1pulse" if settings.compound > 1 else DEFAULT_WINDOW
        windows = [
            in_samples(size, geometry, cell, data.shape[1] / 2, times) for times in range(1, settings.compound + 1)
        ]
        if settings.window is None:  # the default shrinks to fit
            windows = [(1, min(depth, data.shape[1]), min(lines, data.shape[2])) for _, depth, lines in windows]
        return windows

    def _surveyed(self, envelope: Tensor) -> Tensor:
        frames = slice(None, None, len(envelope) // 8 + 1)
        inside = (
            None
            if self.labels is None
            else labels_for(self.labels, frames, envelope.device).expand_as(envelope[frames])[None]
        )
        return checked_patches(envelope[frames][None].contiguous(), inside)[0].rows.view_as(envelope[frames])

    def _read(self, label: int, run: slice) -> Frames:
        if isinstance(self.data, Scan):
            frames = corrected_frames(self.data, run, self.device, self.gain)
        else:
            frames = Frames(self.data[run].to(self.device))
        if self.labels is None:
            return frames
        inside = labels_for(self.labels, run, self.device).eq(label).expand_as(frames.envelope)
        return Frames(frames.envelope, inside if frames.valid is None else inside & frames.valid, frames.clipped)

    def __iter__(self) -> Iterator[Estimates]:
        """Each label is mapped apart, so that no window mixes two."""
        labels = [1] if self.labels is None else present_labels(self.labels) or [1]
        streams = [map_chunks(partial(self._read, label), self.data.shape, self.plan, self.device) for label in labels]
        step, done = self.plan.stride, 0
        for maps in streams[0]:
            count = len(next(iter(maps.values()), ()))
            for label, stream in zip(labels[1:], streams[1:], strict=True):
                assert self.labels is not None
                own = (
                    labels_for(self.labels[:: step[0], :: step[1], :: step[2]], slice(done, done + count), self.device)
                    == label
                )
                maps = {name: torch.where(own, values, maps[name]) for name, values in next(stream).items()}
            done += count
            yield maps


def _triple(stride: int | Sequence[int]) -> tuple[int, int, int]:
    steps = list(stride) if isinstance(stride, Sequence | np.ndarray) else [stride] * 2
    if len(steps) not in (2, 3) or not all(isinstance(step, Integral) and 1 <= step < 1 << 30 for step in steps):
        raise InputError(f"a stride is one, two or three positive whole numbers of samples, not {stride!r}")
    return int(steps[0]) if len(steps) == 3 else 1, int(steps[-2]), int(steps[-1])


def collect(chunks: Iterable[Estimates], frames: int, average: bool, source: Array) -> dict[str, Array]:
    """Join runs of maps into (frames, rows, columns) arrays of the kind that `source` is, or their mean over frames."""
    if average:
        mean = Average()
        for maps in chunks:
            mean.add(maps)
        return {name: like(source, values) for name, values in mean.result().items()}
    whole: Estimates = {}
    home, done = source.device if isinstance(source, Tensor) else "cpu", 0
    for maps in chunks:
        for name, values in maps.items():
            if len(values) == frames:
                whole[name] = values
                continue
            if name not in whole:
                whole[name] = values.new_empty(frames, *values.shape[1:], device=home)
            whole[name][done : done + len(values)] = values
        done += len(next(iter(maps.values()), ()))
    return {name: like(source, values) for name, values in whole.items()}


def parametric_maps(
    scan_or_envelope: Scan | Array,
    names: str | Iterable[str],
    window: Size | None = None,
    stride: int | Sequence[int] = 1,
    mask: Array | None = None,
    *,
    min_valid: float = 0.5,
    compound: int = 1,
    average: bool = False,
    exponent: float = 1.0,
    compensate: bool = True,
    reference: Scan | None = None,
    device: str | None = None,
) -> dict[str, Array]:
    """Estimate parameters in a window centred on each sample; borders are mirrored.

    A bare envelope gets the textbook estimators and nothing else. A `Scan` also loses its DC offset and depth gain, and
    its padding is kept out of the windows.

    Args:
        scan_or_envelope: A `Scan`, or a (depth, lines) or (frames, depth, lines) linear envelope.
        names: Statistics, such as ``nakagami_m`` or ``hk_log10_alpha``. ``flags`` gives the bits of `Flag`.
        window: Samples, or text such as ``3mm``, ``8cells`` or ``3pulses``; three sizes also span frames.
            The default is 10 x 10 measured resolution cells.
        stride: Keep every n-th window, along depth and lines, or along each of two or three axes.
        mask: Samples outside it never enter a window, nor do windows mix its labels. A 2D mask serves every frame.
        min_valid: The least fraction of a window that must be valid; otherwise its values are NaN.
        compound: Average the maps of windows 1 to n times `window`, which is then one pulse length by default.
        average: Return the mean over frames, (rows, columns).
        exponent: ``snr``, ``skewness`` and ``kurtosis`` are taken of the envelope to this power.
        compensate: Whether a Scan's depth gain is removed.
        reference: A uniform phantom, scanned with the same settings, whose amplitude at each depth becomes the unit.
        device: Where to compute. By default a tensor's own device, and for NumPy a GPU if there is one.

    Returns:
        Maps by name, with the input's axes.
    """
    settings = MapSettings(window, stride, min_valid, compound, exponent, compensate, reference)
    data: Scan | Tensor = scan_or_envelope
    source, single = scan_or_envelope, False
    if isinstance(data, Scan):
        source = data.source
    else:
        data = envelope_tensor(scan_or_envelope)
        if data.ndim not in (2, 3):
            raise InputError(f"an envelope is (depth, lines) or (frames, depth, lines); got shape {tuple(data.shape)}")
        single, data = data.ndim == 2 and not average, data.view(-1, *data.shape[-2:])
    mapping = Mapping(data, names, settings, mask, device_for(source, device))
    maps = collect(mapping, mapping.shape[0], average, source)
    return {name: values[0] for name, values in maps.items()} if single else maps
