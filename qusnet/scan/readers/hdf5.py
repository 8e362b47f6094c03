"""HDF5: any layout, and the beamformed data of UFF and zea."""

from pathlib import Path
from typing import Any

import h5py
import numpy as np

from qusnet.errors import InputError
from qusnet.scan.readers.reading import Reading, check_size
from qusnet.scan.readers.variables import Variables, listed, named, reading_of, scalar_facts
from qusnet.scan.stored import Index, Stored, complex_of

_EAGER_SAMPLES = 1 << 14


def _plain(values: np.ndarray) -> np.ndarray:
    """MATLAB stores complex numbers as records."""
    return complex_of(values["real"], values["imag"]) if values.dtype.names == ("real", "imag") else values


def _stored(path: Path, dataset: h5py.Dataset) -> Stored:
    name = dataset.name

    def fetch(index: Index) -> np.ndarray:
        with h5py.File(path, "r") as file:
            return _plain(file[name][index])

    return Stored(dataset.shape, _plain(np.zeros(0, dataset.dtype)).dtype, fetch)


def hdf5_variables(path: Path) -> Variables:
    """Numeric datasets and attributes. Links and data kept in other files are not followed."""
    variables: dict[str, Any] = {}

    def visit(name: str, node: Any) -> None:
        variables.update(
            {f"{name}/{key}".lstrip("/"): value for key, value in node.attrs.items() if isinstance(value, np.number)}
        )
        if (
            isinstance(node, h5py.Dataset)
            and node.shape is not None
            and node.dtype.kind in "biufcV"
            and not (node.external or node.is_virtual)
        ):
            check_size(path, node.nbytes, compressed=bool(node.chunks))
            variables[name] = _stored(path, node) if node.size > _EAGER_SAMPLES else _plain(np.asarray(node))

    with h5py.File(path, "r") as file:
        visit("", file)
        file.visititems(visit)
    return variables


def read_hdf5(path: Path, variable: str | None) -> Reading:
    variables = hdf5_variables(path)
    zea = {
        name: value
        for name, value in variables.items()
        if name.removesuffix("/values").endswith("data/beamformed_data") and value.ndim > 3
    }
    if zea and (len(zea) == 1 if variable is None else "beamformed_data" in variable):
        return _zea(variables, named(zea, variable) if variable and len(zea) > 1 else next(iter(zea)))
    return reading_of(variables, variable, None)


def _zea(variables: Variables, name: str) -> Reading:
    """Values are (frames, z, x, [y,] channel), on pixels whose (x, y, z) positions may lie beside them."""
    values = Stored.of(variables[name]).by_frame(
        lambda run: complex_of(run[..., 0], run[..., 1]) if run.shape[-1] == 2 else run[..., 0]
    )
    notes = [f"read zea's {name}"]
    facts: dict[str, Any] = {
        fact: value for fact, value in scalar_facts(variables, notes).items() if fact in ("fc", "sound_speed")
    }
    if values.ndim == 4 and values.shape[0] > 1:
        raise InputError("it holds several volumes; save one to a file of its own")
    positions = variables.get(name.removesuffix("values") + "coordinates")
    if positions is not None:
        grid = np.asarray(positions[:1])[0] if positions.ndim > values.ndim else np.asarray(positions)
        if values.ndim == 4:
            facts["slice_pitch"] = np.linalg.norm(grid[0, 0, 1] - grid[0, 0, 0])
            grid = grid[:, :, 0]
        facts |= grid_facts(grid)
    return Reading(values.arranged((3, 1, 2)) if values.ndim == 4 else values, facts, depth_axis=1, notes=notes)


def grid_facts(grid: np.ndarray) -> dict[str, float]:
    """Geometry of (depth, lines, 3) pixel positions, on parallel or fanned lines."""
    grid, middle = grid.astype(float), grid.shape[1] // 2
    step = np.linalg.norm(grid[-1, middle] - grid[0, middle]) / (len(grid) - 1)
    near, far = (np.linalg.norm(np.diff(grid[row], axis=0), axis=1).mean() for row in (0, -1))
    start = grid[0, middle, 2]
    if far < 1.01 * near:
        return {"depth_step": step, "pitch": near, "start_depth": start}
    angle = (far - near) / (step * (len(grid) - 1))
    return {"depth_step": step, "angle_step": angle, "start_depth": start, "radius": max(near / angle - start, 0)}


def read_uff(path: Path, variable: str | None) -> Reading:
    """Data are pixel x channel x wave x frame."""
    import pyuff_ustb

    variables = hdf5_variables(path)
    with h5py.File(path, "r") as file:
        groups = [name for name, node in file.items() if "beamformed_data" in str(node.attrs.get("class", ""))]
    if not groups:
        raise InputError("it holds no beamformed data; channel data must be beamformed first")
    if variable not in groups and (variable or len(groups) > 1):
        raise InputError(f"choose one of {', '.join(groups)} with variable (--variable)")
    name = variable or groups[0]
    beamformed = pyuff_ustb.Uff(str(path)).read(name)
    scan, data = beamformed.scan, np.asarray(beamformed.data)
    linear = isinstance(scan, pyuff_ustb.LinearScan)
    if not linear and not isinstance(scan, pyuff_ustb.SectorScan):
        raise InputError(f"its pixels form a {type(scan).__name__}; only linear and sector scans are read")
    along, across = (
        np.ravel(axis) for axis in ((scan.z_axis, scan.x_axis) if linear else (scan.depth_axis, scan.azimuth_axis))
    )
    pixels = len(along) * len(across)
    data = data if data.shape[0] == pixels else data.T
    if data.shape[0] != pixels or (data.ndim == 4 and data.shape[1:3] != (1, 1)):
        raise InputError(f"its channels or waves are not summed yet: {listed({name: data})}")

    # USTB lists pixels with depth fastest. Where the file has their positions, those decide.
    steps = [np.diff(np.ravel(variables[key])[:2])[0] for axis in "xz" if (key := f"{name}/scan/{axis}") in variables]
    by_depth = len(steps) < 2 or np.isclose(np.hypot(*steps), abs(along[1] - along[0]), rtol=1e-3, atol=0)
    frames: np.ndarray = data.reshape(pixels, -1).T
    frames = (
        frames.reshape(-1, len(across), len(along)).swapaxes(1, 2)
        if by_depth
        else frames.reshape(-1, len(along), len(across))
    )
    facts = {
        "depth_step": np.diff(along).mean(),
        "start_depth": along[0],
        "pitch" if linear else "angle_step": abs(np.diff(across).mean()),
    }
    if not linear and isinstance(scan.origin, pyuff_ustb.Point) and scan.origin.z < 0:
        facts |= {"radius": -scan.origin.z, "start_depth": along[0] + scan.origin.z}
    return Reading(frames, facts, depth_axis=1, notes=[f"read UFF's {name}"])
