"""Maps from a network that reads whole frames, in overlapping tiles if the frame is very large."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import product

import torch
from torch import Tensor
from torch.nn import functional

from qusnet.batch import Batch, map_batch
from qusnet.nets.base import FrameClassifier, Mapper
from qusnet.quantities import quantity_of
from qusnet.scan.grid import stretch
from qusnet.stats.sums import Estimates

TILE = 1024
"""Samples on the network's grid. A tile this large takes about a gigabyte."""
_FADE = 64  # samples on either side of a join over which one tile fades into the next, since each is whitened alone


@dataclass(frozen=True)
class _Tile:
    """Along one axis: its samples, and (samples,) weights that sum to 1 over all tiles."""

    span: slice
    weights: Tensor


def _tiles(length: int, reach: int, multiple: int, device: torch.device) -> list[_Tile]:
    # Tiles overlap by as much as the network can see, and start on its coarsest grid.
    margin = max(reach, _FADE)
    margin += -margin % multiple
    step = length if length <= TILE + 2 * margin else TILE
    tiles = []
    for start in range(0, length, step):
        stop = start + step
        span = slice(max(start - margin, 0), min(stop + margin, length))
        place = torch.arange(span.start, span.stop, device=device)
        faded_in = _ramp(place, start) if start > 0 else torch.ones(len(place), device=device)
        faded_out = _ramp(place, stop) if stop < length else 0
        tiles.append(_Tile(span, faded_in - faded_out))
    return tiles


def _ramp(place: Tensor, join: int) -> Tensor:
    """From 0 before a join to 1 after it."""
    return ((place - join) / (2 * _FADE) + 0.5).clamp(0, 1)


def _blended(read: Callable[[Batch], Tensor], batch: Batch, reach: int, multiple: int) -> Tensor:
    """(frames, outputs, depth, lines), from what `read` gives for each tile."""
    frames, depth, lines = batch["valid"].shape
    device = batch["valid"].device
    blended = None
    for down, across in product(_tiles(depth, reach, multiple, device), _tiles(lines, reach, multiple, device)):
        outputs = read(map_batch(partial(_cut, rows=down.span, columns=across.span), batch))
        if blended is None:
            blended = torch.zeros(frames, outputs.shape[1], depth, lines, device=device)
        blended[..., down.span, across.span].addcmul_(outputs, down.weights[:, None] * across.weights)
    assert blended is not None
    return blended


def _cut(values: Tensor, rows: slice, columns: slice) -> Tensor:
    return values[:, rows, columns] if values.ndim == 3 else values


def _outputs(network: Mapper, batch: Batch) -> Tensor:
    """(frames, outputs, depth, lines)."""
    signal, valid = batch["signal"], batch["valid"]
    _, depth, lines = valid.shape
    extra = (0, -lines % network.multiple, 0, -depth % network.multiple)
    tile = Batch(signal=functional.pad(signal, extra), valid=functional.pad(valid, extra), sampling=batch["sampling"])
    inputs = network.prepare(tile)
    with torch.inference_mode():
        outputs = functional.interpolate(network(inputs), tile["valid"].shape[1:], mode="bilinear")
    return outputs[..., :depth, :lines]


def regress_tiles(network: Mapper, batch: Batch, native: tuple[int, ...]) -> Estimates:
    """(frames, *native) maps by name, where `native` is the scan's own (depth, lines)."""
    blended = _blended(partial(_outputs, network), batch, network.reach, network.multiple)
    return {
        name: stretch(values.clamp(*quantity_of(name).answers), native)
        for name, values in zip(network.outputs, blended.unbind(1), strict=True)
    }


def classify_tiles(network: FrameClassifier, batch: Batch, native: tuple[int, ...]) -> Tensor:
    """(frames, *native) probabilities; NaN where too little around is valid."""
    logits = _blended(lambda tile: network.logit_map(tile)[:, None], batch, reach=0, multiple=1)
    return stretch(logits[:, 0], native).sigmoid()
