"""Why a window has no value, or a doubtful one."""

import enum


class Flag(enum.IntFlag):
    """Bits of the `flags` map."""

    OUTSIDE = 1  # the pixel is padding or masked out; its values are NaN
    TOO_FEW = 2  # too little of the window is valid; its values are NaN
    CONSTANT = 4  # the window's samples are all alike; its values are NaN
    CLIPPED = 8  # the window holds samples at the converter's limits; its values are kept
