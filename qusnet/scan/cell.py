"""The resolution cell, measured from the speckle itself."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from qusnet.errors import InputError
from qusnet.scan.phase import align_lines
from qusnet.scan.signal import intensity_of

# The correlation of Rayleigh amplitudes when that of their intensities is one half.
_HALF = 0.474
_TILE_CELLS = (10, 8)
_MAX_TILES = 1024


@dataclass(frozen=True)
class Cell:
    """Full widths at half maximum of the intensity autocovariance, in samples; independent samples give 1.

    `by_depth` has one row per depth band: its centre in samples, then the two widths.
    """

    depth: float
    lines: float
    by_depth: tuple[tuple[float, float, float], ...] = ()

    @property
    def size(self) -> tuple[float, float]:
        return self.depth, self.lines


def half_width(curve: np.ndarray, level: float = 0.5) -> float:
    """Full width, in lags, at which a correlation that starts from 1 falls to `level`; Gaussian between lags."""
    below = np.flatnonzero(curve < level)
    if len(below) == 0:
        return 2.0 * max(len(curve) - 1, 0.5)
    lag = int(below[0])
    before, after, target = (
        math.sqrt(-math.log(min(max(value, 1e-3), 1))) for value in (curve[lag - 1], curve[lag], level)
    )
    return max(2 * (lag - 1 + (target - before) / (after - before)), 1.0)


def _correlation(tiles: Tensor) -> np.ndarray:
    """(tiles, across, along) values -> (tiles, lags) autocorrelation along the last axis, squared if complex."""
    length = tiles.shape[-1]
    products = torch.fft.ifft(intensity_of(torch.fft.fft(tiles, 2 * length)).sum(1))[:, : length // 2 + 1]
    products = products / torch.arange(length, length - products.shape[1], -1, device=tiles.device)
    products = intensity_of(products) if tiles.is_complex() else products.real
    return (products / products[:, :1]).cpu().numpy()


@dataclass(frozen=True)
class _Tiles:
    """Each tile's depth band, and its correlations along (depth, lines): of the envelope, then of any signal."""

    bands: np.ndarray
    curves: list[tuple[np.ndarray, np.ndarray]]

    @classmethod
    def of(cls, envelope: Tensor, signal: Tensor | None, height: int, width: int) -> "_Tiles | None":
        """From the tiles that are whole and not constant, if there are any."""
        tiles = envelope.unfold(1, height, height).unfold(2, width, width)
        means = tiles.mean((3, 4))
        whole = (means > 0).nonzero()
        places = whole[:: len(whole) // _MAX_TILES + 1].unbind(1)
        scaled = tiles[places] / means[places][:, None, None]
        halves = (scaled[:, : -(-height // 2)], scaled[:, height // 2 :])
        upper, lower = (half.mean((1, 2), keepdim=True) + 1e-6 for half in halves)
        slope = (upper / lower) ** torch.linspace(-1, 1, height, device=scaled.device)[:, None]  # undoes the gain's
        views = [scaled * slope / (scaled * slope).mean((1, 2), keepdim=True) - 1]
        varied = views[0].square().mean((1, 2)) > 1e-10
        if not varied.any():
            return None
        if signal is not None:
            views.append(
                signal.unfold(1, height, height).unfold(2, width, width)[places] / means[places][:, None, None] * slope
            )
        return cls(
            places[1][varied].cpu().numpy(),
            [(_correlation(view[varied].mT), _correlation(view[varied])) for view in views],
        )

    def widths(self, bands: np.ndarray) -> tuple[float, float]:
        """The two views agree on developed speckle. Texture widens the envelope's, and a coherent part the signal's.

        A signal that looks uncorrelated where the envelope does not has lost its phase, and is passed over.
        """
        rows = np.isin(self.bands, bands)
        widths = [
            [half_width(np.median(curve[rows], 0), level) for curve in view]
            for view, level in zip(self.curves, (_HALF, 0.5), strict=False)
        ]
        depth, lines = (
            min([plain, *(width for width in rest if width > 1.2)]) for plain, *rest in zip(*widths, strict=True)
        )
        return depth, lines


def measure_cell(envelope: Tensor, signal: Tensor | None = None) -> Cell:
    """Measure the cell of (frames, depth, lines) amplitudes, NaN on padding, and of their complex `signal` if known.

    Taking the median over tiles of a few cells keeps gain, edges and bright echoes out of the result.
    """
    _, depth, lines = envelope.shape
    height, width = min(depth, 256), min(lines, 32)
    if signal is not None:
        unit = envelope.nan_to_num().max()
        envelope, signal = envelope / unit, align_lines(signal / unit)
    cell = None
    for _ in range(8):
        tiles = _Tiles.of(envelope, signal, height, width)
        if tiles is None:
            if cell:
                break
            height, width = -(-height // 2), -(-width // 2)
            continue
        groups = [group for group in np.array_split(np.unique(tiles.bands), 8) if len(group)]
        by_depth = tuple(((float(group.mean()) + 0.5) * height, *tiles.widths(group)) for group in groups)
        cell = Cell(*tiles.widths(tiles.bands), by_depth)
        tile = [
            min(max(round(cells * extent), 16), limit)
            for cells, extent, limit in zip(_TILE_CELLS, cell.size, (depth, lines), strict=True)
        ]
        if abs(math.log(tile[0] / height)) < 0.2 and abs(math.log(tile[1] / width)) < 0.2:
            break
        height, width = tile
    if cell is None:
        raise InputError("the scan holds no speckle: it is constant or all padding")
    return cell
