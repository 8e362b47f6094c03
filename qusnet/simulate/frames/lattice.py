"""A medium as one complex reflectivity at each point of a lattice, so that its cost does not depend on its density.

A point holds a scatterer with some chance. Its phase is uniform, and its intensity is E^tail for an exponential E. A
tail of 0 gives equal amplitudes, 1 complex normal ones, 1.4 about normal ones, and more what a beam's profile in
elevation makes of those. With K the mean of I^2 over the squared mean of I, a point's excess is K / chance - 2. Echoes
add their points' excesses, so alpha = 2 area / excess for a beam of that effective area.
"""

import math

import torch
from torch import Tensor

from qusnet.simulate.frames.beams import FINENESS
from qusnet.simulate.random import Streams

_PHASES = 256
_TAIL_PER_LOG = (
    0.9796  # with the next: tail - 1 = a x - b x^2, for x = ln(K / 2), holds K within 0.3% up to a tail of 2
)
_TAIL_CURVATURE = 0.0647


def _kurtosis(tail: Tensor) -> Tensor:
    return ((1 + 2 * tail).lgamma() - 2 * (1 + tail).lgamma()).exp()


def reflectivity(streams: Streams, excess: Tensor, brightness: Tensor, tail: Tensor) -> Tensor:
    """(batch, FINENESS * rows, FINENESS * lines), from (batch, rows, lines) maps and each frame's `tail`, of 1 to 2.

    Where every point is taken and the excess is still too high, points stand for sums of scatterers: their tail
    shortens towards that of a complex normal value.
    """
    log_ratio = (excess / 2).log1p()
    dense_tail = 1 + log_ratio * (_TAIL_PER_LOG - _TAIL_CURVATURE * log_ratio.clamp(max=1))
    tail = tail.minimum(dense_tail)
    chance = (_kurtosis(tail) / (excess + 2)).clamp(max=1)
    scale = brightness * (chance * (1 + tail).lgamma().exp()).rsqrt()

    batch, rows, lines = excess.shape
    words = streams.words((rows, FINENESS, FINENESS * lines))
    chance, half_tail, scale = torch.stack([chance, tail / 2, scale]).repeat_interleave(FINENESS, 3)[:, :, :, None]
    uniform = words.float().abs_().add_(_PHASES).mul_(2.0**-31)  # its lowest bits, which set the phase, hardly count
    exponential = uniform.div_(chance).log_().neg_()  # negative where a point is empty
    is_taken = exponential > 0
    amplitude = exponential.abs_().add_(1e-12).log_().mul_(half_tail).exp_().mul_(scale).mul_(is_taken)
    phase = (words & (_PHASES - 1)) * (2 * math.pi / _PHASES)
    values = torch.complex(phase.cos().mul_(amplitude), phase.sin_().mul_(amplitude))
    return values.view(batch, FINENESS * rows, FINENESS * lines)
