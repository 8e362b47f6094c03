"""The only per-device code: accumulation of sums over envelopes, in which NaN marks an absent sample.

`reference` defines each kernel in plain torch. `cpu` (numba) and `cuda` (CuPy) offer the same functions.
"""

from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

import torch


@cache
def backend(device: torch.device) -> ModuleType:
    """The fastest kernels that can run on `device`."""
    if device.type == "cpu":
        name = "cpu"
    elif device.type == "cuda" and find_spec("cupy"):
        name = "cuda"
    else:
        name = "reference"
    return import_module(f"{__name__}.{name}")
