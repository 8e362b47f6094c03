"""qusnet doctor"""

import argparse
import platform
from typing import Any

from qusnet import __version__
from qusnet.cli import options as shared


def register(commands: Any) -> None:
    shared.add_device(
        shared.add_command(commands, "doctor", "name the device and back end, and check the kernels there", run)
    )


def run(options: argparse.Namespace) -> int:
    import torch

    from qusnet.arrays import pick_device
    from qusnet.stats.kernels import backend
    from qusnet.stats.kernels.check import TOLERANCE, disagreement

    print(f"qusnet {__version__}, Python {platform.python_version()}, torch {torch.__version__}")
    healthy = True
    for device in dict.fromkeys([pick_device(options.device), torch.device("cpu")]):
        kernels = backend(device)
        about = torch.cuda.get_device_name(device) if device.type == "cuda" else f"{torch.get_num_threads()} threads"
        print(f"device: {device} ({about}); back end: {kernels.NAME}")
        if kernels.NAME == "torch":
            major = (torch.version.cuda or "13").split(".")[0]
            print(f"  CuPy is missing, so slower torch code stands in; install the cuda{major} extra")
        for name, error in disagreement(kernels, device).items():
            agrees = error <= TOLERANCE
            healthy &= agrees
            print(f"  {name:<14}{'ok' if agrees else 'WRONG'} (off the reference by {error:.1e})")
    return int(not healthy)
