"""A map from a classifier of patches: its probabilities, blended where the patches overlap."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from qusnet.batch import Batch
from qusnet.nets.base import Classifier
from qusnet.stats.batching import AtOnce

_SAMPLES = AtOnce(1 << 18, times_on_gpu=32)  # of patches; their activations take about 1 kB a sample
_LITTLE_LARGER = 1.3  # a frame within this many patch lengths is read whole, by a network that can
_WELL_AVERAGED = 8  # patches over each sample; from here on, averaging over reflections too adds nothing
_FALL_OFF = 24  # of the Gaussian weight across a patch: its edges count 1/400 of its centre


@dataclass(frozen=True)
class _Patches:
    """Along one axis of `length` samples on the network's grid: patches of `size` samples at (patches,) `starts`."""

    length: int
    size: int
    starts: Tensor

    @classmethod
    def covering(cls, length: int, size: int, overlap: float, device: torch.device) -> "_Patches":
        """Evenly spread, and overlapping by at least that fraction."""
        room = length - size
        gaps = math.ceil(room / max(size * (1 - overlap), 1))
        starts = [round(gap * room / max(gaps, 1)) for gap in range(gaps + 1)]
        return cls(length, size, torch.tensor(starts).to(device))

    @property
    def cover(self) -> float:
        """How many patches lie over a sample, on average."""
        return len(self.starts) * self.size / self.length

    def weights(self, native: int) -> Tensor:
        """(native, patches) weight of each patch at each of the scan's own samples."""
        on_grid = (torch.arange(native, device=self.starts.device)[:, None] + 0.5) * (self.length / native)
        within = (on_grid - self.starts) / self.size  # from 0 to 1 across a patch
        return torch.exp(-_FALL_OFF * (within - 0.5) ** 2) * ((within >= 0) & (within <= 1))


def _probabilities(network: Classifier, batch: Batch, down: _Patches, across: _Patches) -> Tensor:
    """(frames, patches down, patches across); NaN for a patch that is not wholly valid."""
    valid = batch["valid"]

    def cut(values: Tensor, places: Tensor) -> Tensor:
        """(n, 3) frames and patch numbers -> (n, depth, lines) patches."""
        frame, row, column = places.unbind(1)
        return values.unfold(1, down.size, 1).unfold(2, across.size, 1)[frame, down.starts[row], across.starts[column]]

    probabilities = torch.full((len(valid), len(down.starts), len(across.starts)), torch.nan, device=valid.device)
    read = network.once if down.cover * across.cover >= _WELL_AVERAGED else network
    at_once = _SAMPLES.items(valid.device, each=down.size * across.size)
    for candidates in torch.ones_like(probabilities).nonzero().split(at_once):
        places = candidates[cut(valid, candidates).flatten(1).all(1)]
        if len(places):
            patches = Batch(
                signal=cut(batch["signal"], places),
                envelope=cut(batch["envelope"], places),
                sampling=batch["sampling"][places[:, 0]],
            )
            logits = read(network.prepare(patches)).reshape(len(places), -1)[:, 0]
            probabilities[places.unbind(1)] = logits.float().sigmoid()
    return probabilities


def classify_patches(network: Classifier, batch: Batch, native: tuple[int, ...], overlap: float) -> Tensor:
    """(frames, *native) probabilities, where `native` is the scan's own (depth, lines); NaN where no patch fits."""
    valid = batch["valid"]
    axes = []
    for length, patch in zip(valid.shape[1:], network.patch, strict=True):
        size = length if network.smallest and length < _LITTLE_LARGER * patch else patch
        axes.append(_Patches.covering(length, size, overlap, valid.device))
    down, across = axes
    probabilities = _probabilities(network, batch, down, across)

    rows, columns = down.weights(native[0]), across.weights(native[1])
    total = rows @ probabilities.nan_to_num() @ columns.T
    weight = rows @ probabilities.isfinite().float() @ columns.T
    return (total / weight).clamp(0, 1)
