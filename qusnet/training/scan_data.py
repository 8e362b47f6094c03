"""A DataModule for real scans, or simulated ones with true maps, listed in a cohort table."""

import random
from collections.abc import Iterable

import torch
from torch import Tensor
from tqdm import tqdm

from qusnet.batch import Batch, batch_of, tensors_of
from qusnet.errors import InputError, unknown
from qusnet.nets.base import Classifier, Mapper, Network
from qusnet.scan.cohort import read_cohort
from qusnet.scan.leaks import check_no_shared_frames, check_spellings
from qusnet.simulate.random import key_of
from qusnet.training.data import BatchData, Request, bytes_of
from qusnet.training.scan_frames import TrainingFrame, read_frames
from qusnet.training.scan_splits import Splits, has_one_patient_per_label, split_by_frames, split_by_patient
from qusnet.training.tasks import target_names

MAX_BYTES = 1 << 33
_SPLIT_CHOICES = ("patient", "frames")
_FEWEST_PATIENTS_TO_RESAMPLE = 6  # with fewer in a split, frames are the units that a bootstrap resamples
_FRAMES_NOTE = (
    "Each scan's frames are split in separated blocks, so the scores say nothing about other patients or phantoms."
)


def _check_targets(frames: list[TrainingFrame], network: Network) -> None:
    """Refuse frames that the network cannot learn from."""
    if isinstance(network, Mapper):
        column = "truth"
        wanted = target_names(network)
        has_target = [wanted <= frame.arrays.keys() for frame in frames]
    else:
        column = "label"
        has_target = [frame.label is not None for frame in frames]
    if not any(has_target):
        raise InputError(f"the cohort needs a {column} column to learn from")
    if not all(has_target):
        raise InputError(f"some rows of the cohort have a {column} and some do not")
    if isinstance(network, Classifier) and len({frame.label for frame in frames}) == 1:
        raise InputError("the cohort has only one label, and a classifier needs both")


def _classes(frames: Iterable[TrainingFrame]) -> list[list[TrainingFrame]]:
    """The frames of each label. Those of a map network have none, and so are one class."""
    by_label: dict[int | None, list[TrainingFrame]] = {}
    for frame in frames:
        by_label.setdefault(frame.label, []).append(frame)
    return list(by_label.values())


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
        if split not in _SPLIT_CHOICES:
            raise unknown("split", split, _SPLIT_CHOICES)
        sizes_fit = min(train, batch_size) >= 2 and min(val, test, frames_per_scan) >= 1
        if not (sizes_fit and 0 < held_out < 0.5 and gap >= 0):
            raise InputError(
                "data.held_out lies between 0 and 0.5, data.gap cannot be negative, and the sizes must be positive"
            )
        self.entries = read_cohort(cohort, required=["patient"])
        self.sizes = {"train": train, "val": val, "test": test}
        self.split = split
        self.held_out = held_out
        self.gap = gap
        self.frames_per_scan = frames_per_scan
        self.shape = (crop[0], crop[1])  # of a sample

    def bind(self, network: Network) -> None:
        if isinstance(network, Classifier):
            self.shape = network.patch
        check_spellings(self.entries)
        check_no_shared_frames(self.entries)
        frames = self._read_cohort(network)
        _check_targets(frames, network)
        self.frames = self._divide(frames)
        self._has_phase = all(frame.arrays["signal"].is_complex() for frame in frames)
        patients = dict.fromkeys(frame.patient for frame in frames)
        self._patient_numbers = {patient: number for number, patient in enumerate(patients)}

    def _read_cohort(self, network: Network) -> list[TrainingFrame]:
        frames, size = [], 0
        for entry in tqdm(self.entries, "reading scans", disable=None, leave=False):
            scan_frames = read_frames(entry, network, self.shape, self.frames_per_scan)
            frames += scan_frames
            size += sum(bytes_of(frame.arrays) for frame in scan_frames)
            if size > MAX_BYTES:
                raise InputError(
                    f"the cohort needs over {MAX_BYTES >> 30} GB on the network's grid; lower data.frames_per_scan"
                )
        return frames

    def _divide(self, frames: list[TrainingFrame]) -> Splits:
        if self.split == "frames" or has_one_patient_per_label(frames):
            self.notes = (_FRAMES_NOTE,)
            return split_by_frames(frames, self.held_out, self.gap)
        return split_by_patient(frames, self.held_out, key_of(self.seed, "patients"))

    def make(self, request: Request, device: torch.device) -> Batch:
        """Classes alternate, so that every split is balanced."""
        frames = self.frames[request.split]
        classes = _classes(frames)
        by_patient = len({frame.patient for frame in frames}) >= _FEWEST_PATIENTS_TO_RESAMPLE
        samples = []
        for index in request.indices:
            draw = random.Random(key_of(self.seed, request.split, request.epoch, index))
            frame = draw.choice(classes[index % len(classes)])
            sample = self._sample(frame, corner=draw.randrange(len(frame.corners)))
            sample["group"] = torch.tensor(self._group_of(frame, by_patient))
            samples.append(sample)
        batch = {}
        for name in samples[0]:
            batch[name] = torch.stack([sample[name] for sample in samples]).to(device)
        return batch_of(batch)

    def _sample(self, frame: TrainingFrame, corner: int) -> dict[str, Tensor]:
        """What starts at that one of the frame's corners, without a batch axis."""
        row, line = frame.corners[corner].tolist()
        depth, lines = self.shape
        sample = {
            name: values[row : row + depth, line : line + lines] for name, values in tensors_of(frame.arrays).items()
        }
        if not self._has_phase:  # one scan without it takes it from all, so that their samples stack
            sample["signal"] = sample["envelope"]
        sample["sampling"] = frame.sampling
        if frame.label is not None:
            sample["label"] = torch.tensor(float(frame.label))
        return sample

    def _group_of(self, frame: TrainingFrame, by_patient: bool) -> int:
        """A number of the frame's patient, or else of the frame itself."""
        patient = self._patient_numbers[frame.patient]
        return patient if by_patient else patient + len(self._patient_numbers) * frame.number
