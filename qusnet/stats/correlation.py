"""How many independent samples a region of correlated speckle is worth."""

import torch
from torch import Tensor


def _lagged(values: Tensor, axis: int, lag: int) -> Tensor:
    length = values.shape[axis] - lag
    return (values.narrow(axis, 0, length) * values.narrow(axis, lag, length)).sum()


def effective_samples(amplitudes: Tensor) -> Tensor:
    """For estimating alpha from one region of any dimension, with a mean square near 1 and NaN outside it.

    The count is divided by the summed autocorrelation of each sample's influence on the X statistic. The sum runs over
    the lags at which speckle is still correlated, so independent samples keep their full count.
    """
    present = ~amplitudes.isnan()
    count = present.sum()
    intensity = amplitudes.float().square().clamp(min=1e-12)
    influence = (intensity - 1) * intensity.log() - intensity * (1 + (intensity * intensity.log()).nanmean())
    centred, influence = (
        torch.where(present, values - values.nanmean(), 0) for values in (amplitudes.float(), influence)
    )
    floor = centred.square().sum() * max(0.1, 4 / float(count) ** 0.5)
    summed = influence
    for axis, length in enumerate(amplitudes.shape):
        reach = 0
        while reach < length // 6 and _lagged(centred, axis, reach + 1) > floor:
            reach += 1
        # Sums over lags up to `reach` on either side; zeros lie beyond the region.
        running = summed.double().cumsum(axis)
        running = torch.cat([torch.zeros_like(running.narrow(axis, 0, 1)), running], axis)
        place = torch.arange(length, device=amplitudes.device)
        summed = running.index_select(axis, (place + reach + 1).clamp(max=length)) - running.index_select(
            axis, (place - reach).clamp(min=0)
        )
    return count / ((influence * summed).sum() / influence.double().square().sum()).clamp(min=1)
