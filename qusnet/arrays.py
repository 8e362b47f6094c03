"""The one policy for array types, precision and devices."""

from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from qusnet.errors import InputError

type Array = Any
"""A NumPy array or a torch tensor; results are of the same kind as the input."""


def as_tensor(values: Array) -> Tensor:
    """View `values` as a contiguous tensor: double precision stays, everything else becomes single."""
    if isinstance(values, Tensor):
        exact = values.dtype in (torch.float64, torch.complex128, torch.complex64)
        return (values if exact else values.float()).detach().contiguous()
    array = np.asarray(values)
    if array.dtype.kind not in "biufc":
        raise InputError(f"expected numbers, got values of type {array.dtype}")
    dtype: type = np.float32
    if array.dtype.kind == "c":
        dtype = np.complex128 if array.itemsize > np.dtype(np.complex64).itemsize else np.complex64
    elif array.dtype.kind == "f" and array.itemsize > np.dtype(np.float32).itemsize:
        dtype = np.float64
    # Torch takes only writable arrays of the plain class; this copies only if it must.
    return torch.from_numpy(np.require(array, dtype, ["C_CONTIGUOUS", "WRITEABLE", "ENSUREARRAY"]))


def like(source: Array, result: Tensor) -> Array:
    """Return `result` as the kind of array that `source` is."""
    return result.to(source.device) if isinstance(source, Tensor) else result.cpu().numpy()


def row_argmax(rows: Tensor) -> Tensor:
    """On a CPU, NumPy's vectorised version is several times faster than torch's."""
    return torch.from_numpy(rows.numpy().argmax(1)) if rows.device.type == "cpu" else rows.argmax(1)


def row_sort(rows: Tensor) -> Tensor:
    """Likewise; NaN goes last."""
    return torch.from_numpy(np.sort(rows.numpy())) if rows.device.type == "cpu" else rows.sort().values


def device_for(data: Array, name: str | None) -> torch.device:
    """Where to compute: on the named device, else on a tensor's own, else on a GPU if there is one."""
    return data.device if name is None and isinstance(data, Tensor) else pick_device(name or "auto")


@cache
def pick_device(name: str = "auto") -> torch.device:
    """Resolve ``auto``, ``cpu``, ``cuda`` or ``cuda:N`` to a device that exists."""
    gpus = torch.cuda.device_count() if name != "cpu" and torch.cuda.is_available() else 0
    if name == "auto":
        return torch.device("cuda" if gpus else "cpu")
    present = ["cpu"]
    if gpus:
        present += ["cuda", *(f"cuda:{index}" for index in range(gpus))]
    if name not in present:
        raise InputError(f"device {name!r} is not available; this machine has: {', '.join(present)}")
    return torch.device(name)
