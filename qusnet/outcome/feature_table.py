"""The features of a whole cohort, cached by content and settings."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from tqdm import tqdm

from qusnet import __version__, formats
from qusnet.files import clear_old_scratch, write_json
from qusnet.mapping.model import load_model
from qusnet.naming import distinct_names
from qusnet.outcome.features import IDENTITY, FeatureSettings, Slice
from qusnet.scan.cohort import Entry
from qusnet.scan.scan import Scan


def default_cache() -> Path:
    return Path(os.environ.get("QUSNET_CACHE") or Path.home() / ".cache" / "qusnet")


def _masked_frames(entry: Entry) -> tuple[Scan, dict[int, np.ndarray]]:
    """A row's scan, and the mask of each of its frames that has a tumour; all of every frame if there is no mask."""
    scan, mask = entry.open()
    inside = np.broadcast_to(True if mask is None else mask.labels > 0, scan.shape)
    return scan, {frame: inside[frame] for frame in range(scan.shape[0]) if inside[frame].any()}


def slices_of(entry: Entry, settings: FeatureSettings, device: torch.device) -> Iterator[tuple[int, Slice]]:
    scan, masks = _masked_frames(entry)
    return (
        (frame + (entry.frame or 0), Slice(scan.frames(frame, frame + 1), torch.tensor(mask).to(device), settings))
        for frame, mask in masks.items()
    )


def _groups(settings: FeatureSettings) -> list[tuple[str, Any, Callable[[Slice], dict[str, float]]]]:
    """Each group of features: its columns' prefix, what it depends on besides the slice, and its function."""
    shared = (settings.window, list(settings.fractal_windows))
    groups: list[Any] = [("", (law, shared), partial(Slice.packet_features, law=law)) for law in settings.laws]
    if settings.scales:
        groups.append(("", (settings.order, settings.scales, shared), Slice.harmonic_features))
    sources = list(dict.fromkeys(settings.models))
    names = distinct_names([Path(source) for source in sources], [Path(source).stem for source in sources])
    for source, name in zip(sources, names, strict=True):
        model = load_model(source)
        groups.append((f"model_{name}_", model.digest, partial(Slice.model_features, model=model)))
    return groups


def _cached(path: Path, compute: Callable[[], dict[str, float]]) -> dict[str, float | None]:
    """The entry at `path`, which is computed first if it is missing or damaged."""
    with suppress(OSError, ValueError):
        values = json.loads(path.read_text("utf-8"))
        if isinstance(values, dict) and values and all(isinstance(value, float | None) for value in values.values()):
            return values
    write_json(path, compute())
    return json.loads(path.read_text("utf-8"))


def cohort_features(
    entries: Sequence[Entry], settings: FeatureSettings, device: torch.device, cache: Path | None = None
) -> pd.DataFrame:
    """One row per slice: the columns of `IDENTITY`, then the features.

    Every row is checked before the long work starts.
    """
    groups, folder = _groups(settings), (cache or default_cache()) / "features"
    total = sum(len(_masked_frames(entry)[1]) for entry in tqdm(entries, "checking", disable=None, leave=False))
    clear_old_scratch(folder)
    rows = []
    with tqdm(total=total, desc="features", unit="slice", mininterval=1) as progress:
        for entry in entries:
            for frame, piece in slices_of(entry, settings, device):
                row = dict(
                    zip(IDENTITY, (entry.scan.name, frame, entry.patient, entry.lesion, entry.label), strict=True)
                )
                for prefix, depends_on, compute in groups:
                    # Each release has its own entries, since a fix to a correction changes the features too.
                    inputs = (formats.FEATURES.version, __version__, piece.digest, depends_on)
                    key = hashlib.blake2b(repr(inputs).encode(), digest_size=16).hexdigest()
                    with entry.blamed():
                        values = _cached(folder / f"{key}.json", partial(compute, piece))
                    row |= {prefix + name: value for name, value in values.items()}
                rows.append(row)
                progress.update()
    return pd.DataFrame(rows)
