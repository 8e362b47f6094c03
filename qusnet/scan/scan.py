"""A scan and its physics."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from qusnet.arrays import Array, as_tensor, like
from qusnet.errors import InputError, sizes_text, unknown
from qusnet.scan.cell import Cell, measure_cell
from qusnet.scan.chunks import frame_runs
from qusnet.scan.compression import refuse_picture
from qusnet.scan.dead_lines import bridged
from qusnet.scan.facts import checked_fact
from qusnet.scan.gains import Gains, measure_gains
from qusnet.scan.geometry import Geometry
from qusnet.scan.interpolation import RecordedLines
from qusnet.scan.kind import guess_signal
from qusnet.scan.layout import Layout
from qusnet.scan.preparation import Preparation
from qusnet.scan.prepared import Prepared
from qusnet.scan.screening import MIN_SNR
from qusnet.scan.signal import Spectrum, all_finite, analytic, magnitude, mean_spectrum
from qusnet.scan.stored import Stored
from qusnet.units import SOUND_SPEED, depth_per_sample

SIGNALS = ("rf", "iq", "envelope")
MAX_FRAME_SAMPLES = 1 << 26
_FEWEST_ROWS = 8
_LEAST_ECHO = 0.02  # of the samples of noise
_FRAMES_TRIED = 33  # in search of one that is not blank; odd, so that the middle one is among them
_CPU = torch.device("cpu")


class Scan:
    """Beamformed RF, IQ or a linear envelope, with whatever is known about it. Units are SI.

    What is measured from the samples is remembered, so make a new Scan after changing them.

    Args:
        data: (frames, depth, lines) or (depth, lines), as a NumPy array or a tensor. NaN is padding.
        signal: ``rf``, ``iq`` or ``envelope``; told from the data by default.
        fs: Sampling rate along depth.
        fc: Nominal centre frequency. Processing uses the measured one, but spectra take IQ as demodulated at this.
        pitch: Distance between lines at the probe's face.
        sound_speed: 1540 by default.
        depth_step: Depth per sample, as an alternative to `fs`.
        start_depth: Depth of the first sample.
        radius: Radius of curvature of a curvilinear probe.
        angle_step: Angle between lines: `pitch / radius` by default. Alone, it describes a phased array.
        slice_pitch: Distance between frames, which makes them a volume's slices.
        transmit_focus: Depth of the transmit focus, which only scatterer density needs.
        min_snr: Echoes fewer decibels above the noise than this are left out; 5 by default, and ``-inf`` keeps all.
        noise_scan: Frames recorded with the same settings and no echo. Otherwise noise is told from the scan itself.
        recorded_every: Only every n-th line was recorded, and the rest interpolated; told from the data by default.

    Attributes:
        facts: The numeric arguments that were given, by name.
        notes: What a reader assumed.
        source: The (frames, depth, lines) samples, which may still be on disk.
        layout: How they lie in their file. Masks come in, and maps go out, through it.
        recorded_gain: (frames, depth) gain in dB that the scanner applied, if its file records that.
    """

    def __init__(
        self,
        data: Array,
        signal: str | None = None,
        *,
        fs: float | None = None,
        fc: float | None = None,
        pitch: float | None = None,
        sound_speed: float | None = None,
        depth_step: float | None = None,
        start_depth: float | None = None,
        radius: float | None = None,
        angle_step: float | None = None,
        slice_pitch: float | None = None,
        transmit_focus: float | None = None,
        min_snr: float | None = None,
        noise_scan: "Scan | Array | None" = None,
        recorded_every: int | None = None,
    ) -> None:
        given = {
            "fs": fs,
            "fc": fc,
            "pitch": pitch,
            "sound_speed": sound_speed,
            "depth_step": depth_step,
            "start_depth": start_depth,
            "radius": radius,
            "angle_step": angle_step,
            "slice_pitch": slice_pitch,
            "transmit_focus": transmit_focus,
            "min_snr": min_snr,
            "recorded_every": recorded_every,
        }
        self.facts = {name: checked_fact(name, value) for name, value in given.items() if value is not None}
        self.notes: list[str] = []
        self.source = _frames_of(data)
        self.shape: tuple[int, int, int] = tuple(self.source.shape)
        self.layout = Layout(self.shape, axes=(0, 1, 2))
        self.recorded_gain: NDArray | None = None
        self.signal = self._kind(signal)
        self.noise_scan = None if noise_scan is None else self._checked_noise(noise_scan)

        self.fc = self.facts.get("fc")
        self.sound_speed = self.facts.get("sound_speed", SOUND_SPEED)
        self.geometry = _geometry_of(self.facts, self.sound_speed)
        self.fs = self.facts.get("fs")
        if self.fs is None and self.geometry.depth_step:
            self.fs = self.sound_speed / 2 / self.geometry.depth_step

    def __repr__(self) -> str:
        facts = "".join(f", {name}={value:.4g}" for name, value in self.facts.items())
        return f"Scan({self.signal}, {' x '.join(map(str, self.shape))}{facts})"

    def _kind(self, signal: str | None) -> str:
        frame = self._telling_frame()
        if signal is None:
            return guess_signal(frame)
        signal = str(signal).lower()
        if signal not in SIGNALS:
            raise unknown("signal", signal, SIGNALS)
        if (signal == "iq") != (frame.dtype.kind == "c"):
            raise InputError(f"signal={signal} needs {'complex' if signal == 'iq' else 'real'} data, and these are not")
        if signal == "envelope":
            refuse_picture(frame, is_said_to_be_linear=True)
            if (frame < 0).any():
                raise InputError("an envelope cannot be negative; if these are RF data, give signal=rf")
        return signal

    def _checked_noise(self, noise: "Scan | Array") -> "Scan":
        noise = noise if isinstance(noise, Scan) else Scan(noise, self.signal)
        if (noise.signal, noise.shape[1:]) != (self.signal, self.shape[1:]):
            raise InputError(
                f"the scan of noise ({noise.signal}, {sizes_text(noise.shape[1:])}) must be recorded like the scan "
                f"({self.signal}, {sizes_text(self.shape[1:])})"
            )
        return noise

    def _telling_frame(self) -> NDArray:
        """The (depth, lines) frame nearest the middle that is not blank, as dropped frames are. NaN becomes 0."""
        count = self.shape[0]
        spread = np.linspace(0, count - 1, min(count, _FRAMES_TRIED)).round().astype(int)
        for index in sorted(spread.tolist(), key=lambda index: abs(index - count // 2)):
            frame = np.nan_to_num(self.raw(slice(index, index + 1))[0].cpu().numpy())
            if (frame != frame[0, 0]).any():
                break
        return frame

    # Where the samples are

    @property
    def pitch(self) -> float | None:
        return self.geometry.pitch

    @property
    def slice_pitch(self) -> float | None:
        return self.geometry.slice_pitch

    @cached_property
    def positions(self) -> tuple[NDArray, NDArray] | None:
        """Lateral position and depth in metres of each (depth, lines) sample, or None if the geometry is unknown."""
        if self.layout.positions is not None or not self.geometry.known:
            return self.layout.positions
        _, depth, lines = self.shape
        return self.geometry.positions(np.arange(depth)[:, None], np.arange(lines), lines)

    @property
    def image_layout(self) -> Layout:
        """How the scan lies in a NIfTI file: as in its own file if that has a header, and otherwise by its geometry."""
        return self.layout if self.layout.space else self.layout.as_image(self.geometry, self.positions)

    # The samples as they are stored

    @property
    def data(self) -> Array:
        """All the samples as stored, (frames, depth, lines)."""
        return self.source[:]

    def frames(self, start: int, stop: int) -> "Scan":
        """A scan of some of the frames."""
        if not 0 <= start < stop <= self.shape[0]:
            missing = start if start < 0 else stop - 1
            raise InputError(f"frame {missing} is not among the scan's {self.shape[0]} (counted from 0)")
        samples = self.source.run(start, stop) if isinstance(self.source, Stored) else self.source[start:stop]
        part = Scan(samples, self.signal, noise_scan=self.noise_scan, **self.facts)  # type: ignore[arg-type]
        part.notes = self.notes
        part.layout = replace(self.layout, first_frame=self.layout.first_frame + start)
        part.recorded_gain = None if self.recorded_gain is None else self.recorded_gain[start:stop]
        return part

    def raw(self, frames: slice) -> Tensor:
        """Some frames as a floating-point tensor, in which NaN is padding."""
        values = as_tensor(self.source[frames])
        if not all_finite(values) and values.isinf().any():
            raise InputError("the scan holds infinite values; pad with zeros or NaN instead")
        return values

    @cached_property
    def envelope(self) -> Array:
        """The plain linear envelope, (frames, depth, lines), with padding kept and no correction of any kind."""
        runs = (self.raw(slice(run.start, run.stop)) for run in frame_runs(self.shape, _CPU))
        return like(self.source, torch.cat([self._plain_envelope(raw) for raw in runs]))

    def _plain_envelope(self, raw: Tensor) -> Tensor:
        if self.signal != "rf":
            return magnitude(raw)
        envelope = magnitude(analytic(raw.nan_to_num(), wrap=True))
        return envelope.masked_fill_(raw.isnan(), torch.nan)

    # The samples made ready for statistics

    @cached_property
    def preparation(self) -> Preparation:
        recorded_every = self.facts.get("recorded_every")
        return Preparation(
            raw=self.raw,
            shape=self.shape,
            signal=self.signal,
            dtype=self.source.dtype,
            recorded_gain=self.recorded_gain,
            min_snr=self.facts.get("min_snr", MIN_SNR),
            recorded_every=None if recorded_every is None else int(recorded_every),
            noise=None if self.noise_scan is None else self.noise_scan.preparation.unscreened_survey,
        )

    def prepared(self, frames: range, device: torch.device) -> Prepared:
        """Consecutive frames, ready for statistics."""
        return self.preparation.frames(frames, device)

    # What is measured from them

    @property
    def survey(self) -> Prepared:
        """Evenly spaced frames, on which the scan's physics is measured."""
        return self.preparation.survey.frames

    @property
    def recorded_lines(self) -> RecordedLines:
        return self.preparation.survey.lines

    @cached_property
    def _echoes(self) -> Prepared:
        """The survey; with its noise, if there is too little else to measure."""
        survey = self.survey
        if survey.noise is None or survey.is_valid.sum() > _LEAST_ECHO * survey.noise.sum():
            return survey
        return Prepared(survey.signal, survey.is_recorded)

    @cached_property
    def cell(self) -> Cell:
        """The resolution cell, in samples."""
        lines = self.recorded_lines
        frames = bridged(self._echoes)
        own = slice(lines.first, None, lines.step)
        signal = None if self.signal == "envelope" else frames.signal[..., own]
        return measure_cell(frames.envelope_or_nan[..., own], signal).widened(lines.step)

    @cached_property
    def gains(self) -> Gains:
        return measure_gains(bridged(self._echoes), self.cell)

    @property
    def depth_gain(self) -> Tensor:
        """(depth,) trend of the amplitude, with a median of 1."""
        return self.gains.by_depth

    @cached_property
    def spectrum(self) -> Spectrum | None:
        """None for an envelope. The centroid of IQ is its distance from the carrier."""
        if self.signal == "envelope":
            return None
        echoes = self._echoes
        scaled = echoes.signal * echoes.is_valid / echoes.envelope_or_nan.nanmean()
        return mean_spectrum(scaled, self.cell.depth, one_sided=self.signal == "rf")


def _geometry_of(facts: dict[str, float], sound_speed: float) -> Geometry:
    depth_step, angle_step = facts.get("depth_step"), facts.get("angle_step")
    pitch, radius = facts.get("pitch"), facts.get("radius", 0.0)
    if depth_step is None and "fs" in facts:
        depth_step = depth_per_sample(facts["fs"], sound_speed)
    if angle_step is None and pitch and radius:
        angle_step = pitch / radius
    return Geometry(
        depth_step=depth_step,
        start_depth=facts.get("start_depth", 0.0),
        pitch=pitch,
        radius=radius,
        angle_step=angle_step,
        slice_pitch=facts.get("slice_pitch"),
    )


def _frames_of(data: Array) -> Any:
    """As (frames, depth, lines), without a copy."""
    array: Any = data
    if isinstance(data, Tensor):
        array = data.detach()
    elif not isinstance(data, Stored):
        array = np.asarray(data)
    if array.ndim not in (2, 3) or min(array.shape) == 0 or array.shape[-2] < _FEWEST_ROWS:
        raise InputError(
            f"a scan is (frames, depth, lines) or (depth, lines), at least {_FEWEST_ROWS} samples deep; "
            f"got shape {tuple(array.shape)}"
        )
    depth, lines = array.shape[-2:]
    if depth * lines > MAX_FRAME_SAMPLES:
        raise InputError(f"a frame of {depth} x {lines} samples is over the limit of {MAX_FRAME_SAMPLES:,}")
    return array[None] if array.ndim == 2 else array
