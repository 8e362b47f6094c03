"""The beamformed data of USTB's UFF files, on linear and sector scans."""

from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pyuff_ustb
from numpy.typing import NDArray

from qusnet.errors import InputError, sizes_text
from qusnet.scan.readers.hdf5 import hdf5_variables, own_keys
from qusnet.scan.readers.pixel_grid import pixel_grid
from qusnet.scan.readers.reading import Reading, Request


def _group(path: Path, variable: str | None) -> str:
    with h5py.File(path, "r") as file:
        groups = [key for key in own_keys(file) if "beamformed_data" in str(file[key].attrs.get("class", ""))]
    if not groups:
        raise InputError("it holds no beamformed data; channel data must be beamformed first")
    if variable not in groups and (variable or len(groups) > 1):
        raise InputError(f"choose one of {', '.join(groups)} with variable (--variable)")
    return variable or groups[0]


def _positions(scan: Any) -> tuple[NDArray, NDArray]:
    """Lateral positions and depths in metres, each (depth, lines)."""
    if isinstance(scan, pyuff_ustb.LinearScan):
        across, down = np.meshgrid(np.ravel(scan.x_axis), np.ravel(scan.z_axis))
        return across, down
    if not isinstance(scan, pyuff_ustb.SectorScan):
        raise InputError(f"its pixels form a {type(scan).__name__}; only linear and sector scans are read")
    ranges, angles = np.ravel(scan.depth_axis)[:, None], np.ravel(scan.azimuth_axis)
    origins = scan.origin if isinstance(scan.origin, list | tuple) else [scan.origin]  # one for all, or one per line
    starts = np.array([(0, 0) if point is None else np.ravel([point.x, point.z]) for point in origins], float)
    return starts[:, 0] + ranges * np.sin(angles), starts[:, 1] + ranges * np.cos(angles)


def _depth_is_fastest(path: Path, name: str, across: NDArray, down: NDArray) -> bool:
    """USTB lists pixels with depth fastest. Where the file has their positions, those decide."""
    variables = hdf5_variables(path)
    if not all(f"{name}/scan/{axis}" in variables for axis in "xz"):
        return True
    second = np.array([np.ravel(variables[f"{name}/scan/{axis}"])[1] for axis in "xz"])
    next_in_depth = np.hypot(*(second - (across[1, 0], down[1, 0])))
    next_line = np.hypot(*(second - (across[0, 1], down[0, 1])))
    return bool(next_in_depth <= next_line)


def read_uff(path: Path, request: Request) -> Reading:
    """Data are pixel x channel x wave x frame, and trailing axes of one may be absent."""
    name = _group(path, request.variable)
    beamformed = pyuff_ustb.Uff(str(path)).read(name)
    across, down = _positions(beamformed.scan)
    depth, lines = across.shape
    data = np.asarray(beamformed.data)
    if data.shape[0] != depth * lines:
        data = data.T
    if data.shape[0] != depth * lines:
        raise InputError(f"damaged: its data ({sizes_text(data.shape)}) do not fit its {depth} x {lines} pixels")
    if max(data.shape[1:3], default=1) > 1:
        raise InputError(f"its channels or waves are not summed yet: {name} is {sizes_text(data.shape)}")

    pixels = data.reshape(depth * lines, -1).T  # (frames, pixels)
    if _depth_is_fastest(path, name, across, down):
        frames = pixels.reshape(-1, lines, depth).swapaxes(1, 2)
    else:
        frames = pixels.reshape(-1, depth, lines)
    notes = [f"read UFF's {name}"]
    return Reading(frames, depth_axis=1, frame_axis=0, grid=pixel_grid(across, down, notes), notes=notes)
