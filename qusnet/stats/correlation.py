"""How many independent samples a region of correlated speckle is worth."""

import torch
from torch import Tensor

_LEAST_INTENSITY = 1e-12  # keeps the logarithm of a zero finite
_LEAST_CORRELATION = 0.1  # of amplitudes, below which a lag no longer counts as correlated
_STANDARD_ERRORS = 4  # nor does one that chance could explain: independent samples scatter by 1 / sqrt(count)
_REACHES_PER_AXIS = 6  # lags stay short beside the region, since a centred autocorrelation sums to zero over all


def effective_samples(amplitudes: Tensor) -> Tensor:
    """For estimating alpha from one region of any dimension, with a mean square near 1 and NaN outside it.

    The count is divided by the summed autocorrelation of each sample's influence on the X statistic. The sum runs over
    the lags at which speckle is still correlated, so independent samples keep their full count.
    """
    amplitudes = amplitudes.float()
    present = ~amplitudes.isnan()
    count = present.sum()

    # X = <I ln I> / <I> - <ln I>, linearised about <I> = 1.
    intensity = amplitudes.square().clamp(min=_LEAST_INTENSITY)
    log = intensity.log()
    influence = (intensity - 1) * log - intensity * (1 + (intensity * log).nanmean())
    influence = _centred(influence, present)

    speckle = _centred(amplitudes, present)
    least_correlation = max(_LEAST_CORRELATION, _STANDARD_ERRORS / float(count) ** 0.5)
    least_product = speckle.square().sum() * least_correlation
    nearby = influence
    for axis in range(amplitudes.ndim):
        nearby = _sum_within(nearby, axis, _reach(speckle, axis, least_product))
    summed_correlation = (influence * nearby).sum() / influence.double().square().sum()
    return count / summed_correlation.clamp(min=1)


def _centred(values: Tensor, present: Tensor) -> Tensor:
    """Less their mean, and zero where absent."""
    return torch.where(present, values - values.nanmean(), 0)


def _reach(centred: Tensor, axis: int, least_product: Tensor) -> int:
    """The last lag before the summed product of samples that far apart falls to `least_product`."""
    length = centred.shape[axis]
    longest = length // _REACHES_PER_AXIS
    for lag in range(1, longest + 1):
        product = (centred.narrow(axis, 0, length - lag) * centred.narrow(axis, lag, length - lag)).sum()
        if not product > least_product:
            return lag - 1
    return longest


def _sum_within(values: Tensor, axis: int, reach: int) -> Tensor:
    """float64 sums over `reach` samples on either side of each; zeros lie beyond the ends."""
    length = values.shape[axis]
    running = values.double().cumsum(axis)
    running = torch.cat([torch.zeros_like(running.narrow(axis, 0, 1)), running], axis)
    place = torch.arange(length, device=values.device)
    start = (place - reach).clamp(min=0)
    stop = (place + reach + 1).clamp(max=length)
    return running.index_select(axis, stop) - running.index_select(axis, start)
