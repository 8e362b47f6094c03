"""Keeping a training process from handing its memory back after every operation."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # from glibc's malloc.h
_NEVER = -1


def keep_freed_memory() -> None:
    """By default glibc maps each large tensor afresh, and faulting its pages in takes up to half of a CPU's time."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, _NEVER)
