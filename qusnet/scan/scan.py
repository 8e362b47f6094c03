"""A scan and its physics."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from qusnet.arrays import Array, as_tensor, like
from qusnet.errors import InputError, unknown
from qusnet.scan import signal as signals
from qusnet.scan.cell import Cell, measure_cell
from qusnet.scan.gain import depth_gain
from qusnet.scan.geometry import Geometry
from qusnet.scan.kind import guess_signal, refuse_picture
from qusnet.scan.layout import Layout, Space
from qusnet.scan.stored import Stored

SIGNALS = ("rf", "iq", "envelope")
MAX_FRAME_SAMPLES = 1 << 26
LIMITS = {
    "fs": (1e5, 2e10, "hertz"),
    "fc": (2e4, 5e9, "hertz"),
    "sound_speed": (200, 1e4, "metres per second"),
    "depth_step": (1e-8, 5e-3, "metres"),
    "pitch": (1e-7, 1e-2, "metres"),
    "slice_pitch": (1e-7, 5e-2, "metres"),
    "start_depth": (-0.05, 0.5, "metres"),
    "radius": (0, 0.5, "metres"),
    "angle_step": (1e-5, 0.1, "radians"),
}
"""The range and unit of each numeric fact. A value outside it is nearly always in the wrong unit."""

_SURVEYED = 1 << 21  # samples, spread over the frames, that a scan's physics is measured on
_FRAMES_TRIED = 33  # in search of one that is not blank; odd, so that the middle one is among them


@dataclass(frozen=True)
class Corrected:
    """Frames ready for statistics. `signal` is complex unless the scan is an envelope, and zero where not `valid`."""

    signal: Tensor
    valid: Tensor
    clipped: Tensor | None


class Scan:
    """Beamformed RF, IQ or a linear envelope, with whatever is known about it. Units are SI.

    Args:
        data: (frames, depth, lines) or (depth, lines), as a NumPy array or a tensor. NaN is padding.
        signal: ``rf``, ``iq`` or ``envelope``; told from the data by default.
        fs: Sampling rate along depth.
        fc: Nominal centre frequency. It is only reported; processing uses the measured one.
        pitch: Distance between lines at the probe's face.
        sound_speed: 1540 by default.
        depth_step: Depth per sample, as an alternative to `fs`.
        start_depth: Depth of the first sample.
        radius: Radius of curvature of a curvilinear probe.
        angle_step: Angle between lines: `pitch / radius` by default. Alone, it describes a phased array.
        slice_pitch: Distance between frames, which makes them a volume's slices.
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
    ) -> None:
        self.facts = {
            name: _checked(name, value) for name, value in locals().items() if name in LIMITS and value is not None
        }
        """The numeric facts that were given."""
        self.notes: list[str] = []
        """What a reader assumed."""
        self.source = _frames_of(data)
        self.shape: tuple[int, int, int] = tuple(self.source.shape)
        self.layout = Layout(self.shape, (0, 1, 2))
        """How the samples lie in their file. Masks come in, and maps go out, through it."""
        self.recorded_gain: NDArray | None = None
        """(frames, depth) gain in dB that the scanner applied, if its file records that. `corrected` undoes it."""
        self.signal = self._kind(signal)

        fact = self.facts.get
        self.fc, self.sound_speed = fact("fc"), fact("sound_speed", 1540.0)
        self.fs = fact("fs") or (self.sound_speed / 2 / self.facts["depth_step"] if depth_step else None)
        self.geometry = Geometry(
            depth_step=fact("depth_step") or (self.sound_speed / 2 / self.fs if self.fs else None),
            start_depth=fact("start_depth", 0.0),
            pitch=fact("pitch"),
            radius=fact("radius", 0.0),
            angle_step=fact("angle_step") or (self.facts["pitch"] / self.facts["radius"] if pitch and radius else None),
            slice_pitch=fact("slice_pitch"),
        )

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
            refuse_picture(frame)
            if (frame < 0).any():
                raise InputError("an envelope cannot be negative; if these are RF data, give signal=rf")
        return signal

    def _telling_frame(self) -> NDArray:
        """The (depth, lines) frame nearest the middle that is not blank, as dropped frames are. NaN becomes 0."""
        count = self.shape[0]
        spread = np.unique(np.linspace(0, count - 1, min(count, _FRAMES_TRIED)).round().astype(int))
        for index in sorted(spread.tolist(), key=lambda index: abs(index - count // 2)):
            frame = np.nan_to_num(self.raw(slice(index, index + 1))[0].cpu().numpy())
            if (frame != frame[0, 0]).any():
                break
        return frame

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

    @cached_property
    def image_layout(self) -> Layout:
        """How the scan lies in a NIfTI file: as in its own file if that has a header, and otherwise by its geometry.

        The axes are then depth, lateral position and slices, in mm, with a fan's lines as they are at mid-depth.
        """
        if self.layout.space is not None:
            return self.layout
        frames, depth, lines = self.layout.shape
        slice_pitch, depth_step, pitch = self.geometry.spacing(depth / 2)
        first_line, line_direction = 0.0, 1.0
        if self.positions is not None:
            across = self.positions[0][depth // 2]
            first_line, line_direction = across[0], np.sign(across[-1] - across[0]) or 1.0
        space = Space(
            origin=1e3 * np.array([self.geometry.start_depth if depth_step else 0, first_line, 0]),
            spacing=np.array([1e3 * step if step else 1.0 for step in (depth_step, pitch, slice_pitch)]),
            direction=np.diag([1, line_direction, 1]),
            unit=1e-3,
        )
        return Layout((frames, lines, depth), (0, 2, 1), space=space, first_frame=self.layout.first_frame)

    @property
    def data(self) -> Array:
        """All the samples as stored, (frames, depth, lines)."""
        return self.source[:]

    def frames(self, start: int, stop: int) -> "Scan":
        """A scan of some of the frames."""
        if not 0 <= start < stop <= self.shape[0]:
            raise InputError(
                f"frame {start if start < 0 else stop - 1} is not among the scan's {self.shape[0]} (counted from 0)"
            )
        part = Scan(
            self.source.run(start, stop) if isinstance(self.source, Stored) else self.source[start:stop],
            self.signal,
            **self.facts,
        )
        part.notes = self.notes
        part.layout = replace(self.layout, first_frame=self.layout.first_frame + start)
        part.recorded_gain = None if self.recorded_gain is None else self.recorded_gain[start:stop]
        return part

    def raw(self, frames: slice) -> Tensor:
        """Some frames as a floating-point tensor, in which NaN is padding."""
        values = as_tensor(self.source[frames])
        if not signals.all_finite(values) and values.isinf().any():
            raise InputError("the scan holds infinite values; pad with zeros or NaN instead")
        return values

    def runs(self) -> list[slice]:
        """The frames, in runs small enough to process at once."""
        count = max(_SURVEYED // 2 // (self.shape[1] * self.shape[2]), 1)
        return [slice(start, start + count) for start in range(0, self.shape[0], count)]

    @cached_property
    def envelope(self) -> Array:
        """The plain linear envelope, (frames, depth, lines), with padding kept and no correction of any kind."""
        return like(self.source, torch.cat([self._plain_envelope(self.raw(run)) for run in self.runs()]))

    def _plain_envelope(self, raw: Tensor) -> Tensor:
        if self.signal != "rf":
            return signals.magnitude(raw)
        envelope = signals.magnitude(signals.analytic(raw.nan_to_num(), wrap=True))
        return envelope.masked_fill_(raw.isnan(), torch.nan)

    def corrected(self, frames: slice, device: torch.device, gain: Tensor | None = None) -> Corrected:
        """Some frames without their DC offset, divided by a (depth,) `gain`, with padding and clipping marked."""
        raw = self.raw(frames).to(device)
        signal, valid = self._centred(raw, frames)
        if gain is not None:
            valid = valid & gain.isfinite().to(device)[:, None]
            signal = signal * (1 / gain).nan_to_num(0).to(device, signal.real.dtype)[:, None]
        return Corrected(signal, valid, self.clipped(raw, valid))

    def clipped(self, raw: Tensor, valid: Tensor) -> Tensor | None:
        """Where valid raw samples lie at the converter's limits, or None if none does."""
        low, high = self.converter_limits
        parts = signals.components(raw)
        least, greatest = parts.aminmax()
        if low < least and greatest < high:
            return None
        clipped = ((parts <= low) | (parts >= high)).any(3) & valid
        return clipped if clipped.any() else None

    def _centred(self, raw: Tensor, frames: slice | NDArray) -> tuple[Tensor, Tensor]:
        """The signal of some `raw` frames without its DC offset and recorded gain, and where it is valid."""
        if signals.all_finite(raw):
            valid = ~signals.padding(raw)
        else:
            absent = raw.isnan()
            raw = raw.masked_fill(absent, 0)
            valid = ~(absent | signals.padding(raw))
        if self.signal == "rf":
            # IQ keeps its mean, which is the coherent part of the echo.
            raw = signals.analytic((raw - signals.line_offsets(raw, valid)) * valid)
        if self.recorded_gain is not None:
            undone = torch.from_numpy(10 ** (-self.recorded_gain[frames] / 20))
            raw = raw * undone.to(raw.device, raw.real.dtype)[..., None]
        return raw if valid.all() else raw * valid, valid

    @cached_property
    def _surveyed_frames(self) -> NDArray:
        frames, depth, lines = self.shape
        count = min(max(_SURVEYED // (depth * lines), 1), frames)
        return ((np.arange(count) + 0.5) * frames / count).astype(int)

    @cached_property
    def survey(self) -> Tensor:
        """Evenly spaced frames, on which the scan's physics is measured."""
        if len(self._surveyed_frames) == self.shape[0]:
            return self.raw(slice(None))
        return torch.cat([self.raw(slice(frame, frame + 1)) for frame in self._surveyed_frames])

    @cached_property
    def _surveyed(self) -> tuple[Tensor, Tensor]:
        return self._centred(self.survey, self._surveyed_frames)

    @cached_property
    def surveyed_envelope(self) -> Tensor:
        """Of the `survey`, without its DC offset, and NaN on padding."""
        signal, valid = self._surveyed
        return signals.magnitude(signal).masked_fill(~valid, torch.nan)

    @cached_property
    def cell(self) -> Cell:
        """The resolution cell, in samples."""
        return measure_cell(self.surveyed_envelope, None if self.signal == "envelope" else self._surveyed[0])

    @cached_property
    def depth_gain(self) -> Tensor:
        """(depth,) trend of the amplitude, with a median of 1."""
        return depth_gain(self.surveyed_envelope, self.cell)

    @cached_property
    def converter_limits(self) -> tuple[float, float]:
        """The values at which samples are clipped; infinite if none is."""
        dtype = self.source.dtype
        whole = np.iinfo(dtype) if isinstance(dtype, np.dtype) and dtype.kind in "iu" else None
        low, high = signals.converter_limits(
            self.survey[self.surveyed_envelope.isfinite()], len(self.survey), (whole.min, whole.max) if whole else None
        )
        return -np.inf if self.signal == "envelope" else low, high

    @cached_property
    def spectrum(self) -> tuple[float, float] | None:
        """Centroid and -6 dB bandwidth in cycles per sample, or None for an envelope.

        IQ's centroid is off its carrier.
        """
        if self.signal == "envelope":
            return None
        return signals.spectrum(
            self._surveyed[0] / self.surveyed_envelope.nanmean(), self.cell.depth, self.signal == "rf"
        )


def _checked(name: str, value: Any) -> float:
    low, high, unit = LIMITS[name]
    try:
        if low <= float(value) <= high:
            return float(value)
    except (TypeError, ValueError):
        pass
    raise InputError(f"{name} must be a number of {unit} between {low:g} and {high:g}, not {value!r}")


def _frames_of(data: Array) -> Any:
    array = data.detach() if isinstance(data, Tensor) else data if isinstance(data, Stored) else np.asarray(data)
    if array.ndim not in (2, 3) or min(array.shape) == 0 or array.shape[-2] < 8:
        raise InputError(
            "a scan is (frames, depth, lines) or (depth, lines), at least 8 samples deep; "
            f"got shape {tuple(array.shape)}"
        )
    if array.shape[-2] * array.shape[-1] > MAX_FRAME_SAMPLES:
        raise InputError(
            f"a frame of {array.shape[-2]} x {array.shape[-1]} samples is over the limit of {MAX_FRAME_SAMPLES:,}"
        )
    return array[None] if array.ndim == 2 else array  # type: ignore[index]
