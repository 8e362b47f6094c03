"""The spectra behind a region's attenuation and backscatter, so that they can be checked by eye."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from qusnet.mapping.spectra import SpectralSource
from qusnet.scan.masks.mask import Mask, whole_scan
from qusnet.scan.scan import Scan
from qusnet.spectral.backscatter import Scattering, corrected
from qusnet.spectral.blocks import TINY, in_decibels
from qusnet.spectral.lines import least_squares
from qusnet.spectral.ratio import Ratio

_FRAMES = 4  # those with the most of the mask
_DRAWN = 0.1  # of the greatest weight, that a frequency or a depth must have


class Curve(NamedTuple):
    """Measured dB along `x`, and what was fitted to them."""

    x: NDArray
    measured: NDArray
    fitted: NDArray


class RegionSpectrum(NamedTuple):
    """Both are over a reference that loses nothing.

    Attributes:
        by_frequency: In hertz: the region's spectrum without the loss along its path, and the line through that.
        by_depth: In metres: its level at `frequency`, and that line's less the loss which the map gives.
    """

    region: str
    frequency: float
    by_frequency: Curve
    by_depth: Curve


def _curve(x: Tensor, measured: Tensor, fitted: Tensor, weights: Tensor) -> Curve:
    is_drawn = weights.flatten() > _DRAWN * weights.max()
    return Curve(*(values.flatten()[is_drawn].cpu().numpy() for values in (x, measured, fitted)))


def _spectrum(
    name: str, ratio: Ratio, loss: Tensor, inside: Tensor, scattering: Scattering, depths: Tensor
) -> RegionSpectrum:
    """`inside` is (frames, rows, columns), the region's share of each block."""
    weights = ratio.weights * inside[:, :, None]

    def mean(values: Tensor, axes: tuple[int, ...]) -> Tensor:
        return (values * weights).sum(axes, keepdim=True) / (weights.sum(axes, keepdim=True) + TINY)

    power, of_bins, of_rows = corrected(ratio, loss), (0, 1, 3), (0, 2, 3)
    frequency, decibels = mean(ratio.frequency, of_bins), in_decibels(mean(power, of_bins))
    line = least_squares(decibels, frequency, weights.sum(of_bins, keepdim=True))
    departure = in_decibels(mean(power / 10 ** (line.at(ratio.frequency) / 10), of_rows))
    reported = scattering.frequency / scattering.unit_frequency
    modelled = mean(line.at(reported) - loss[:, :, None] * reported, of_rows)
    return RegionSpectrum(
        name,
        scattering.frequency,
        _curve(frequency * scattering.unit_frequency, decibels, line.at(frequency), weights.sum(of_bins)),
        _curve(depths, modelled + departure, modelled, weights.sum(of_rows)),
    )


def region_spectra(source: SpectralSource, scan: Scan, mask: Mask | None, device: torch.device) -> list[RegionSpectrum]:
    """Of each region that has a usable band."""
    mask = mask or whole_scan(scan.shape)
    labels, grid = np.broadcast_to(mask.labels, scan.shape), source.calibration.grid
    assert scan.geometry.depth_step
    depths = scan.geometry.start_depth + torch.arange(grid.rows, device=device) * (grid.hop * scan.geometry.depth_step)

    found = []
    compared: dict[int, tuple[Ratio, Tensor]] = {}  # by frame, with its path loss
    for label, name in mask.names.items():
        areas = np.broadcast_to((mask.labels == label).sum((1, 2)), scan.shape[:1])
        numbers = np.argsort(-areas, kind="stable")[:_FRAMES].tolist()
        for number in set(numbers) - compared.keys():
            frame = source.calibration.compared(scan.prepared(range(number, number + 1), device))
            compared[number] = frame.ratio, source.on_blocks(frame).loss
        ratios, losses = zip(*(compared[number] for number in numbers), strict=True)
        ratio = ratios[0]._replace(
            power=torch.cat([each.power for each in ratios]), weights=torch.cat([each.weights for each in ratios])
        )
        samples = torch.from_numpy(labels[numbers] == label).to(device).float()
        padded = functional.pad(samples, (0, 0, grid.hop // 2, grid.rows * grid.hop - grid.hop // 2 - scan.shape[1]))
        inside = padded.unflatten(1, (grid.rows, grid.hop)).mean(2) @ grid.pooling(grid.columns, device)
        if (ratio.weights * inside[:, :, None]).any():
            found.append(_spectrum(name, ratio, torch.cat(losses), inside, source.scattering, depths))
    return found
