"""Reading a cohort's scans onto a network's grid, with their labels or true maps."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from qusnet.batch import Batch, batch_of, tensors_of
from qusnet.errors import InputError, sizes_text, unknown
from qusnet.mapping.networks import check_fits, on_grid, seen_by_network
from qusnet.nets.base import Mapper, Network
from qusnet.scan.entry import Entry
from qusnet.scan.grid import pick_frames
from qusnet.scan.leaks import frame_fingerprint
from qusnet.scan.load import reading_from
from qusnet.scan.masks.mask import Mask
from qusnet.scan.readers.numpy_files import npz_variables
from qusnet.scan.scan import Scan
from qusnet.stats.windows import box_sum
from qusnet.training.tasks import target_names

LABELS = {"1": 1, "developed": 1, "fds": 1, "dense": 1, "high": 1, "0": 0, "sparse": 0, "lds": 0, "low": 0}
_MOST_CORNERS = 4096  # kept for a frame; all of them could take as much memory as the frame does
_CPU = torch.device("cpu")


@dataclass(frozen=True)
class TrainingFrame:
    """One frame of a patient's scan on the network's grid, from which samples are cut.

    Attributes:
        number: Within its file.
        label: None for a map network, or if the table gives none.
        arrays: (depth, lines), without a batch axis: the signal, the envelope, `valid` and any true maps.
        sampling: (2,) samples per resolution cell.
        corners: (n, 2) rows and lines at which a sample may start.
        fingerprint: By which copies of the frame are known.
    """

    patient: str
    number: int
    label: int | None
    arrays: Batch
    sampling: Tensor
    corners: Tensor
    fingerprint: NDArray


def _label(entry: Entry) -> int | None:
    label = entry.label.casefold().removesuffix(".0")  # a spreadsheet's 1 may arrive as 1.0
    if label and label not in LABELS:
        raise unknown("label", entry.label, LABELS)
    return LABELS.get(label)


def _read_truth(path: Path, names: set[str], shape: tuple[int, ...]) -> dict[str, NDArray]:
    """Maps of the scan's (frames, depth, lines) shape. One stored frame serves them all."""
    one_frame = shape[1:]
    fitting = (shape, one_frame, (1, *one_frame))
    with reading_from(path):
        variables = npz_variables(path)
        for name in names:
            if name not in variables or variables[name].shape not in fitting:
                raise InputError(f"it needs an array {name} of the scan's shape, {sizes_text(shape)}")
        return {name: np.broadcast_to(np.asarray(variables[name], np.float32), shape) for name in names}


def _true_maps(entry: Entry, network: Network) -> dict[str, NDArray]:
    """(frames, depth, lines), starting at the row's first frame. There are none for a classifier."""
    if not isinstance(network, Mapper) or not entry.truth:
        return {}
    whole_scan, _ = replace(entry, frame=None).open()
    maps = _read_truth(entry.truth, target_names(network), whole_scan.shape)
    return {name: values[entry.frame or 0 :] for name, values in maps.items()}


def _evenly_spread(frames: int, most: int) -> list[int]:
    """The numbers of at most `most` of the frames."""
    numbers = np.linspace(0, frames - 1, most).round().astype(int)
    return np.unique(numbers).tolist()


def _frame_on_grid(scan: Scan, number: int, network: Network) -> Batch:
    """A batch of that one frame, as the network would see it in prediction if its cell did not change with depth."""
    prepared = scan.prepared(range(number, number + 1), _CPU)
    return on_grid(seen_by_network(scan, prepared, network), scan.cell.size, network.grid)


def _selected(frame: Batch, mask: Mask | None, number: int) -> Tensor:
    """(1, depth, lines): the frame's valid samples that lie in the mask. The network sees the others too."""
    valid = frame["valid"]
    if mask is None:
        return valid
    inside = torch.tensor(mask.labels[number % len(mask.labels)] > 0)  # a mask of one frame serves them all
    return valid & pick_frames(inside[None], (valid.shape[1], valid.shape[2]))


def _padded(values: Tensor, least: tuple[int, int], fill: float) -> Tensor:
    """(depth, lines), extended at the far end of each axis to at least that shape."""
    depth, lines = values.shape
    more_depth = max(least[0] - depth, 0)
    more_lines = max(least[1] - lines, 0)
    return functional.pad(values, (0, more_lines, 0, more_depth), value=fill)


def _arrays(frame: Batch, selected: Tensor, truth: dict[str, NDArray], sample_shape: tuple[int, int]) -> Batch:
    """(depth, lines) arrays with room for a sample, from a batch of one frame and its true maps on the scan's grid."""
    arrays = {}
    for name, values in tensors_of(frame).items():
        if name != "sampling":
            arrays[name] = _padded(values[0], sample_shape, fill=0)
    for name, native in truth.items():
        picked = pick_frames(torch.tensor(native)[None], (selected.shape[1], selected.shape[2]))
        known = picked.masked_fill(~selected, torch.nan)
        arrays[name] = _padded(known[0], sample_shape, fill=torch.nan)
    return batch_of(arrays)


def _corners(valid: Tensor, sample_shape: tuple[int, int], *, wholly_valid: bool) -> Tensor:
    """(n, 2) starts of samples that are wholly valid, or else at least half as valid as the frame's best."""
    depth, lines = sample_shape
    valid_counts = box_sum(valid.int(), depth, lines)  # for the sample that starts at each place
    half_of_best = max(int(valid_counts.max()) // 2, 1)
    needed = depth * lines if wholly_valid else half_of_best
    corners = (valid_counts >= needed).nonzero()
    kept = torch.linspace(0, len(corners) - 1, min(len(corners), _MOST_CORNERS)).long()
    return corners[kept]


def read_frames(entry: Entry, network: Network, sample_shape: tuple[int, int], most: int) -> list[TrainingFrame]:
    """Up to `most` frames of a table's row, without those that hold no sample of that shape."""
    scan, mask = entry.open()
    is_classifier = not isinstance(network, Mapper)
    frames = []
    with entry.blamed():
        check_fits(network, scan)
        label = _label(entry) if is_classifier else None
        truth = _true_maps(entry, network)
        for number in _evenly_spread(scan.shape[0], most):
            frame = _frame_on_grid(scan, number, network)
            selected = _selected(frame, mask, number)
            arrays = _arrays(frame, selected, {name: values[number] for name, values in truth.items()}, sample_shape)
            corners = _corners(_padded(selected[0], sample_shape, fill=0), sample_shape, wholly_valid=is_classifier)
            if len(corners) == 0:
                continue
            frames.append(
                TrainingFrame(
                    patient=entry.patient,
                    number=number + (entry.frame or 0),
                    label=label,
                    arrays=arrays,
                    sampling=frame["sampling"][0],
                    corners=corners,
                    fingerprint=frame_fingerprint(scan, number),
                )
            )
        if not frames:
            raise InputError("no whole patch fits within its mask")
    return frames
