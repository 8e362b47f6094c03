"""Running trained networks on scans."""

import math
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from qusnet.analysis.maps import collect, label_frames, labels_for
from qusnet.arrays import Array, device_for
from qusnet.errors import InputError
from qusnet.nets.base import Batch, Classifier, Mapper, Network
from qusnet.nets.store import load_network, model_digest
from qusnet.scan.grid import Grid, pick_frames, resample, stretch
from qusnet.scan.scan import Scan
from qusnet.scan.signal import magnitude
from qusnet.stats.catalogue import blank
from qusnet.stats.maps import frames_at_once
from qusnet.stats.sums import Estimates

TILE = 1024
"""Frames larger than this, in samples on the network's grid, are mapped in overlapping tiles."""
_FADE = 64  # samples on either side of a join over which one tile fades into the next
_SAMPLES_AT_ONCE = 1 << 18  # of patches; 32 times more on a GPU

_OUTPUT_RANGES = {
    **dict.fromkeys(("hk_log10_alpha", "hk_log10_alpha_low", "hk_log10_alpha_high"), (-1.5, 2.2)),
    "nakagami_m": (0.05, 5.0),
    "hk_k": (0.0, 5.0),
    "hk_sigma": (0.0, 1e3),  # in units of the frame's mean amplitude
}
"""What a network may answer: a little more than simulated scenes span. Anything beyond that is extrapolation."""


def on_grid(
    scan: Scan, frames: slice, grid: Grid, device: torch.device, inside: Tensor | None = None
) -> tuple[Batch, Tensor]:
    """Some corrected frames as a network sees them, and which samples of the scan's own grid are valid."""
    corrected = scan.corrected(frames, device, scan.depth_gain)
    valid = corrected.valid if inside is None else corrected.valid & inside
    signal = corrected.signal if inside is None else corrected.signal * inside
    cell = scan.cell.size
    shape, envelope = grid.shape(scan.shape, cell), magnitude(signal)
    batch = {"valid": pick_frames(valid, shape), "envelope": resample(envelope, cell, shape)}
    batch["signal"] = resample(signal, cell, shape) * batch["valid"] if signal.is_complex() else batch["envelope"]
    batch["sampling"] = torch.tensor(grid.sampling(cell)).to(device).expand(len(signal), 2)
    return batch, valid


def check_fits(network: Network, scan: Scan) -> None:
    """Refuse a scan outside the network's valid range."""
    cell = scan.cell.size
    if min(cell) < network.coarsest:
        raise InputError(
            f"the scan has {cell[0]:.1f} samples and {cell[1]:.1f} lines per resolution cell, "
            "too coarse for this model, which "
            f"needs {network.coarsest:g} of each; the `maps` model and classical parameters work at any sampling"
        )
    shape, sampling = network.grid.shape(scan.shape, cell), network.grid.sampling(cell)
    least = (network.smallest or network.patch) if isinstance(network, Classifier) else (8, 8)
    if shape[0] < least[0] or shape[1] < least[1]:
        have, need = (f"{size[0] / sampling[0]:.1f} x {size[1] / sampling[1]:.1f}" for size in (shape, least))
        raise InputError(f"the scan spans {have} resolution cells, and this model needs at least {need}")


def patch_starts(length: int, size: int, overlap: float) -> list[int]:
    """Evenly spread starts of patches that cover `length` and overlap by at least that fraction."""
    count = math.ceil((length - size) / max(size * (1 - overlap), 1))
    return [round(step * (length - size) / max(count, 1)) for step in range(count + 1)]


def _spread(starts: list[int], size: int, length: int, native: int, device: torch.device) -> Tensor:
    """(native, patches) weights of each patch at each of the scan's own samples, falling towards the patch's edges."""
    place = (
        (torch.arange(native, device=device)[:, None] + 0.5) * (length / native) - torch.tensor(starts).to(device)
    ) / size
    return (torch.exp(-24 * (place - 0.5) ** 2)) * ((place >= 0) & (place <= 1))


def _classify(network: Classifier, batch: Batch, native: tuple[int, ...], overlap: float) -> Estimates:
    """Probabilities of the wholly valid patches, blended where they overlap."""
    valid, device = batch["valid"], batch["valid"].device
    # A frame little larger than a patch is read whole by a network that can.
    size = [
        length if network.smallest and length < 1.3 * patch else patch
        for patch, length in zip(network.patch, valid.shape[1:], strict=True)
    ]
    starts = [patch_starts(length, patch, overlap) for length, patch in zip(valid.shape[1:], size, strict=True)]
    rows, columns = (torch.tensor(values).to(device) for values in starts)
    windows = {
        name: batch[name].unfold(1, size[0], 1).unfold(2, size[1], 1) for name in ("signal", "envelope", "valid")
    }
    probability = torch.full((len(valid), len(rows), len(columns)), torch.nan, device=device)
    views = len(rows) * len(columns) * math.prod(size) / valid[0].numel()  # of each sample
    read = network.once if views >= 8 else network
    for places in (
        torch.ones_like(probability)
        .nonzero()
        .split(max(_SAMPLES_AT_ONCE * (32 if valid.is_cuda else 1) // math.prod(size), 1))
    ):
        frame, row, column = places[
            windows["valid"][places[:, 0], rows[places[:, 1]], columns[places[:, 2]]].flatten(1).all(1)
        ].unbind(1)
        if len(frame):
            patches = {name: windows[name][frame, rows[row], columns[column]] for name in ("signal", "envelope")}
            logits = read(network.prepare({**patches, "sampling": batch["sampling"][frame]}))
            probability[frame, row, column] = logits.reshape(len(frame), -1)[:, 0].float().sigmoid()
    down, across = (_spread(*sizes, device) for sizes in zip(starts, size, valid.shape[1:], native[-2:], strict=True))
    return {
        "p_fds": (
            down @ probability.nan_to_num() @ across.T / (down @ probability.isfinite().float() @ across.T)
        ).clamp(0, 1)
    }


def _tiles(length: int, network: Mapper, device: torch.device) -> list[tuple[slice, Tensor]]:
    """Overlapping spans along one axis, each with weights for its samples. The weights sum to 1 everywhere."""
    margin = -(-max(network.reach, _FADE) // network.multiple) * network.multiple
    step = length if length <= TILE + 2 * margin else TILE
    tiles = []
    for start in range(0, length, step):
        span = slice(max(start - margin, 0), min(start + step + margin, length))
        place = torch.arange(span.start, span.stop, device=device)
        risen, passed = (((place - join) / (2 * _FADE) + 0.5).clamp(0, 1) for join in (start, start + step))
        tiles.append((span, (risen if start else torch.ones_like(risen)) - passed * (start + step < length)))
    return tiles


def _regress(network: Mapper, batch: Batch, native: tuple[int, ...]) -> Estimates:
    """Tiles overlap by as much as the network can see. They also fade into each other, since it may adapt to each."""
    frames, depth, lines = batch["valid"].shape
    maps = torch.zeros(frames, len(network.outputs), depth, lines, device=batch["valid"].device)
    for (rows, down), (columns, across) in product(*(_tiles(size, network, maps.device) for size in (depth, lines))):
        extra = (0, -len(across) % network.multiple, 0, -len(down) % network.multiple)
        tile = {name: functional.pad(batch[name][:, rows, columns], extra) for name in ("signal", "valid")}
        inputs = network.prepare({**tile, "sampling": batch["sampling"]})
        with torch.inference_mode():
            outputs = functional.interpolate(network(inputs), tile["valid"].shape[1:], mode="bilinear")
        maps[..., rows, columns].addcmul_(outputs[..., : len(down), : len(across)], down[:, None] * across)
    return {
        name: stretch(values.clamp(*_OUTPUT_RANGES.get(name, (-torch.inf, torch.inf))), native)
        for name, values in zip(network.outputs, maps.unbind(1), strict=True)
    }


class Model:
    """A trained network, with the resampling that lets it read any scan.

    `name` is what it was loaded from, and `digest` the SHA-256 of that file.
    """

    def __init__(self, network: Network, name: str = "", digest: str = "") -> None:
        self.network, self.name, self.digest = network.eval(), name, digest
        self._predictor = network.for_prediction()

    def __repr__(self) -> str:
        return f"Model({type(self.network).__name__}: {', '.join(self.outputs)})"

    @property
    def outputs(self) -> tuple[str, ...]:
        """The names of its maps."""
        return self.network.outputs if isinstance(self.network, Mapper) else ("p_fds",)

    def chunks(self, scan: Scan, mask: Array | None, overlap: float, device: torch.device) -> Iterator[Estimates]:
        """Maps for successive runs of frames. The arguments are checked at once."""
        if not 0 <= overlap < 1:
            raise InputError(f"overlap is a fraction from 0 to below 1, not {overlap}")
        labels = None if mask is None else label_frames(mask, scan.shape)
        check_fits(self.network, scan)
        network = self._predictor.to(device)
        count = max(frames_at_once(scan.shape, device) // 4, 1)

        @torch.no_grad()
        def predict(run: slice) -> Estimates:
            batch, valid = on_grid(
                scan, run, network.grid, device, None if labels is None else labels_for(labels, run, device) > 0
            )
            if isinstance(network, Classifier):
                maps = _classify(network, batch, scan.shape, overlap)
            else:
                assert isinstance(network, Mapper)
                maps = _regress(network, batch, scan.shape)
            if "hk_sigma" in maps:  # predicted in units of the frame's mean amplitude
                envelope = magnitude(scan.corrected(run, device, scan.depth_gain).signal).double()
                maps["hk_sigma"] = maps["hk_sigma"] * envelope.masked_fill(~valid, torch.nan).nanmean(
                    (1, 2), keepdim=True
                )
            return maps if valid.all() else {name: blank(values, ~valid) for name, values in maps.items()}

        return (predict(slice(start, start + count)) for start in range(0, scan.shape[0], count))

    def predict(
        self,
        scan: Scan | Array,
        mask: Array | None = None,
        *,
        overlap: float = 0.75,
        average: bool = False,
        device: str | None = None,
    ) -> dict[str, Array]:
        """Maps on the scan's own (frames, depth, lines) grid, frame by frame. Padding and masked-out samples give NaN.

        Args:
            scan: A `Scan`, or an array to make one from.
            mask: Samples outside it are hidden from the network. A 2D mask serves every frame.
            overlap: How much a classifier's neighbouring patches overlap.
            average: Return the mean over frames, (depth, lines).
            device: Where to compute. By default a tensor's own device, and for NumPy a GPU if there is one.
        """
        scan = scan if isinstance(scan, Scan) else Scan(scan)
        return collect(
            self.chunks(scan, mask, overlap, device_for(scan.source, device)), scan.shape[0], average, scan.source
        )


def load_model(name_or_path: str | Path) -> Model:
    """Open a shipped model (``density`` or ``maps``), a run directory or a .safetensors file. No code is run."""
    return Model(load_network(name_or_path), str(name_or_path), model_digest(name_or_path))
