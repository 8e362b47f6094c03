"""MATLAB's version 7.3, which is HDF5 with every array's axes reversed. Large arrays stay on disk."""

from pathlib import Path
from typing import Any

import h5py
import numpy as np

from qusnet.scan.readers.hdf5 import dataset_values, is_numeric, own_keys
from qusnet.scan.readers.matlab import Elements
from qusnet.scan.stored import Stored

_UNREADABLE = ("MATLAB_empty", "MATLAB_sparse", "MATLAB_object_decode")
"""Attributes of nodes whose numbers are not their values."""


def read_tree(path: Path) -> dict[str, Any]:
    """The file's variables as arrays, text, dictionaries and `Elements`."""
    with h5py.File(path, "r") as file:
        return _value(path, file, seen=set())


def _value(path: Path, node: Any, seen: set[Any]) -> Any:
    """`seen` holds the containers met so far, so that references which lead in circles end."""
    if node.id in seen or any(node.attrs.get(name) for name in _UNREADABLE):
        return None
    kind = node.attrs.get("MATLAB_class", b"")
    kind = kind.decode() if isinstance(kind, bytes) else kind
    if isinstance(node, h5py.Group):
        seen.add(node.id)
        # The contents of cells lie under #refs#, without a name; they are reached through their references.
        return {key: _value(path, node[key], seen) for key in own_keys(node) if not key.startswith("#")}
    if h5py.check_ref_dtype(node.dtype):
        seen.add(node.id)
        items = [_value(path, node.file[reference], seen) if reference else None for reference in np.ravel(node)]
        return Elements(items, is_cell=kind == "cell")
    if not is_numeric(node):
        return None
    values = dataset_values(path, node)
    if kind == "char":
        return np.asarray(values, "<u2").tobytes().decode("utf-16-le", "replace")
    if isinstance(values, Stored):
        return values.arranged(range(values.ndim)[::-1]).squeezed()
    return values.T.squeeze()
