"""A DataModule for real scans, or simulated ones with true maps, listed in a cohort table."""

import random
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from tqdm import tqdm

from qusnet.batch import Batch
from qusnet.errors import InputError, unknown
from qusnet.mapping.networks import check_fits, on_grid, seen_by_network
from qusnet.nets.base import Classifier, Mapper, Network
from qusnet.scan.cohort import Entry, read_cohort
from qusnet.scan.grid import pick_frames
from qusnet.scan.leaks import check_no_shared_frames, check_spellings, copies, frame_fingerprint
from qusnet.scan.load import reading_from
from qusnet.scan.readers.numpy_files import npz_variables
from qusnet.simulate.random import key_of
from qusnet.stats.windows import box_sum
from qusnet.training.data import BatchData, Request
from qusnet.training.tasks import truth_name

SPLITS = ("train", "val", "test")
LABELS = {
    **dict.fromkeys(("1", "developed", "fds", "dense", "high"), 1),
    **dict.fromkeys(("0", "sparse", "lds", "low"), 0),
}
MAX_BYTES = 1 << 33
_CPU = torch.device("cpu")


@dataclass(frozen=True)
class Frame:
    """One frame on the network's grid. `corners` is (n, 2): where a sample may start."""

    patient: str
    number: int
    label: int | None
    arrays: Batch
    sampling: Tensor
    corners: Tensor
    fingerprint: np.ndarray


def _label(entry: Entry) -> int | None:
    label = entry.label.casefold().removesuffix(".0")
    if label and label not in LABELS:
        raise unknown("label", entry.label, LABELS)
    return LABELS.get(label)


def _truth(path: Path, names: set[str], shape: tuple[int, ...]) -> dict[str, np.ndarray]:
    with reading_from(path):
        variables = npz_variables(path)
        for name in names:
            if name not in variables or variables[name].shape not in (shape, shape[1:], (1, *shape[1:])):
                raise InputError(f"it needs an array {name} of the scan's shape, {' x '.join(map(str, shape))}")
        return {name: np.broadcast_to(np.asarray(variables[name], np.float32), shape) for name in names}


def _held_out(count: int, fraction: float) -> int:
    return max(round(count * fraction), 1)


def _by_content(frames: list[Frame]) -> list[list[Frame]]:
    """Frames in the order of their first appearance, each with its copies, as from rows whose frames overlap."""
    original = list(range(len(frames)))
    for earlier, later in copies(np.stack([frame.fingerprint for frame in frames])):
        original[later] = min(original[later], original[earlier])
    groups = defaultdict(list)
    for frame, first in zip(frames, original, strict=True):
        groups[first].append(frame)
    return list(groups.values())


class ScanData(BatchData):
    """Patches for a classifier, or crops with true maps for a map network, drawn from whole scans.

    The splits never share a patient. If each label has only one, as with phantoms, or if `split` is ``frames``, each
    scan's frames go in three blocks instead, with `gap` frames left unused between them.

    Args:
        cohort: The table. A classifier reads its `label` column and a map network its `truth` files.
        train: Samples in an epoch; `val` and `test` likewise.
        held_out: The fraction of patients or frames for validation, and again for the test.
        frames_per_scan: Longer scans are thinned evenly to this many frames.
        crop: Size of a map network's samples on its grid.
    """

    def __init__(
        self,
        cohort: str,
        train: int,
        val: int,
        test: int,
        batch_size: int,
        seed: int = 0,
        split: str = "patient",
        held_out: float = 0.2,
        gap: int = 1,
        frames_per_scan: int = 64,
        crop: tuple[int, int] = (192, 128),
    ) -> None:
        super().__init__(batch_size, seed)
        if split not in ("patient", "frames"):
            raise unknown("split", split, ("patient", "frames"))
        if not (
            0 < held_out < 0.5 and gap >= 0 and min(train, batch_size) >= 2 and min(val, test, frames_per_scan) >= 1
        ):
            raise InputError(
                "data.held_out lies between 0 and 0.5, data.gap cannot be negative, and the sizes must be positive"
            )
        self.entries = read_cohort(cohort, required=["patient"])
        self.sizes = {"train": train, "val": val, "test": test}
        self.split = split
        self.held_out = held_out
        self.gap = gap
        self.frames_per_scan = frames_per_scan
        self.shape = tuple(crop)

    def bind(self, network: Network) -> None:
        self.targets = {truth_name(name) for name in network.outputs} if isinstance(network, Mapper) else set()
        self.shape = network.patch if isinstance(network, Classifier) else self.shape
        check_spellings(self.entries)
        check_no_shared_frames(self.entries)
        frames, size = [], 0
        for entry in tqdm(self.entries, "reading scans", disable=None, leave=False):
            scan_frames = self._read(entry, network)
            frames += scan_frames
            size += sum(values.nbytes for frame in scan_frames for values in frame.arrays.values())
            if size > MAX_BYTES:
                raise InputError(
                    f"the cohort needs over {MAX_BYTES >> 30} GB on the network's grid; lower data.frames_per_scan"
                )
        self.phase = all(frame.arrays["signal"].is_complex() for frame in frames)
        known = {
            frame.label is not None if isinstance(network, Classifier) else self.targets <= frame.arrays.keys()
            for frame in frames
        }
        if len(known) > 1:
            raise InputError(f"some rows of the cohort have a {'truth' if self.targets else 'label'} and some do not")
        if known == {False}:
            raise InputError(f"the cohort needs a {'truth' if self.targets else 'label'} column to learn from")
        self.frames = self._divide(frames)
        self._patients = {
            patient: index for index, patient in enumerate(dict.fromkeys(frame.patient for frame in frames))
        }

    def _read(self, entry: Entry, network: Network) -> list[Frame]:
        scan, mask = entry.open()
        frames = []
        with entry.blamed():
            check_fits(network, scan)
            label = None if self.targets else _label(entry)
            truth = {}
            if self.targets and entry.truth:
                whole = replace(entry, frame=None).open()[0].shape
                truth = {
                    name: values[entry.frame or 0 :]
                    for name, values in _truth(entry.truth, self.targets, whole).items()
                }
            for number in np.unique(
                np.linspace(0, scan.shape[0] - 1, self.frames_per_scan).round().astype(int)
            ).tolist():
                run = slice(number, number + 1)
                inside = None if mask is None else torch.tensor(mask.labels[number % len(mask.labels)] > 0)
                seen = seen_by_network(scan, scan.prepared(range(number, number + 1), _CPU), inside)
                batch = on_grid(seen, scan.cell.size, network.grid)
                sampling = batch.pop("sampling")[0]
                size = (batch["valid"].shape[1], batch["valid"].shape[2])
                batch |= {
                    name: pick_frames(torch.tensor(values[run]), size).masked_fill(~batch["valid"], torch.nan)
                    for name, values in truth.items()
                }
                extra = (0, max(self.shape[1] - size[1], 0), 0, max(self.shape[0] - size[0], 0))
                arrays = {
                    name: functional.pad(values[0], extra, value=torch.nan if name in truth else 0)
                    for name, values in batch.items()
                }
                covered = box_sum(arrays["valid"].int(), *self.shape)
                corners = (
                    covered >= (max(int(covered.max()) // 2, 1) if self.targets else self.shape[0] * self.shape[1])
                ).nonzero()
                if len(corners):
                    thinned = corners[torch.linspace(0, len(corners) - 1, min(len(corners), 4096)).long()]
                    in_file, fingerprint = number + (entry.frame or 0), frame_fingerprint(scan, number)
                    frames.append(Frame(entry.patient, in_file, label, arrays, sampling, thinned, fingerprint))
            if not frames:
                raise InputError("no whole patch fits within its mask")
        return frames

    def _divide(self, frames: list[Frame]) -> dict[str, list[Frame]]:
        patients: dict[str, list[Frame]] = defaultdict(list)
        for frame in frames:
            patients[frame.patient].append(frame)
        by_label: dict[int | None, list[str]] = defaultdict(list)
        for patient, own in patients.items():
            by_label[own[0].label].append(patient)
        if len({frame.label for frame in frames}) == 1 and not self.targets:
            raise InputError("the cohort has only one label, and a classifier needs both")

        divided: dict[str, list[Frame]] = {split: [] for split in SPLITS}
        if self.split == "frames" or all(len(group) == 1 for group in by_label.values()):
            self.notes = (
                "Each scan's frames are split in separated blocks, "
                "so the scores say nothing about other patients or phantoms.",
            )
            for patient, listed in patients.items():
                distinct = _by_content(listed)
                held = _held_out(len(distinct) - 2 * self.gap, self.held_out)
                train = len(distinct) - 2 * (held + self.gap)
                if train < 1:
                    raise InputError(
                        f"{patient} needs at least {3 + 2 * self.gap} different frames, not {len(distinct)}, to be "
                        f"split into three blocks with data.gap={self.gap} between them; "
                        "add frames, or 3 patients of each label"
                    )
                for split, block in zip(
                    SPLITS, (distinct[:train], distinct[train + self.gap :][:held], distinct[-held:]), strict=True
                ):
                    divided[split] += [frame for same in block for frame in same]
            return divided
        for group in by_label.values():
            if len(group) < 3:
                raise InputError(
                    f"a split by patient needs 3 patients of each label, not {len(group)}; "
                    "for phantoms use data.split=frames"
                )
            random.Random(key_of(self.seed, "patients")).shuffle(group)
            held = min(_held_out(len(group), self.held_out), (len(group) - 1) // 2)
            for split, chosen in zip(SPLITS, (group[2 * held :], group[held : 2 * held], group[:held]), strict=True):
                divided[split] += [frame for patient in chosen for frame in patients[patient]]
        return divided

    def make(self, request: Request, device: torch.device) -> Batch:
        """Classes alternate, so that every split is balanced."""
        frames = self.frames[request.split]
        classes = [
            [frame for frame in frames if frame.label == label]
            for label in dict.fromkeys(frame.label for frame in frames)
        ]
        # With few patients, frames are the units that a bootstrap can resample.
        by_patient = len({frame.patient for frame in frames}) >= 6
        samples = []
        for index in request.indices:
            draw = random.Random(key_of(self.seed, request.split, request.epoch, index))
            frame = draw.choice(classes[index % len(classes)])
            row, line = frame.corners[draw.randrange(len(frame.corners))].tolist()
            sample = {
                name: values[row : row + self.shape[0], line : line + self.shape[1]]
                for name, values in frame.arrays.items()
            }
            group = self._patients[frame.patient] + (0 if by_patient else len(self._patients) * frame.number)
            sample |= {
                "signal": sample["signal" if self.phase else "envelope"],
                "sampling": frame.sampling,
                "group": torch.tensor(group),
            }
            samples.append(sample if frame.label is None else sample | {"label": torch.tensor(float(frame.label))})
        return {name: torch.stack([sample[name] for sample in samples]).to(device) for name in samples[0]}
