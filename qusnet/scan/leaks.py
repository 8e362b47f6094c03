"""Keeping patients apart: no frame, and no patient under a second name, may reach two folds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from qusnet.errors import InputError
from qusnet.scan.entry import Entry
from qusnet.scan.names import patient_key, without_accents
from qusnet.scan.scan import Scan

_PLACES = 512  # per frame; unrelated frames then agree by 0 +- 0.044
_SAME = 0.9  # a copy agrees by 1, or a little less if it was rounded
_FEWEST_PLACES = 40  # that are not padding; with fewer, unrelated frames could agree by chance
_COMPARED_AT_ONCE = 1 << 26  # pairs of frames, which bounds the memory


def fingerprint(frame: NDArray) -> NDArray:
    """(places,) int8: whether a (depth, lines) frame rises or falls along depth at places that its shape fixes.

    That is the speckle's own pattern, so it survives a change of gain, sign, offset, number type and file format.
    """
    depth, lines = frame.shape
    random = np.random.default_rng((depth, lines))
    rows, columns = random.integers(depth - 1, size=_PLACES), random.integers(lines, size=_PLACES)
    above, below = frame[rows, columns], frame[rows + 1, columns]
    if frame.dtype.kind == "c":
        above, below = np.abs(above), np.abs(below)
    return (below > above).astype(np.int8) - (below < above)


def frame_fingerprint(scan: Scan, frame: int) -> NDArray:
    return fingerprint(scan.raw(slice(frame, frame + 1))[0].cpu().numpy())


def copies(fingerprints: NDArray) -> Iterator[tuple[int, int]]:
    """The (earlier, later) pairs of (frames, places) fingerprints that show the same frame."""
    counts = np.count_nonzero(fingerprints, 1)
    scale = np.where(counts >= _FEWEST_PLACES, 1 / np.sqrt(np.maximum(counts, 1)), 0)
    unit = fingerprints * scale[:, None].astype(np.float32)
    step = max(_COMPARED_AT_ONCE // max(len(unit), 1), 1)
    for start in range(0, len(unit), step):
        agreement = unit[start : start + step] @ unit[: start + step].T
        for later, earlier in np.argwhere(np.tril(np.abs(agreement) > _SAME, start - 1)):
            yield int(earlier), int(later) + start


@dataclass(frozen=True)
class _UsedFrame:
    entry: Entry
    number: int


def _used_frames(entry: Entry) -> Iterator[tuple[_UsedFrame, NDArray]]:
    """The frames that a row's mask touches, with their fingerprints."""
    scan, mask = entry.open()
    touched = np.broadcast_to(True if mask is None else mask.labels.any((1, 2)), scan.shape[0])
    with entry.blamed():
        for frame in np.flatnonzero(touched).tolist():
            yield _UsedFrame(entry, scan.layout.first_frame + frame), frame_fingerprint(scan, frame)


def check_spellings(entries: Sequence[Entry]) -> None:
    """Refuse patients that differ only in their accents, who may be one person or two."""
    spelled: dict[str, Entry] = {}
    for entry in entries:
        other = spelled.setdefault(without_accents(patient_key(entry.patient)), entry)
        if patient_key(other.patient) != patient_key(entry.patient):
            raise InputError(
                f"{entry.where}: patients {entry.patient} and {other.patient} may be the same; "
                "spell them alike if they are, and more differently if not"
            )


def check_no_shared_frames(entries: Sequence[Entry]) -> None:
    """Refuse a frame that two patients have, whatever files hold it."""
    progress = tqdm(entries, "looking for copies", disable=None, leave=False)
    frames, fingerprints = zip(*(used for entry in progress for used in _used_frames(entry)), strict=True)
    for earlier, later in copies(np.stack(fingerprints)):
        first, second = frames[earlier], frames[later]
        if first.entry.patient != second.entry.patient:
            raise InputError(
                f"{second.entry.where}: frame {second.number} of {second.entry.scan.name} is the same as frame "
                f"{first.number} of {first.entry.scan.name}, which is also listed under another patient "
                f"({first.entry.patient}, {first.entry.where}), so it would be in two folds"
            )
