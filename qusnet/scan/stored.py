"""Arrays that stay on disk until they are indexed, so that a long cine never has to fit in memory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Index = tuple[slice, ...]


@dataclass(frozen=True)
class Stored:
    """`fetch` takes one slice per axis. Index it with slices only."""

    shape: tuple[int, ...]
    dtype: np.dtype
    fetch: Callable[[Index], NDArray]

    @classmethod
    def of(cls, array: "NDArray | Stored") -> "Stored":
        return array if isinstance(array, Stored) else cls(array.shape, array.dtype, array.__getitem__)

    @classmethod
    def mapped(cls, open_map: Callable[[], NDArray]) -> "Stored":
        """A memory map that is opened afresh for each read, since the pages of one kept open count as memory in use."""
        array = open_map()
        return cls(array.shape, array.dtype, lambda index: np.array(open_map()[index]))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __getitem__(self, index: slice | Index) -> NDArray:
        index = index if isinstance(index, tuple) else (index,)
        return self.fetch(index + (slice(None),) * (self.ndim - len(index)))

    def __array__(self, dtype: Any = None, copy: Any = None) -> NDArray:
        return np.asarray(self[:], dtype)

    def run(self, start: int, stop: int) -> "Stored":
        """A part of the first axis, still unread."""

        def fetch(index: Index) -> NDArray:
            kept = range(start, stop)[index[0]]
            return self.fetch((slice(kept.start, kept.stop, kept.step), *index[1:]))

        return Stored((stop - start, *self.shape[1:]), self.dtype, fetch)

    def arranged(self, axes: Sequence[int | None]) -> "Stored":
        """With the given axes in order: None adds one, and those left out, which must have size 1, are dropped."""
        kept = [axis for axis in axes if axis is not None]
        order = kept + [axis for axis in range(self.ndim) if axis not in kept]

        def fetch(index: Index) -> NDArray:
            wanted = dict(zip(axes, index, strict=True))
            values = self.fetch(tuple(wanted.get(axis, slice(None)) for axis in range(self.ndim)))
            return values.transpose(order).reshape([1 if axis is None else values.shape[axis] for axis in axes])

        return Stored(tuple(1 if axis is None else self.shape[axis] for axis in axes), self.dtype, fetch)

    def by_frame(self, convert: Callable[[NDArray], NDArray]) -> "Stored":
        """With a function applied to whole runs along the first axis."""
        first = convert(self[:1])
        return Stored(
            (self.shape[0], *first.shape[1:]),
            first.dtype,
            lambda index: convert(self[index[0]])[(slice(None), *index[1:])],
        )


def complex_of(real: NDArray, imaginary: NDArray) -> NDArray:
    values = real.astype(np.result_type(real.dtype, np.complex64))
    values.imag = imaginary
    return values
