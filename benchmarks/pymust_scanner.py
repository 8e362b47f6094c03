"""A probe's file, scanned by PyMUST: echoes and beam volumes that owe nothing to qusnet's own simulators.

PyMUST gives the field of the transmit aperture and, by reciprocity, that of the receive aperture. Their product is a
point-spread function in three dimensions. Each scatterer echoes with the one of the nearest of a few depths.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pymust
from numpy.typing import NDArray
from scipy import fft

import qusnet
from qusnet.simulate.beam import Beam
from qusnet.simulate.sheet import Sheet

_FREQUENCIES = 384  # from 0 to twice the centre frequency. PyMUST updates its lens only at every twentieth
_KEPT_EVERY = 3  # of those, which leaves a kernel 64 periods long
_ROWS = 2 * _FREQUENCIES // _KEPT_EVERY  # at four samples a period
_SLICES = 12  # on one side of the image plane
_ROOM = 1.5  # times what qusnet takes a beam's extent to be, which only sizes the grid
_FINENESS = 2  # columns of scatterers for each line


@dataclass(frozen=True)
class Kernel:
    """(slices, rows, columns) analytic `echo` of a point, and the volume in cubic metres of each of its `voxel`s."""

    echo: NDArray
    voxel: float

    @property
    def volume(self) -> float:
        intensity = np.abs(self.echo).astype(float) ** 2
        return intensity.sum() ** 2 / np.square(intensity).sum() * self.voxel


@dataclass(frozen=True)
class PymustScanner:
    """Of the sheet's pulse, only the frequency and the transducer's bandwidth count. It is driven for `cycles`."""

    sheet: Sheet
    cycles: float = 1.0
    node_count: int = 8

    def _param(self, cycles: float) -> pymust.utils.Param:
        sheet, param = self.sheet, pymust.utils.Param()
        param.fc, param.bandwidth, param.c = sheet.frequency, 100 * sheet.bandwidth, sheet.sound_speed
        param.Nelements, param.pitch, param.width = sheet.elements, sheet.pitch, 0.9 * sheet.pitch
        param.radius, param.height, param.focus = sheet.radius or np.inf, sheet.height, sheet.lens_focus
        param.attenuation, param.TXnow = sheet.attenuation, cycles
        return param

    def _points(self, depth: float, across: NDArray, outward: float) -> NDArray:
        """x + jz from the middle of the face, at distances `across` a line that lies `outward` as a `Beam`'s does."""
        apex = self.sheet.probe.apex
        if self.sheet.array == "linear":
            return outward + across + 1j * depth
        angle = (outward / apex if apex else outward) + across / (apex + depth)
        return (apex + depth) * (np.sin(angle) + 1j * np.cos(angle)) - 1j * apex

    def _field(
        self, param: pymust.utils.Param, points: NDArray, y: NDArray, focus: float | None, width: float, outward: float
    ) -> NDArray:
        """(slices, columns, frequencies) for an aperture that fires its centre at time zero."""
        x, z, _, apothem = (np.ravel(each) for each in param.getElementPositions())
        face = (self.sheet.radius or 0) - apothem[0]  # PyMUST counts depth from the chord
        along = (np.arange(self.sheet.elements) - (self.sheet.elements - 1) / 2) * self.sheet.pitch
        delays = np.zeros(len(x))
        if focus:
            target = self._points(focus, np.zeros(1), outward) + 1j * face
            delays = (focus - np.abs(target - (x + 1j * z))) / param.c
            centre = 0 if self.sheet.array == "phased" else outward
            delays[np.abs(along - centre) > width / 2] = np.nan
        lead = np.nanmin(delays)
        grid = np.broadcast_arrays(points.real, y[:, None], points.imag + face)

        def run(step: float, *places: NDArray) -> tuple[NDArray, NDArray]:
            options = pymust.utils.Options()
            options.FrequencyStep, options.dBThresh, options.FullFrequencyDirectivity = step, -200, True
            return pymust.pfield(*places, (delays - lead)[None], param, options=options)[1:]

        run(64, *grid)  # which only shows the step in frequency that PyMUST would choose
        spectra, kept = run(64 * param.fc / (_FREQUENCIES / 2 - 0.5) / param.df, *grid)
        field = np.zeros((*spectra.shape[:2], len(kept)), complex)
        field[..., kept] = spectra
        return field * np.exp(2j * np.pi * np.linspace(0, 2 * param.fc, len(kept)) * lead)

    def kernel(self, depth: float, outward: float = 0.0) -> Kernel:
        sheet, probe = self.sheet, self.sheet.probe
        beam = Beam(probe, depth, outward)
        step = probe.line_spacing(depth) / _FINENESS
        half = math.ceil(_ROOM * float(beam.across[-1]) / step)
        points = self._points(depth, np.arange(-half, half + 1) * step, outward)
        slice_step = _ROOM * beam.elevation.reach / _SLICES
        y = (np.arange(_SLICES) + 0.5) * slice_step

        transmit_f_number, receive_f_number = sheet.f_numbers
        focus = None if sheet.transmit == "plane" else probe.transmit_focus(depth)
        sent = self._field(self._param(self.cycles), points, y, focus, (focus or 0) / transmit_f_number, outward)
        listening, focus = self._param(1), sheet.receive_focus or depth
        width = min(focus / receive_f_number, sheet.receive_aperture or math.inf)
        received = self._field(listening, points, y, focus, width, outward)

        frequency = np.linspace(0, 2 * sheet.frequency, _FREQUENCIES + 1)[1:-1]
        spectrum = (sent * received)[..., 1:-1] / listening.getPulseSpectrumFunction()(2 * np.pi * frequency)
        spectrum = np.pad(
            spectrum * np.exp(-4j * np.pi * frequency * depth / sheet.sound_speed), [(0, 0), (0, 0), (1, 0)]
        )
        echo = fft.fftshift(fft.ifft(spectrum[..., ::_KEPT_EVERY].conj(), _ROWS), 2).swapaxes(1, 2)
        return Kernel((echo / np.linalg.norm(echo)).astype(np.complex64), 2 * slice_step * self.depth_step * step)

    @property
    def depth_step(self) -> float:
        return self.sheet.sound_speed / (8 * self.sheet.frequency)

    @cached_property
    def depths(self) -> NDArray:
        """(rows,) of a frame."""
        return np.arange(*self.sheet.depth_range, self.depth_step)

    @property
    def bands(self) -> list[NDArray]:
        """The rows that share a point-spread function."""
        return np.array_split(np.arange(len(self.depths)), self.node_count)

    @cached_property
    def _nodes(self) -> list[tuple[NDArray, Kernel]]:
        return [(rows, self.kernel(self.depths[rows].mean())) for rows in self.bands]

    @property
    def volumes(self) -> NDArray:
        """(rows,) in cubic millimetres."""
        return np.concatenate([np.full(len(rows), kernel.volume * 1e9) for rows, kernel in self._nodes])

    def rf(self, density: NDArray, rng: np.random.Generator, brightness: NDArray | float = 1.0) -> NDArray:
        """(rows, lines) of about unit power, from effective scatterers per cubic millimetre on the same samples."""
        rows, lines = density.shape
        reach = max(kernel.echo.shape[2] for _, kernel in self._nodes) // 2
        fine = np.pad(
            np.repeat([density, brightness * np.ones_like(density)], _FINENESS, 2),
            [(0, 0), (0, 0), (reach, reach)],
            "edge",
        )
        columns = fft.next_fast_len(fine.shape[2])
        frame = np.zeros((rows + _ROWS, lines))
        for own, kernel in self._nodes:
            expected = 1.5 * fine[0, own] * kernel.voxel * 1e9  # normal amplitudes count two thirds each
            counts = rng.poisson(expected, (_SLICES, *expected.shape))
            points = np.sqrt(counts / expected) * rng.standard_normal(counts.shape) * fine[1, own]
            size = (fft.next_fast_len(len(own) + _ROWS), columns)
            spectrum = fft.rfft2(points.astype(np.float32), size) * fft.rfft2(kernel.echo.real, size)
            first = reach + kernel.echo.shape[2] // 2
            own_lines = (first + _FINENESS * np.arange(lines)) % columns
            frame[own[0] : own[-1] + _ROWS] += fft.irfft2(spectrum.sum(0), size)[: len(own) + _ROWS - 1, own_lines]
        return frame[_ROWS // 2 : -_ROWS // 2] * math.sqrt(2)

    def scan(self, rf: NDArray) -> qusnet.Scan:
        facts = {"fs": 4 * self.sheet.frequency, "start_depth": self.depths[0], **self.sheet.probe.line_facts}
        return qusnet.Scan(rf.astype(np.float32), "rf", **facts)
