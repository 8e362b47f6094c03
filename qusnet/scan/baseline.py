"""A baseline that drifts along the lines of RF, as when gain control amplifies the converter's offset."""

import torch
from torch import Tensor
from torch.nn import functional

from qusnet.scan.blocks import run_sums
from qusnet.scan.signal import intensity_of, smooth

_BLOCKS = 16  # along a line, whose means show whether it drifts
_SHORTEST_BLOCK = 16
_DRIFTING = 0.01  # of a block's variance; an offset of a tenth of the rms changes no statistic visibly
_PERIODS = 12  # of the carrier, in a window whose mean passes less than -60 dB of any echo
_SMOOTHING = 0.01  # of a spectrum, over its length
_TINY = 1e-30


def _drifts(rf: Tensor) -> Tensor:
    """(frames,) whether neighbouring blocks have a mean in common, which echoes and noise do not give them."""
    size = max(rf.shape[1] // _BLOCKS, _SHORTEST_BLOCK)
    whole = rf[:, : rf.shape[1] // size * size]
    means = run_sums(whole, size, 1) / size  # (frames, blocks, lines)
    standardised = means * (run_sums(whole.square(), size, 1) / size + _TINY).rsqrt()
    return (standardised[:, 1:] * standardised[:, :-1]).mean((1, 2)) > _DRIFTING


def _period(rf: Tensor) -> float:
    """Of the carrier of one (depth, lines) frame, in samples. Differences have no drift to speak of."""
    power = intensity_of(torch.fft.rfft(rf.diff(dim=0), dim=0)).sum(1)
    return len(rf) / max(int(smooth(power, _SMOOTHING * len(power)).argmax()), 1)


def _baseline(rf: Tensor, valid: Tensor) -> Tensor:
    """(depth, lines): straight lines through the means of half-overlapping windows, continued to both ends."""
    depth = len(rf)
    hop = max(round(_PERIODS * _period(rf) / 2), 1)
    if 3 * hop > depth:
        return torch.zeros_like(rf)
    taper = torch.hann_window(2 * hop, dtype=rf.dtype, device=rf.device)
    totals, weights = torch.stack([rf, valid.to(rf.dtype)]).unfold(1, 2 * hop, hop) @ taper
    means = totals / weights.clamp(min=_TINY)  # (windows, lines), centred on whole hops from the first
    place = torch.arange(depth, device=rf.device) / hop - 1
    before = place.floor().long().clamp(0, len(means) - 2)
    return means[before].lerp(means[before + 1], (place - before)[:, None].to(rf.dtype))


def without_drift(rf: Tensor, valid: Tensor) -> Tensor:
    """(frames, depth, lines) RF whose lines have no offset, and which is zero where it is not valid."""
    if rf.shape[1] < 4 * _SHORTEST_BLOCK:
        return rf
    peak = functional.threshold(rf.abs().amax((1, 2), keepdim=True), 0, 1)
    scaled = rf / peak
    for frame in _drifts(scaled).nonzero()[:, 0].tolist():
        rf[frame] -= _baseline(scaled[frame], valid[frame]) * valid[frame] * peak[frame]
    return rf
