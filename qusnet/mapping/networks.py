"""A trained network as a source of maps."""

import torch
from torch import Tensor

from qusnet.batch import Batch
from qusnet.errors import InputError
from qusnet.mapping.bands import Band, depth_bands
from qusnet.mapping.flags import Flag, as_bits, left_out
from qusnet.mapping.patches import classify_patches
from qusnet.mapping.pipeline import Chunk, MapSource
from qusnet.mapping.tiles import classify_tiles, regress_tiles
from qusnet.nets.base import Classifier, FrameClassifier, Mapper, Network
from qusnet.nets.spectral import SpectralNet
from qusnet.quantities import FLAGS, P_FDS
from qusnet.scan.dead_lines import bridged
from qusnet.scan.grid import Grid, pick_frames, resample
from qusnet.scan.prepared import Prepared
from qusnet.scan.scan import Scan
from qusnet.stats.catalogue import blank
from qusnet.stats.sums import Estimates

DEFAULT_OVERLAP = 0.75
_FOOTPRINT_CELLS = 150  # the window of `density`, and about what a map network averages over in a uniform medium
_SMALLEST_FRAME = (8, 8)  # on a map network's grid: two of its blocks each way


def outputs_of(network: Network) -> tuple[str, ...]:
    """The names of a network's maps."""
    return network.outputs if isinstance(network, Mapper | SpectralNet) else (P_FDS,)


def check_fits(network: Network, scan: Scan) -> None:
    """Refuse a scan outside the network's valid range."""
    if isinstance(network, SpectralNet):
        raise InputError(
            "a spectral model needs a reference phantom: call spectral_maps, or name attenuation among the measured"
        )
    step = scan.recorded_lines.step
    cell = scan.cell.depth, scan.cell.lines / step
    if min(cell) < network.coarsest:
        raise InputError(
            f"the scan has {cell[0]:.1f} samples and {cell[1]:.1f} lines per resolution cell, too coarse for this "
            f"model, which needs {network.coarsest:g} of each; "
            "the `maps` model and classical parameters work at any sampling"
        )
    shape, sampling = network.grid.shape((scan.shape[1], scan.shape[2] // step), cell), network.grid.sampling(cell)
    least = (network.smallest or network.patch) if isinstance(network, Classifier) else _SMALLEST_FRAME
    if shape[0] < least[0] or shape[1] < least[1]:
        have, need = (f"{size[0] / sampling[0]:.1f} x {size[1] / sampling[1]:.1f}" for size in (shape, least))
        raise InputError(f"the scan spans {have} resolution cells, and this model needs at least {need}")


def seen_by_network(scan: Scan, frames: Prepared, network: Network) -> Prepared:
    """A scan's frames without the scanner's gain. A network that reads whole patches gets its dead lines made up."""
    frames = frames.divided_by(scan.gains.of_scanner)
    whole = bridged(frames)  # so that resampling does not spread them
    return whole if isinstance(network, Classifier) else Prepared(whole.signal, frames.valid)


def on_grid(frames: Prepared, cell: tuple[float, float], grid: Grid) -> Batch:
    """Frames with `cell` samples per resolution cell, resampled as a network wants them."""
    shape = grid.shape(frames.signal.shape, cell)
    valid = pick_frames(frames.is_valid, shape)
    envelope = resample(frames.envelope, cell, shape) * valid
    signal = resample(frames.signal, cell, shape) * valid if frames.signal.is_complex() else envelope
    sampling = torch.tensor(grid.sampling(cell)).to(signal.device).expand(len(frames), 2)
    return Batch(valid=valid, envelope=envelope, signal=signal, sampling=sampling)


class NetworkSource(MapSource):
    """Maps of a network that is ready for prediction, frame by frame. It sees whole frames; a mask only selects."""

    cost = 4

    def __init__(
        self, scan: Scan, network: Network, name: str = "model", overlap: float = DEFAULT_OVERLAP, flags: bool = False
    ) -> None:
        if not 0 <= overlap < 1:
            raise InputError(f"overlap is a fraction from 0 to below 1, not {overlap}")
        check_fits(network, scan)
        self.names = (*outputs_of(network), FLAGS) if flags else outputs_of(network)
        self.title, self.prefix = f"the model {name}", name
        self._scan, self._network, self._overlap = scan, network, overlap
        self.footprint = _FOOTPRINT_CELLS * scan.cell.depth * scan.cell.lines
        self._bands = depth_bands(scan.cell, scan.shape[1])

    def _of_band(self, frames: Prepared, band: Band, first_line: int) -> Estimates:
        """(frames, rows of the band, lines) maps, from the lines that were recorded."""
        recorded = self._scan.recorded_lines
        own = (slice(None), band.rows, slice((recorded.first - first_line) % recorded.step, None, recorded.step))
        part = Prepared(frames.signal[own], None if frames.valid is None else frames.valid[own])
        network = self._network.to(part.signal.device)
        batch = on_grid(part, (band.cell[0], band.cell[1] / recorded.step), network.grid)
        native = (part.signal.shape[1], frames.signal.shape[2])
        if isinstance(network, FrameClassifier):
            return {P_FDS: classify_tiles(network, batch, native)}
        if isinstance(network, Classifier):
            return {P_FDS: classify_patches(network, batch, native, self._overlap)}
        assert isinstance(network, Mapper)
        return regress_tiles(network, batch, native)

    def _blended(self, frames: Prepared, bands: list[Band], first_line: int = 0) -> Estimates:
        if len(bands) == 1:
            return self._of_band(frames, bands[0], first_line)
        maps = {name: torch.zeros_like(frames.signal, dtype=torch.float32) for name in outputs_of(self._network)}
        for band in bands:
            weights = band.weights.to(frames.signal.device)
            for name, values in self._of_band(frames, band, first_line).items():
                maps[name][:, band.rows] += torch.where(weights > 0, values * weights, 0)
        return maps

    @torch.no_grad()
    def of_region(self, frames: Prepared, window: tuple[slice, slice], inside: Tensor) -> Estimates:
        """(frames, rows, lines) maps of a window, from nothing but the samples that are `inside` there."""
        rows, lines = window
        seen = seen_by_network(self._scan, frames, self._network)
        valid = seen.is_valid[:, rows, lines] & inside
        bands = [band.within(rows) for band in self._bands]
        alone = Prepared(seen.signal[:, rows, lines] * valid, valid)
        maps = self._blended(alone, [band for band in bands if band.weights.any()], lines.start)
        return {name: blank(values, ~valid) for name, values in maps.items()}

    def maps(self, chunk: Chunk) -> Estimates:
        labels = chunk.labels_of(chunk.centres)
        maps = self._of_frames(chunk.frames[chunk.centres], None if labels is None else labels > 0)
        return {name: values[:, :: chunk.stride[1], :: chunk.stride[2]] for name, values in maps.items()}

    @torch.no_grad()
    def _of_frames(self, frames: Prepared, inside: Tensor | None) -> Estimates:
        """(frames, depth, lines) maps."""
        seen = seen_by_network(self._scan, frames, self._network)
        maps = self._blended(seen, self._bands)
        if "hk_sigma" in maps:  # trained, and so predicted, in units of the frame's mean amplitude
            maps["hk_sigma"] = maps["hk_sigma"] * seen.envelope_or_nan.double().nanmean((1, 2), keepdim=True)

        wanted = frames.valid if inside is None else frames.is_valid & inside
        if wanted is not None:
            maps = {name: blank(values, ~wanted) for name, values in maps.items()}
        if FLAGS in self.names:
            unanswered = next(iter(maps.values())).isnan()
            too_few = unanswered if wanted is None else unanswered & wanted
            maps[FLAGS] = as_bits(left_out(frames, inside) | {Flag.TOO_FEW: too_few})
        return maps
