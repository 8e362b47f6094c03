"""Dividing a cohort's frames into training, validation and test sets that share nothing."""

from collections import defaultdict

import numpy as np

from qusnet.errors import InputError
from qusnet.scan.leaks import copies
from qusnet.stats.folds import held_out_count, hold_out
from qusnet.training.scan_frames import TrainingFrame

Splits = dict[str, list[TrainingFrame]]

_SPLITS = ("train", "val", "test")


def _by_patient(frames: list[TrainingFrame]) -> dict[str, list[TrainingFrame]]:
    by_patient = defaultdict(list)
    for frame in frames:
        by_patient[frame.patient].append(frame)
    return by_patient


def _patients_of_each_label(frames: list[TrainingFrame]) -> list[list[str]]:
    """A patient counts under the label of their first frame."""
    by_label = defaultdict(list)
    for patient, own in _by_patient(frames).items():
        by_label[own[0].label].append(patient)
    return list(by_label.values())


def has_one_patient_per_label(frames: list[TrainingFrame]) -> bool:
    return all(len(patients) == 1 for patients in _patients_of_each_label(frames))


def split_by_patient(frames: list[TrainingFrame], held_out: float, seed_key: int) -> Splits:
    """Of each label's patients, that fraction goes to validation and as many to the test."""
    frames_of = _by_patient(frames)
    splits: Splits = {split: [] for split in _SPLITS}
    for patients in _patients_of_each_label(frames):
        if len(patients) < len(_SPLITS):
            raise InputError(
                f"a split by patient needs 3 patients of each label, not {len(patients)}; "
                "for phantoms use data.split=frames"
            )
        chosen = hold_out(patients, held_out, seed_key)
        for split, own in {"train": chosen.train, "val": chosen.val, "test": chosen.test}.items():
            for patient in own:
                splits[split] += frames_of[patient]
    return splits


def _by_content(frames: list[TrainingFrame]) -> list[list[TrainingFrame]]:
    """Frames in the order of their first appearance, each with its copies, as from rows whose frames overlap."""
    original = list(range(len(frames)))
    for earlier, later in copies(np.stack([frame.fingerprint for frame in frames])):
        original[later] = min(original[later], original[earlier])
    groups = defaultdict(list)
    for frame, first in zip(frames, original, strict=True):
        groups[first].append(frame)
    return list(groups.values())


def _blocks(patient: str, count: int, held_out: float, gap: int) -> dict[str, slice]:
    """Of `count` frames in a row: training, a gap, validation, a gap, and the test."""
    usable = count - 2 * gap
    held = held_out_count(usable, held_out)
    train = usable - 2 * held
    if train < 1:
        raise InputError(
            f"{patient} needs at least {len(_SPLITS) + 2 * gap} different frames, not {count}, to be "
            f"split into three blocks with data.gap={gap} between them; "
            "add frames, or 3 patients of each label"
        )
    val_start = train + gap
    return {"train": slice(0, train), "val": slice(val_start, val_start + held), "test": slice(count - held, count)}


def split_by_frames(frames: list[TrainingFrame], held_out: float, gap: int) -> Splits:
    """Each patient's frames in three blocks, with `gap` unused frames between them, since neighbours are alike."""
    splits: Splits = {split: [] for split in _SPLITS}
    for patient, own in _by_patient(frames).items():
        distinct = _by_content(own)
        for split, block in _blocks(patient, len(distinct), held_out, gap).items():
            for same in distinct[block]:
                splits[split] += same
    return splits
