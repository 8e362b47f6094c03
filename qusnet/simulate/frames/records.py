"""Records of settings, whose fields are numbers for one frame and tensors for a batch."""

from collections.abc import Sequence
from typing import Any

import torch


def batched(records: Sequence[tuple[float, ...]], device: torch.device) -> Any:
    """Named tuples of numbers -> one of the same kind, of (batch, 1, 1) tensors that broadcast against frames."""
    table = torch.tensor(records, dtype=torch.float32).to(device)  # (batch, fields)
    return type(records[0])(*table.T[..., None, None].unbind())
