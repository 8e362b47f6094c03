"""The resolution cell, measured from the speckle itself."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from qusnet.errors import InputError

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
    """(tiles, across, along) centred values -> (tiles, lags) autocorrelation along the last axis."""
    length = tiles.shape[-1]
    spectrum = torch.fft.rfft(tiles, 2 * length)
    products = torch.fft.irfft((spectrum.real**2 + spectrum.imag**2).sum(1))[:, : length // 2 + 1]
    products = products / torch.arange(length, length - products.shape[1], -1, device=tiles.device)
    return (products / products[:, :1]).cpu().numpy()


def _tile_curves(envelope: Tensor, height: int, width: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Correlations along both axes, and the depth band, of the tiles that are whole and not constant."""
    tiles = envelope.unfold(1, height, height).unfold(2, width, width)
    means = tiles.mean((3, 4))
    whole = (means > 0).nonzero()
    places = whole[:: len(whole) // _MAX_TILES + 1].unbind(1)
    scaled = tiles[places] / means[places][:, None, None]
    upper, lower = (
        half.mean((1, 2), keepdim=True) + 1e-6 for half in (scaled[:, : -(-height // 2)], scaled[:, height // 2 :])
    )
    level = (
        scaled * (upper / lower) ** torch.linspace(-1, 1, height, device=scaled.device)[:, None]
    )  # without the slope of the gain
    centred = level / level.mean((1, 2), keepdim=True) - 1
    varied = centred.square().mean((1, 2)) > 1e-10
    if not varied.any():
        return np.empty(0), np.empty(0), np.empty(0)
    return _correlation(centred[varied].mT), _correlation(centred[varied]), places[1][varied].cpu().numpy()


def _widths(*curves: np.ndarray) -> tuple[float, float]:
    depth, lines = (half_width(np.median(curve, axis=0), _HALF) for curve in curves)
    return depth, lines


def measure_cell(envelope: Tensor) -> Cell:
    """Measure the cell of (frames, depth, lines) amplitudes, in which NaN marks padding.

    Taking the median over tiles of a few cells keeps gain, edges and bright echoes out of the result.
    """
    _, depth, lines = envelope.shape
    height, width = min(depth, 256), min(lines, 32)
    cell = None
    for _ in range(8):
        along, across, bands = _tile_curves(envelope, height, width)
        if len(bands) == 0:
            if cell:
                break
            height, width = -(-height // 2), -(-width // 2)
            continue
        size = _widths(along, across)
        groups = [group for group in np.array_split(np.unique(bands), 8) if len(group)]
        by_depth = tuple(
            (
                (float(group.mean()) + 0.5) * height,
                *_widths(*(curve[np.isin(bands, group)] for curve in (along, across))),
            )
            for group in groups
        )
        cell = Cell(*size, by_depth)
        tile = [
            min(max(round(cells * extent), 16), limit)
            for cells, extent, limit in zip(_TILE_CELLS, size, (depth, lines), strict=True)
        ]
        if abs(math.log(tile[0] / height)) < 0.2 and abs(math.log(tile[1] / width)) < 0.2:
            break
        height, width = tile
    if cell is None:
        raise InputError("the scan holds no speckle: it is constant or all padding")
    return cell
