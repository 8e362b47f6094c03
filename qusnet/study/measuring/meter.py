"""Measuring every region of a scan while its frames pass through a pipeline of maps."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from torch import Tensor

from qusnet.mapping.pipeline import Chunk, MapPipeline
from qusnet.mapping.windows import WindowSettings, WindowSource
from qusnet.quantities import DENSITY, ENDINGS, HIGH, LOW, OF_FORM_FACTOR, SIGNAL_TO_NOISE, SPECTRAL
from qusnet.scan.masks.mask import Mask, whole_scan
from qusnet.scan.prepared import Prepared
from qusnet.scan.scan import Scan
from qusnet.stats.catalogue import described
from qusnet.stats.correlation import influence_on_x
from qusnet.stats.intervals import UNKNOWN, Estimate
from qusnet.stats.sums import Estimates
from qusnet.study.measuring.counting import Counter, RegionCount
from qusnet.study.measuring.estimates import NO_ECHO, Estimator, Measured, has_statistics, needs_opinion
from qusnet.study.measuring.map_means import MapMean
from qusnet.study.measuring.opinion import mean_within, opinion_of, shipped_maps, source_of_opinions
from qusnet.study.measuring.sampler import Sampler, Turns
from qusnet.study.measuring.view import RegionView, Window

_OPINION_FRAMES = 4  # the model's errors are mostly the same in every frame, so more would add little
_SHARED_MARGINS = {"nakagami_m": 0.06}  # 90%, of a network's mean over any region; as measured for `maps`
_LEAST_ANSWERED = 0.5  # of a region's echoes; the mean of less would be that of its brighter or coarser part
_NO_BAND = "none: too little of the region has a usable band"
_NO_FORM_FACTOR = "none: too little of the region has scatterers that this band can size"
_OF_WINDOWS = ("entropy", "t_statistic", "t_statistic_moment", SIGNAL_TO_NOISE)


def is_pooled(name: str) -> bool:
    """Whether a statistic has a value for a whole region. Entropy and T change with the number of samples."""
    return name not in _OF_WINDOWS and not name.endswith("_at_bound")


class Reading(NamedTuple):
    """One quantity of one region.

    Attributes:
        frame: Its number in the file, or None for all frames together.
        name: As it was asked for, which is a map's name in the pipeline if there is one.
        left_out: The share of the region that is padding, noise or dead lines.
        clipped: The share of the rest that lay at the converter's limits.
    """

    region: str
    frame: int | None
    name: str
    unit: str
    measured: Measured
    frames: int
    samples: int
    left_out: float
    clipped: float

    @property
    def columns(self) -> dict[str, object]:
        """As every table of regions has them."""
        estimate, method, effective_samples = self.measured
        return {
            **estimate._asdict(),
            "unit": self.unit,
            "method": method,
            "left_out": self.left_out,
            "clipped": self.clipped,
            "frames": self.frames,
            "samples": self.samples,
            "effective_samples": effective_samples,
        }


@dataclass
class _Group:
    """The frames of one region that are measured together."""

    sampler: Sampler
    opinion_turns: Turns
    count: RegionCount
    opinions: list[Estimate] = field(default_factory=list)
    means: dict[str, MapMean] = field(default_factory=dict)


class RegionMeter:
    """Watches a pipeline, and holds the `readings` once that has run.

    A name is measured as the mean of its map if anything but a window makes that, or if it has no pooled value. Any
    other is estimated from the region's samples, whether or not the pipeline maps it. Scatterer density comes from
    the `counter`.
    """

    def __init__(
        self,
        pipeline: MapPipeline,
        mask: Mask | None,
        names: Iterable[str],
        settings: WindowSettings,
        estimator: str = "best",
        per_frame: bool = False,
        counter: Counter | None = None,
    ) -> None:
        assert isinstance(pipeline.data, Scan)
        self._pipeline, self._scan = pipeline, pipeline.data
        self._settings, self._estimator, self._per_frame = settings, estimator, per_frame
        self._names, self._counter = list(names), counter
        self._quantities = {
            name: pipeline.origins.get(name, (None, name))[1] for name in self._names if name != DENSITY
        }
        self._pooled = {name: own for name, own in self._quantities.items() if not self._is_of_map(name)}
        self._averaged = [
            name + ending
            for name in self._quantities.keys() - self._pooled.keys()
            for ending in ENDINGS
            if name + ending in pipeline.origins
        ]
        self._gain = settings.gain(self._scan)
        wants_opinions = settings.compensate and needs_opinion(self._pooled.values(), estimator)
        self._opinions = source_of_opinions(self._scan) if wants_opinions else None

        mask = mask or whole_scan(self._scan.shape)
        self._regions = mask.names
        self._views = {label: RegionView(self._scan, mask.labels == label, settings.compensate) for label in mask.names}
        self._groups: dict[int, _Group] = {}
        self._readings: dict[int, list[Reading]] = {label: [] for label in mask.names}
        pipeline.watchers.append(self._add)

    @property
    def readings(self) -> list[Reading]:
        """By region, then by frame, then as the names were given."""
        return [reading for of_region in self._readings.values() for reading in of_region]

    def _is_of_map(self, name: str) -> bool:
        source, quantity = self._pipeline.origins.get(name, (None, name))
        return not isinstance(source, WindowSource | None) or not is_pooled(quantity)

    def _unit(self, name: str) -> str:
        source, quantity = self._pipeline.origins.get(name, (None, name))
        return source.unit(quantity) if source else described(quantity).unit

    def _group(self, label: int, number: int) -> _Group:
        """That which the frame belongs to. A region's first frame opens it."""
        if label not in self._groups:
            view = self._views[label]
            later = range(number, number + 1 if self._per_frame else self._scan.shape[0], self._pipeline.stride[0])
            frames = [frame for frame in later if view.areas[frame]]
            means = {name: MapMean() for name in self._averaged}
            self._groups[label] = _Group(
                Sampler(view, frames), Turns(frames, _OPINION_FRAMES), RegionCount(view.is_small), means=means
            )
        return self._groups[label]

    def _add(self, chunk: Chunk, maps: Estimates) -> None:
        frames = chunk.frames[chunk.centres]
        corrected = chunk.frames.divided_by(self._gain)[chunk.centres]
        labels = chunk.labels_of(chunk.centres)

        def within(name: str, row: int, label: int) -> Tensor:
            if labels is None:
                return maps[name][row]
            own = labels[row if len(labels) > 1 else 0, :: chunk.stride[1], :: chunk.stride[2]]
            return maps[name][row][own == label]

        for label, view in self._views.items():
            if not view.areas[chunk.numbers].any():
                continue
            for row, frame in enumerate(view.frames(corrected, chunk.numbers)):
                number = chunk.numbers[row]
                if not view.areas[number]:
                    continue
                group = self._group(label, number)
                group.sampler.add(number, frame)
                for name, mean in group.means.items():
                    mean.add(within(name, row, label))
                if frame.used.any() and group.opinion_turns.takes(number):
                    self._ask_networks(group, frames[row : row + 1], view.box, frame.used)
                if number == group.sampler.frames[-1]:
                    self._close(label)

    def _ask_networks(self, group: _Group, frame: Prepared, box: Window, used: Tensor) -> None:
        if self._opinions:
            group.opinions.append(mean_within(self._opinions, frame, box, used))
        if self._counter:
            is_answered = self._opinions is not None and self._counter.model is shipped_maps()
            alpha = group.opinions[-1] if is_answered else mean_within(self._counter.of_alpha, frame, box, used)
            group.count.add(alpha, self._counter.beam.volumes[box][used.cpu()])

    def _close(self, label: int) -> None:
        group = self._groups.pop(label)
        sampler = group.sampler
        measured = self._measured(group)
        for name in self._names:
            reading = Reading(
                region=self._regions[label],
                frame=self._scan.layout.first_frame + sampler.frames[0] if self._per_frame else None,
                name=name,
                unit=self._unit(name),
                measured=measured[name],
                frames=len(sampler.frames),
                samples=sampler.count,
                left_out=1 - sampler.count / sampler.area,
                clipped=sampler.clipped / max(sampler.count, 1),
            )
            self._readings[label].append(reading)

    def _measured(self, group: _Group) -> dict[str, Measured]:
        speckle = group.sampler.speckle() if group.sampler.count else None
        if speckle is None or not has_statistics(speckle):
            found = dict.fromkeys(self._names, NO_ECHO)
            if SIGNAL_TO_NOISE in found:  # which says how faint the echoes are
                found[SIGNAL_TO_NOISE] = self._of_map(SIGNAL_TO_NOISE, group, group.sampler.area)
            return found
        estimate = Estimator(speckle, self._estimator, opinion_of(group.opinions), self._settings.exponent)
        in_independent_frames = speckle.count / speckle.correlation.of_frames(influence_on_x)
        counted = {DENSITY: group.count.density(self._counter)} if self._counter else {}
        return counted | {
            name: estimate(quantity) if name in self._pooled else self._of_map(name, group, in_independent_frames)
            for name, quantity in self._quantities.items()
        }

    def _of_map(self, name: str, group: _Group, samples: float) -> Measured:
        """A network's errors are shared over a region and its frames, so its own bounds are averaged as they are."""
        source, quantity = self._pipeline.origins[name]
        method = f"mean from {source.title}"
        mean, sampler = group.means[name], group.sampler
        if quantity in SPECTRAL and mean.count * sampler.area < _LEAST_ANSWERED * mean.pixels * sampler.count:
            return Measured(UNKNOWN, _NO_FORM_FACTOR if quantity in OF_FORM_FACTOR else _NO_BAND)
        if name + LOW in group.means and name + HIGH in group.means:
            return Measured(Estimate(*(group.means[name + ending].value for ending in ENDINGS)), method)
        if not source.scatter_shows_error(quantity):
            return Measured(UNKNOWN._replace(value=mean.value), method)
        windows, shared_margin = samples / source.footprint, _SHARED_MARGINS.get(quantity, 0.0)
        return Measured(mean.estimate(windows, described(quantity), shared_margin), method)
