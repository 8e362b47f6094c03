"""The RSK estimator of the HK parameters (Hruska and Oelze), by table.

Each of six statistics defines a level curve in the plane of k and log10 alpha, and the estimate is the grid point with
the least summed squared distance to them. Distance is taken to first order, after a change of variable that spaces
each statistic's curves evenly. The sum is then quadratic in the statistics, so the search is one matrix product.
"""

from functools import cache, partial

import numpy as np
import torch
from torch import Tensor

from qusnet.arrays import row_argmax
from qusnet.stats import moments
from qusnet.stats.hk_theory import amplitude_moments
from qusnet.stats.sums import Estimates, PatchSums, Sums, shared

EXPONENTS = (0.72, 0.88)
LOG10_ALPHA = np.linspace(-1, 2, 301)
K = np.linspace(0, 5, 501)
_LEVELS = 512


def theory() -> np.ndarray:
    """(6, alphas, ks): R, S and kurtosis for each exponent."""
    statistics = []
    for exponent in EXPONENTS:
        raw = np.stack([amplitude_moments(10**LOG10_ALPHA, K, exponent * order) for order in (1, 2, 3, 4)])
        statistics += [function(_Known(torch.from_numpy(raw)), exponent).numpy() for function in _STATISTICS]  # type: ignore[arg-type]
    return np.stack(statistics)


_STATISTICS = (moments.snr, moments.skewness, moments.kurtosis)


class _Known:
    """Population moments in the place of `Sums`."""

    def __init__(self, raw: Tensor) -> None:
        self.results: dict[object, object] = {}
        self.powers = lambda _: raw


@cache
def _tables(device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
    """(6, levels) values of each statistic, their places on the even scale, and the (18, points) quadratic form."""
    levels, scales, form = [], [], []
    for values in theory():
        level = np.quantile(values, np.linspace(0, 1, _LEVELS))
        band = np.minimum(np.searchsorted(level, values.ravel(), "right") - 1, _LEVELS - 2)
        steepness = np.bincount(band, np.hypot(*np.gradient(values)).ravel()) / np.bincount(band)
        scale = np.r_[0, np.cumsum(np.diff(level) / steepness)]
        even = np.interp(values, level, scale)
        weight = np.clip(np.hypot(*np.gradient(even)), 0.2, 5) ** -2
        levels.append(level)
        scales.append(scale)
        form.append(np.stack([weight, -2 * weight * even, weight * even**2]).reshape(3, -1))
    on_device = partial(torch.tensor, device=device)
    return on_device(np.stack(levels)), on_device(np.stack(scales)), on_device(np.concatenate(form))


def invert(statistics: Tensor) -> Estimates:
    """(groups, 6) float64 statistics, in the order of `theory` -> `log10_alpha`, `k` and `at_bound`.

    A statistic outside the table has no curve. It is skipped, and the estimate is flagged.
    """
    levels, scales, form = _tables(statistics.device)
    values = statistics.T.contiguous()
    above = torch.searchsorted(levels, values).clamp(1, _LEVELS - 1)
    share = (values - levels.gather(1, above - 1)) / (levels.gather(1, above) - levels.gather(1, above - 1))
    even = torch.lerp(scales.gather(1, above - 1), scales.gather(1, above), share.clamp(0, 1)).T.nan_to_num()
    present = ((share > -1e-6) & (share < 1 + 1e-6)).T
    used = present | ~present.any(1, keepdim=True)  # with no curve at all, head for the nearest
    terms = (torch.stack([even**2, even, torch.ones_like(even)], 2) * used[..., None]).flatten(1)
    best = torch.cat([row_argmax(-part @ form) for part in terms.split(2048 if terms.is_cuda else 16)])
    row, column = best // len(K), best % len(K)
    unknown = 0 * statistics.sum(1)
    edge = (row == 0) | (row == len(LOG10_ALPHA) - 1) | (column == 0) | (column == len(K) - 1)
    return {
        "log10_alpha": unknown + unknown.new_tensor(LOG10_ALPHA)[row],
        "k": unknown + unknown.new_tensor(K)[column],
        "at_bound": edge | ~present.all(1),
    }


def _of_patches(patches: PatchSums) -> Estimates:
    return invert(torch.stack([function(patches, exponent) for exponent in EXPONENTS for function in _STATISTICS], 1))


@shared
def estimate(sums: Sums) -> Estimates:
    return sums.each(_of_patches)
