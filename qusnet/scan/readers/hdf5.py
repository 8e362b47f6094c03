"""HDF5 of any layout, and the beamformed data of zea."""

from pathlib import Path
from typing import Any

import h5py
import hdf5plugin  # noqa: F401  (importing registers Blosc, which zea compresses with)
import numpy as np

from qusnet.errors import InputError
from qusnet.scan.readers.choice import reading_of
from qusnet.scan.readers.metadata import scalar_facts
from qusnet.scan.readers.pixel_grid import pixel_grid
from qusnet.scan.readers.reading import Reading, Request, check_size
from qusnet.scan.readers.variables import Variables, named
from qusnet.scan.stored import Index, Stored, complex_of

_EAGER_SAMPLES = 1 << 14  # a dataset up to this size is read at once, since opening the file again would cost more
_COMPLEX_RECORDS = (("real", "imag"), ("re", "im"), ("r", "i"), ("i", "q"))
_MATLAB_SIGNATURE = b"MATLAB 7.3"


def _plain(values: np.ndarray) -> np.ndarray:
    """MATLAB and others store complex numbers as records."""
    parts = values.dtype.names
    if parts and tuple(part.lower() for part in parts) in _COMPLEX_RECORDS:
        return complex_of(values[parts[0]], values[parts[1]])
    return values


def is_numeric(node: Any) -> bool:
    """Whether a node is a dataset of numbers that lie in this file, and not in another that it points to."""
    if not isinstance(node, h5py.Dataset) or node.shape is None:
        return False
    return node.dtype.kind in "biufcV" and not (node.external or node.is_virtual)


def dataset_values(path: Path, dataset: h5py.Dataset) -> np.ndarray | Stored:
    """A numeric dataset of the file at `path`; a large one stays on disk."""
    check_size(path, dataset.nbytes, compressed=bool(dataset.chunks))
    if dataset.size <= _EAGER_SAMPLES:
        return _plain(np.asarray(dataset))
    name = dataset.name

    def fetch(index: Index) -> np.ndarray:
        with h5py.File(path, "r") as file:
            return _plain(file[name][index])

    return Stored(dataset.shape, _plain(np.zeros(0, dataset.dtype)).dtype, fetch)


def hdf5_variables(path: Path) -> Variables:
    """Numeric datasets and attributes, and the names of units. Links are not followed."""
    variables: dict[str, Any] = {}

    def visit(name: str, node: Any) -> None:
        for key, value in node.attrs.items():
            if isinstance(value, np.number | np.ndarray) and value.dtype.kind in "iuf":
                variables[f"{name}/{key}".lstrip("/")] = value
            elif key in ("unit", "units"):
                variables[f"{name}/units"] = (
                    value.decode("utf-8", "replace") if isinstance(value, bytes) else str(value)
                )
        if is_numeric(node):
            variables[name] = dataset_values(path, node)

    with h5py.File(path, "r") as file:
        visit("", file)
        file.visititems(visit)
    return variables


def read_hdf5(path: Path, request: Request) -> Reading:
    with path.open("rb") as file:
        is_matlab = file.read(len(_MATLAB_SIGNATURE)) == _MATLAB_SIGNATURE
    if is_matlab:
        from qusnet.scan.readers.matlab import read_mat

        return read_mat(path, request)
    with h5py.File(path, "r") as file:
        is_uff = any("uff." in str(file[key].attrs.get("class", "")) for key in own_keys(file))
    if is_uff:
        from qusnet.scan.readers.uff import read_uff

        return read_uff(path, request)

    variables = hdf5_variables(path)
    zea = {
        name: value
        for name, value in variables.items()
        if name.removesuffix("/values").endswith("data/beamformed_data") and np.ndim(value) > 3
    }
    wanted = request.variable
    if zea and (len(zea) == 1 if wanted is None else "beamformed_data" in wanted):
        return _zea(variables, named(zea, wanted) if wanted and len(zea) > 1 else next(iter(zea)))
    return reading_of(variables, request, "hdf5")


def own_keys(group: h5py.Group) -> list[str]:
    """The names of a group's members, without links, which could lead to other files."""
    return [key for key in group if isinstance(group.get(key, getlink=True), h5py.HardLink)]


def _zea(variables: Variables, name: str) -> Reading:
    """Values are (frames, z, x, [y,] channel), on pixels whose (x, y, z) positions may lie beside them."""
    values = variables[name]
    is_volume = values.ndim == 5 and values.shape[3] > 1
    if is_volume and values.shape[0] > 1:
        raise InputError("it holds several volumes; save one to a file of its own")
    notes = [f"read zea's {name}"]
    facts = {fact: value for fact, value in scalar_facts(variables, notes).items() if fact in ("fc", "sound_speed")}
    reading = Reading(values, facts, "hdf5", depth_axis=1, frame_axis=3 if is_volume else 0, notes=notes)
    if values.shape[-1] == 2:
        reading.iq_axis = values.ndim - 1

    stored = variables.get(name.removesuffix("values") + "coordinates")
    if stored is not None:
        has_frames = stored.ndim == values.ndim
        positions = np.asarray(stored[:1])[0] if has_frames else np.asarray(stored)  # (z, x, [y,] 3)
        if is_volume:
            facts["slice_pitch"] = float(np.linalg.norm(positions[0, 0, 1] - positions[0, 0, 0]))
        if positions.ndim == 4:
            positions = positions[:, :, 0]
        reading.grid = pixel_grid(positions[..., 0], positions[..., 2], notes)
    return reading
