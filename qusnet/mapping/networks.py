"""A trained network as a source of maps."""

import torch
from torch import Tensor

from qusnet.batch import Batch
from qusnet.errors import InputError
from qusnet.mapping.patches import classify_patches
from qusnet.mapping.pipeline import Chunk, MapSource
from qusnet.mapping.tiles import regress_tiles
from qusnet.nets.base import Classifier, Mapper, Network
from qusnet.scan.grid import Grid, pick_frames, resample
from qusnet.scan.prepared import Prepared
from qusnet.scan.scan import Scan
from qusnet.stats.catalogue import blank
from qusnet.stats.sums import Estimates

DEFAULT_OVERLAP = 0.75
_SMALLEST_FRAME = (8, 8)  # on a map network's grid: two of its blocks each way


def outputs_of(network: Network) -> tuple[str, ...]:
    """The names of a network's maps."""
    return network.outputs if isinstance(network, Mapper) else ("p_fds",)


def check_fits(network: Network, scan: Scan) -> None:
    """Refuse a scan outside the network's valid range."""
    cell = scan.cell.size
    if min(cell) < network.coarsest:
        raise InputError(
            f"the scan has {cell[0]:.1f} samples and {cell[1]:.1f} lines per resolution cell, too coarse for this "
            f"model, which needs {network.coarsest:g} of each; "
            "the `maps` model and classical parameters work at any sampling"
        )
    shape, sampling = network.grid.shape(scan.shape, cell), network.grid.sampling(cell)
    least = (network.smallest or network.patch) if isinstance(network, Classifier) else _SMALLEST_FRAME
    if shape[0] < least[0] or shape[1] < least[1]:
        have, need = (f"{size[0] / sampling[0]:.1f} x {size[1] / sampling[1]:.1f}" for size in (shape, least))
        raise InputError(f"the scan spans {have} resolution cells, and this model needs at least {need}")


def seen_by_network(scan: Scan, frames: Prepared, inside: Tensor | None) -> Prepared:
    """A scan's frames without its depth gain, and without what is not `inside`, which broadcasts against them."""
    frames = frames.divided_by(scan.depth_gain)
    return frames if inside is None else Prepared(frames.signal * inside, frames.is_valid & inside)


def on_grid(frames: Prepared, cell: tuple[float, float], grid: Grid) -> Batch:
    """Frames with `cell` samples per resolution cell, resampled as a network wants them."""
    shape = grid.shape(frames.signal.shape, cell)
    valid = pick_frames(frames.is_valid, shape)
    envelope = resample(frames.envelope, cell, shape)
    signal = resample(frames.signal, cell, shape) * valid if frames.signal.is_complex() else envelope
    sampling = torch.tensor(grid.sampling(cell)).to(signal.device).expand(len(frames), 2)
    return Batch(valid=valid, envelope=envelope, signal=signal, sampling=sampling)


class NetworkSource(MapSource):
    """Maps of a network that is ready for prediction, frame by frame. Samples outside the mask are hidden from it."""

    cost = 4

    def __init__(self, scan: Scan, network: Network, name: str = "model", overlap: float = DEFAULT_OVERLAP) -> None:
        if not 0 <= overlap < 1:
            raise InputError(f"overlap is a fraction from 0 to below 1, not {overlap}")
        check_fits(network, scan)
        self.names = outputs_of(network)
        self.title, self.prefix = f"the model {name}", name
        self._scan, self._network, self._overlap = scan, network, overlap

    @torch.no_grad()
    def maps(self, chunk: Chunk) -> Estimates:
        labels = chunk.labels_of(chunk.centres)
        frames = seen_by_network(self._scan, chunk.frames[chunk.centres], None if labels is None else labels > 0)
        network = self._network.to(frames.signal.device)
        batch = on_grid(frames, self._scan.cell.size, network.grid)
        if isinstance(network, Classifier):
            maps = {"p_fds": classify_patches(network, batch, self._scan.shape[1:], self._overlap)}
        else:
            assert isinstance(network, Mapper)
            maps = regress_tiles(network, batch, self._scan.shape[1:])
        for name, values in maps.items():
            if name == "hk_sigma":  # trained, and so predicted, in units of the frame's mean amplitude
                values = values * frames.envelope_or_nan.double().nanmean((1, 2), keepdim=True)
            if frames.valid is not None:
                values = blank(values, ~frames.valid)
            maps[name] = values[:, :: chunk.stride[1], :: chunk.stride[2]]
        return maps
