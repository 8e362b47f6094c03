"""Lines that received nothing, from a broken element or a dropped transmission."""

import torch
from torch import Tensor

from qusnet.scan.blocks import closed
from qusnet.scan.coherence import TINY, EchoLikeness, Pairs
from qusnet.scan.prepared import Prepared

_DEAD_RUN = 7  # lines; a wider run is a patch of noise like any other
_DEAD_BELOW = 10**-1.5  # of the power of the lines around; no shadow this narrow is so deep all the way down
_WEAK_BELOW = 0.5  # the same for a line that is also uncorrelated along depth
_UNCORRELATED = 0.6  # of the correlation of the lines around
_FEWEST_ROWS = 12  # of blocks with an echo, to judge a line by


def dead_lines(down: Pairs, echoes: EchoLikeness) -> Tensor:
    """(frames, 1, lines): those far darker than the lines on both sides, or darker and uncorrelated too."""
    if down.power.shape[1] < _FEWEST_ROWS:
        return torch.zeros_like(down.power[:, :1], dtype=torch.bool)
    # Every depth counts alike where it has echoes, and not at all where it is noise on all lines.
    row_power = down.power.median(2, keepdim=True).values + TINY
    tamed = 1 / down.power.maximum(row_power)
    row = Pairs(
        (down.likeness * tamed).sum(2, keepdim=True), (down.power * tamed).sum(2, keepdim=True), down.is_complex
    )
    has_echo = row.correlation >= _UNCORRELATED * echoes.down
    level = (down.power / row_power).masked_fill(~has_echo | (down.power == 0), torch.nan).nanmedian(1, True).values
    darkness = level / closed(level.nan_to_num(), (1, _DEAD_RUN))

    weights = has_echo * tamed
    line = Pairs((down.likeness * weights).sum(1, True), (down.power * weights).sum(1, True), down.is_complex)
    around = closed(line.correlation, (1, _DEAD_RUN))
    is_unlike = (line.correlation < _UNCORRELATED * around) & (around > _UNCORRELATED * echoes.down) & down.is_complex
    is_judged = has_echo.sum(1, keepdim=True) >= _FEWEST_ROWS
    return is_judged & ((darkness < _DEAD_BELOW) | (is_unlike & (darkness < _WEAK_BELOW)))


def bridged(frames: Prepared) -> Prepared:
    """With dead lines made up from their live neighbours and counted as valid, for work that cannot bear gaps."""
    if frames.dead is None:
        return frames
    signal = frames.signal
    lines = signal.shape[2]
    line = torch.arange(lines, device=signal.device)
    is_dead = frames.dead.any(1, keepdim=True)  # (frames, 1, lines)
    before = torch.where(is_dead, 0, line).cummax(2).values
    after = torch.where(is_dead, lines - 1, line).flip(2).cummin(2).values.flip(2)
    nearest = torch.where(line - before <= after - line, before, after)
    nearest = torch.where(is_dead.gather(2, nearest), before + after - nearest, nearest)  # at the frame's sides
    filled = signal.gather(2, nearest.expand_as(signal))
    if signal.is_complex():
        phases = signal.sgn()
        step = (phases[..., 1:] * phases[..., :-1].conj()).sum((1, 2), keepdim=True).angle()
        filled = filled * (1j * step * (line - nearest)).exp()
    is_recorded = frames.is_recorded
    valid = frames.is_valid.gather(2, nearest.expand_as(signal)) & is_recorded
    return Prepared(filled, valid, noise=is_recorded & ~valid)
