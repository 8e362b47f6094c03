"""Writing simulated scans as files that `load_scan` reads, with a cohort table beside them."""

import csv
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from qusnet.errors import InputError
from qusnet.simulate import tissue
from qusnet.simulate.phantom import Phantom
from qusnet.simulate.random import Streams, key_of

COHORT = "cohort.csv"
NON_RESPONDER = "non-responder"
MAX_COUNT = 2000


def _counted(count: int, what: str) -> Iterable[int]:
    if not 1 <= count <= MAX_COUNT:
        raise InputError(f"the number of {what} must be between 1 and {MAX_COUNT}, not {count}")
    return tqdm(range(count), what, disable=None, leave=False)


def _save(path: Path, **arrays: Any) -> str:
    (np.savez_compressed if "mask" in path.name else np.savez)(path, **arrays)
    return path.name


def _write_table(folder: Path, rows: list[dict[str, Any]]) -> Path:
    with (folder / COHORT).open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return folder / COHORT


def write_phantom(folder: Path, phantom: Phantom, frames: int, seed: int, device: torch.device) -> Path:
    """`phantom.npz`, and `truth.npz` with the density, the effective log10 alpha and the Nakagami m."""
    field, probe = phantom.field(device), phantom.probe
    if frames * field.shape[0] * field.shape[1] > 1 << 29:
        raise InputError("that is over 2 GB of RF; simulate fewer frames")
    rf = []
    for frame in _counted(frames, "frames"):
        echoes, truth = phantom.scan(Streams([key_of(seed, "phantom", frame)], device), field)
        rf.append(echoes.cpu())
    facts = {
        "fs": probe.fs,
        "fc": probe.fc,
        "pitch": probe.pitch,
        "sound_speed": probe.sound_speed,
        "start_depth": phantom.top,
    }
    row = {
        "scan": _save(folder / "phantom.npz", rf=torch.cat(rf), **facts),
        "truth": _save(folder / "truth.npz", **{name: values.cpu() for name, values in truth.items()}),
        "patient": "phantom",
        "label": "" if phantom.inclusion else "developed" if phantom.density > 10 else "sparse",
    }
    return _write_table(folder, [row])


def write_nodes(folder: Path, count: int, seed: int) -> Path:
    """Lymph nodes, of which every other one is cancerous."""
    rows = []
    for index in _counted(count, "nodes"):
        rf, media = tissue.lymph_node(key_of(seed, "node", index), cancerous=index % 2 == 1)
        name = f"node{index:03}"
        files = {
            "scan": _save(folder / f"{name}.npz", rf=rf, **tissue.NODE_FACTS),
            "mask": _save(folder / f"{name}_mask.npz", **media),
        }
        rows.append({**files, "patient": name, "label": "cancerous" if index % 2 else "benign"})
    return _write_table(folder, rows)


def write_tumours(folder: Path, tumours: tissue.Tumours, patients: int) -> Path:
    """One tumour per patient, of whom every other one responds."""
    if not (1 <= tumours.slices <= 200 and 16 <= min(tumours.shape) <= max(tumours.shape) <= 2048):
        raise InputError("a tumour has 1 to 200 slices of 16 to 2048 samples each way")
    rows = []
    for index in _counted(patients, "patients"):
        envelope, mask = tumours(index, responder=index % 2 == 0)
        name = f"patient{index:03}"
        scan = _save(folder / f"{name}.npz", envelope=envelope, depth_axis=1, **tissue.TUMOUR_FACTS)
        rows.append(
            {
                "scan": scan,
                "mask": _save(folder / f"{name}_mask.npz", tumour=mask),
                "patient": name,
                "label": NON_RESPONDER if index % 2 else "responder",
            }
        )
    return _write_table(folder, rows)
