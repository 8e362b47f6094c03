"""Digests of scans and masks, by which earlier work on them is found again."""

import hashlib

import numpy as np
import torch

from qusnet.scan.chunks import frame_runs
from qusnet.scan.masks.mask import Mask
from qusnet.scan.scan import Scan


def digest_of(scan: Scan, mask: Mask | None = None) -> str:
    """Of a scan's samples and facts, wherever they are stored, and of a mask's labels and names."""
    about = (scan.signal, scan.shape, sorted(scan.facts.items()), mask.names if mask else None)
    content = hashlib.sha256(repr(about).encode())
    for run in frame_runs(scan.shape, torch.device("cpu")):
        content.update(scan.raw(slice(run.start, run.stop)).cpu().numpy().data)
    for values in (scan.recorded_gain, mask.labels if mask else None):
        content.update(b"none" if values is None else np.ascontiguousarray(values).data)
    if scan.noise_scan is not None:
        content.update(digest_of(scan.noise_scan).encode())
    return content.hexdigest()
