"""Scores of a spectral network on frames whose truth is known."""

from collections import defaultdict

import torch
from numpy.typing import NDArray
from torch import Tensor

from qusnet.batch import tensors_of
from qusnet.nets.spectral import SpectralNet
from qusnet.quantities import ATTENUATION, BACKSCATTER, EXPONENT, HIGH, LOW
from qusnet.report.spectral_run import SpectralExample, SpectralScore
from qusnet.training.data import BatchData

_SCORED = (ATTENUATION, BACKSCATTER, EXPONENT)
_EXAMPLES = 6


def _frame(maps: dict[str, Tensor], index: int, known: Tensor) -> dict[str, NDArray]:
    return {name: maps[name][index].masked_fill(~known[index], torch.nan).cpu().numpy() for name in _SCORED}


def score_split(
    network: SpectralNet, data: BatchData, split: str, device: torch.device
) -> tuple[list[SpectralScore], list[SpectralExample]]:
    """Over all the known pixels of a test set, with the first frames of a few of its scanners."""
    sums: dict[str, Tensor | int] = defaultdict(int)
    examples: list[SpectralExample] = []
    for batch in data.batches(split, device):
        truth, maps = tensors_of(batch), dict(zip(network.outputs, network(batch).unbind(1), strict=True))
        known = truth[ATTENUATION].isfinite()
        for name in _SCORED:
            is_covered = (maps[name + LOW] <= truth[name]) & (truth[name] <= maps[name + HIGH])
            terms = ((maps[name] - truth[name]).square(), is_covered, maps[name + HIGH] - maps[name + LOW], known)
            sums[name] += torch.stack([(term * known).double().nansum() for term in terms])
        firsts = range(0, len(known), data.group)[: _EXAMPLES - len(examples)]
        examples += [SpectralExample(_frame(truth, index, known), _frame(maps, index, known)) for index in firsts]

    scores = []
    for name in _SCORED:
        square, covered, width, pixels = torch.as_tensor(sums[name]).tolist()
        scores.append(SpectralScore(split, name, (square / pixels) ** 0.5, covered / pixels, width / pixels))
    return scores, examples
