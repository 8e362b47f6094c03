"""The features of a whole cohort, cached by content and settings."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from tqdm import tqdm

from qusnet import __version__, formats
from qusnet.files import clear_old_scratch, write_json
from qusnet.mapping.model import load_model
from qusnet.naming import distinct_names
from qusnet.outcome.features import FeatureSettings, TumourSlice
from qusnet.scan.entry import Entry
from qusnet.scan.scan import Scan

IDENTITY = ("scan", "frame", "patient", "lesion", "label")
"""The columns that say which slice a row is."""


@dataclass(frozen=True)
class _Group:
    """Features that are computed and cached together.

    Attributes:
        depends_on: All that they depend on besides the slice. Its `repr` goes into the cache's key.
        prefix: Goes before the names of their columns.
    """

    compute: Callable[[TumourSlice], dict[str, float]]
    depends_on: object
    prefix: str = ""


def default_cache() -> Path:
    return Path(os.environ.get("QUSNET_CACHE") or Path.home() / ".cache" / "qusnet")


def cohort_features(
    entries: Sequence[Entry], settings: FeatureSettings, device: torch.device, cache: Path | None = None
) -> pd.DataFrame:
    """One row per slice: the columns of `IDENTITY`, then the features.

    Every row is checked before the long work starts.
    """
    groups = _groups(settings)
    total = 0
    for entry in tqdm(entries, "checking", disable=None, leave=False):
        _, masks = _masked_frames(entry)
        total += len(masks)

    folder = (cache or default_cache()) / "features"
    clear_old_scratch(folder)
    rows = []
    with tqdm(total=total, desc="features", unit="slice", mininterval=1) as progress:
        for entry in entries:
            for frame, tumour in slices_of(entry, settings, device):
                row: dict[str, object] = {
                    "scan": entry.scan.name,
                    "frame": frame,
                    "patient": entry.patient,
                    "lesion": entry.lesion,
                    "label": entry.label,
                }
                for group in groups:
                    with entry.blamed():
                        values = _cached(group, tumour, folder)
                    row |= {group.prefix + name: value for name, value in values.items()}
                rows.append(row)
                progress.update()
    return pd.DataFrame(rows)


def slices_of(entry: Entry, settings: FeatureSettings, device: torch.device) -> Iterator[tuple[int, TumourSlice]]:
    """A row's slices, each with its frame's number in the file."""
    scan, masks = _masked_frames(entry)
    first_frame = entry.frame or 0
    for frame, mask in masks.items():
        yield first_frame + frame, TumourSlice(scan.frames(frame, frame + 1), torch.tensor(mask).to(device), settings)


def _masked_frames(entry: Entry) -> tuple[Scan, dict[int, NDArray]]:
    """A row's scan, and the mask of each of its frames that has a tumour; all of every frame if there is no mask."""
    scan, mask = entry.open()
    inside = np.broadcast_to(True if mask is None else mask.labels > 0, scan.shape)
    return scan, {frame: inside[frame] for frame in range(scan.shape[0]) if inside[frame].any()}


def _groups(settings: FeatureSettings) -> list[_Group]:
    windows = (settings.window, list(settings.fractal_windows))
    groups = [_Group(partial(TumourSlice.packet_features, law=law), depends_on=(law, windows)) for law in settings.laws]
    if settings.scales:
        groups.append(_Group(TumourSlice.harmonic_features, depends_on=(settings.order, settings.scales, windows)))
    sources = list(dict.fromkeys(settings.models))
    paths = [Path(source) for source in sources]
    names = distinct_names(paths, [path.stem for path in paths])
    for source, name in zip(sources, names, strict=True):
        model = load_model(source)
        compute = partial(TumourSlice.model_features, model=model)
        groups.append(_Group(compute, depends_on=model.digest, prefix=f"model_{name}_"))
    return groups


def _cached(group: _Group, tumour: TumourSlice, folder: Path) -> dict[str, float | None]:
    """The cache's entry, which is computed first if it is missing or damaged. It holds None for NaN."""
    # Each release has its own entries, since a fix to a correction changes the features too.
    inputs = (formats.FEATURES.version, __version__, tumour.digest, group.depends_on)
    key = hashlib.blake2b(repr(inputs).encode(), digest_size=16).hexdigest()
    path = folder / f"{key}.json"
    with suppress(OSError, ValueError):
        values = json.loads(path.read_text("utf-8"))
        if isinstance(values, dict) and values and all(isinstance(value, float | None) for value in values.values()):
            return values
    write_json(path, group.compute(tumour))
    return json.loads(path.read_text("utf-8"))
