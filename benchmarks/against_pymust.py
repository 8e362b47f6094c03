"""Compare the simulator's point-spread widths with PyMUST's: python benchmarks/against_pymust.py."""

import time

import numpy as np
import pymust
import torch
from scipy import optimize, signal

from qusnet.simulate.beam import Beam
from qusnet.simulate.field import Field
from qusnet.simulate.probe import Probe

FC, FOCUS, ELEMENTS, PITCH, HEIGHT, LENS = 6e6, 0.025, 48, 0.2e-3, 5e-3, 0.022


def array() -> pymust.utils.Param:
    param = pymust.utils.Param()
    param.fc, param.fs, param.c, param.bandwidth, param.radius = FC, 8 * FC, 1540, 60, np.inf
    param.Nelements, param.pitch, param.width, param.kerf = ELEMENTS, PITCH, 0.9 * PITCH, 0.1 * PITCH
    param.height, param.focus = HEIGHT, LENS
    return param


def channels(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
    param = array()
    x, y, z = (np.reshape(values, (1, -1)).astype(float) for values in (x, y, z))
    return pymust.simus(x, y, z, np.ones_like(x), pymust.txdelayFocused(param, 0, FOCUS), param)[0]


def simus_seconds(scatterers: int) -> float:
    """For one line through a 30 x 30 x 1 mm phantom."""
    positions = np.random.default_rng(0).uniform([-0.015, -5e-4, 0.01], [0.015, 5e-4, 0.04], (scatterers, 3))
    start = time.perf_counter()
    channels(*positions.T)
    return time.perf_counter() - start


def line(x: float, y: float, depth: float, receive_focus: float) -> np.ndarray:
    """The envelope, four times oversampled, that the central line receives from one point."""
    rf = channels(x, y, depth)
    delays = (np.hypot((np.arange(ELEMENTS) - (ELEMENTS - 1) / 2) * PITCH, receive_focus) - receive_focus) / 1540
    spectrum = np.fft.rfft(rf, 4096, 0) * np.exp(2j * np.pi * np.fft.rfftfreq(4096, 1 / (8 * FC))[:, None] * delays)
    return np.abs(signal.hilbert(np.fft.irfft(spectrum.sum(1), 4 * 4096)))


def width(profile: np.ndarray, step: float) -> float:
    fine = np.interp(np.arange(0, len(profile), 0.01), np.arange(len(profile)), profile)
    return np.ptp(np.flatnonzero(fine >= fine.max() / 2)) * 0.01 * step


def pulse_shape() -> dict[str, float]:
    """The `Probe` pulse that is closest to PyMUST's two-way pulse."""
    pulse, times = pymust.getpulse(array(), 2)
    spectrum = np.abs(np.fft.rfft(pulse.ravel(), 1 << 16))
    frequency = np.fft.rfftfreq(1 << 16, np.diff(times.ravel())[0])
    (fc, bandwidth, flatness), _ = optimize.curve_fit(
        lambda f, fc, bandwidth, flatness: 0.5 ** np.abs((f / fc - 1) * 2 / bandwidth) ** flatness,
        frequency[:2000],
        spectrum[:2000] / spectrum.max(),
        (FC, 0.5, 2),
    )
    return {"fc": float(fc), "bandwidth": float(bandwidth), "flatness": float(flatness)}


def main() -> None:
    print("| Receive focus | Depth (mm) | Axial | Lateral | Elevation |", "|---" * 5 + "|", sep="\n")
    for fixed in (None, FOCUS):
        sizes = {
            "transmit_aperture": ELEMENTS * PITCH,
            "receive_aperture": ELEMENTS * PITCH,
            "height": HEIGHT,
            "elevation_focus": LENS,
        }
        probe = Probe(**pulse_shape(), **sizes, fs=16 * FC, pitch=0.05e-3, focus=FOCUS, receive_focus=fixed)
        for depth in (0.015, 0.02, 0.025, 0.032, 0.04):
            top = depth - 0.002
            echoes = Field(probe, (500, 241), (top, top), beam_spacing=1).point_echoes(
                top, torch.tensor([depth]), torch.tensor([6e-3])
            )
            image = echoes.abs().numpy()
            ours = (
                width(image.max(1), probe.depth_step),
                width(image.max(0), probe.pitch),
                Beam(probe, depth).widths.elevation,
            )

            steps = [size / 16 for size in ours[1:]]
            across = np.array([line(index * steps[0], 0, depth, fixed or depth) for index in range(14)])
            out_of_plane = np.array(
                [np.linalg.norm(line(0, index * steps[1], depth, fixed or depth)) for index in range(14)]
            )
            mirrored = (np.r_[half[:0:-1], half] for half in (across.max(1), out_of_plane))
            theirs = (width(across.max(0), 770 / (32 * FC)), *map(width, mirrored, steps))
            cells = (
                f"{mine * 1e3:.3f} / {other * 1e3:.3f} ({mine / other - 1:+.0%})"
                for mine, other in zip(ours, theirs, strict=True)
            )
            print(f"| {'fixed' if fixed else 'dynamic'} | {depth * 1e3:g}", *cells, sep=" | ", end=" |\n", flush=True)


if __name__ == "__main__":
    main()
