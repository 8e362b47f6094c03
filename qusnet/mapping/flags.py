"""Why a pixel of a map has no value, or a doubtful one."""

import enum
from functools import reduce

import torch
from torch import Tensor

from qusnet.scan.prepared import Prepared


class Flag(enum.IntFlag):
    """Bits of the `flags` map."""

    OUTSIDE = 1  # the pixel is padding or masked out; its values are NaN
    TOO_FEW = 2  # too little of the window is valid; its values are NaN
    CONSTANT = 4  # the window's samples are all alike; its values are NaN
    CLIPPED = 8  # the window holds samples at the converter's limits; its values are kept
    NOISE = 16  # noise, rounding or clutter hides any echo at the pixel; its values are NaN
    DEAD_LINE = 32  # the pixel's line received nothing; its values are NaN
    SMALL_WINDOW = 64  # the window is smaller than a resolution cell, so it shows the beam; its values are kept
    UNCOUNTED = 128  # the speckle is too developed, or too sparse, to count scatterers; their density is a bound


def left_out(frames: Prepared, inside: Tensor | None) -> dict[Flag, Tensor]:
    """(frames, depth, lines) samples that have no value for reasons of their own. `inside` is what a mask selects."""
    selected = frames.is_recorded if inside is None else frames.is_recorded & inside
    reasons = {Flag.NOISE: frames.noise, Flag.DEAD_LINE: frames.dead}
    return {Flag.OUTSIDE: ~selected} | {flag: where & selected for flag, where in reasons.items() if where is not None}


def as_bits(flags: dict[Flag, Tensor]) -> Tensor:
    return reduce(torch.bitwise_or, (where.to(torch.uint8) * int(flag) for flag, where in flags.items()))
