"""Condensing many samples into weights on a few fixed nodes.

Each sample is spread over its four nearest nodes with the weights of cubic interpolation, so that a weighted sum over
the nodes equals the mean over the samples for any smooth function, such as a log-density. Samples are amplitudes with
a mean square of 1.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

_FIRST, _LAST = -9.0, 19.0  # the nodes' span in `_warp`, which covers amplitudes from 1e-32 to 1000
_FINE_NODES = 1400


class Condensed(NamedTuple):
    """Each is (groups, nodes). A group that needs fewer nodes than another is padded with weights of zero."""

    amplitudes: Tensor
    weights: Tensor


def _warp(amplitude: Tensor) -> Tensor:
    """2 (asinh(ln A / 2) + ln(1 + A)), in which nodes are even.

    They thin out towards zero, where log-densities are nearly linear in ln A.
    """
    half_log = amplitude.log() / 2
    asinh = (half_log.abs() + (half_log * half_log + 1).sqrt()).log().copysign(half_log)
    return 2 * (asinh + (1 + amplitude).log())


@cache
def nodes(count: int, device: torch.device) -> Tensor:
    """(count,) float64 amplitudes."""
    dense_logs = torch.linspace(-100, 9, 1 << 19, dtype=torch.float64)  # to invert the warp over more than its span
    logs = np.interp(np.linspace(_FIRST, _LAST, count), _warp(dense_logs.exp()), dense_logs)
    return torch.tensor(np.exp(logs)).to(device)


def node_weights(samples: Tensor, count: int) -> Tensor:
    """(groups, n) samples, NaN where absent -> (groups, count) weights that sum to 1."""
    one_or_nan = samples * 0 + 1
    share = (one_or_nan / one_or_nan.nansum(1, keepdim=True)).nan_to_num_(0)

    position = (_warp(samples) - _FIRST) * ((count - 1) / (_LAST - _FIRST))
    position.nan_to_num_(1).clamp_(1, count - 2.001)  # so that there are two nodes on either side
    first_node = position.long().sub_(1)
    t = position.sub_(position.floor())

    # Lagrange's polynomials for nodes at t = -1, 0, 1 and 2. The outer two share a factor, as do the inner two.
    outer = t * (t - 1) * share / 6
    inner = (t + 1) * (t - 2) * share / 2
    polynomials = (outer * (2 - t), inner * (t - 1), -inner * t, outer * (t + 1))
    weights = samples.new_zeros(len(samples), count)
    for offset, polynomial in enumerate(polynomials):
        weights[:, offset:].scatter_add_(1, first_node, polynomial)
    return weights


def occupied(weights: Tensor) -> Condensed:
    """Only those nodes of `node_weights` that carry weight."""
    sizes = weights.abs().nan_to_num()
    most = max(int((sizes != 0).sum(1).max()), 1)
    used = sizes.topk(most, sorted=False).indices
    return Condensed(nodes(weights.shape[1], weights.device)[used], weights.gather(1, used))


def condensed(samples: Tensor) -> Condensed:
    """A few hundred float64 nodes for each row of (groups, n) samples."""
    return occupied(node_weights(samples, _FINE_NODES).double())
