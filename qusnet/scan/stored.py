"""Arrays that stay on disk until they are indexed, so that a long cine never has to fit in memory."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Index = tuple[slice, ...]

_SMALL_SAMPLES = 1 << 24  # an array below this is quick to read whole
_SAMPLED_SIDE = 1 << 13
_SAMPLED_SIDE_OF_CINE = 192  # its cube is under `_SMALL_SAMPLES`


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
        return self.fetch(index + _whole(self.ndim - len(index)))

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

    def squeezed(self) -> "Stored":
        return self.arranged([axis for axis, size in enumerate(self.shape) if size > 1])

    def paired(self, axis: int) -> "Stored":
        """Complex values, from I and Q that alternate along an axis, which becomes half as long."""
        count = self.shape[axis] // 2

        def fetch(index: Index) -> NDArray:
            wanted = range(count)[index[axis]]
            values = self.fetch(_replaced(index, axis, slice(2 * wanted.start, 2 * wanted.stop)))
            stride = 2 * wanted.step
            real = values[_replaced(_whole(self.ndim), axis, slice(0, None, stride))]
            imaginary = values[_replaced(_whole(self.ndim), axis, slice(1, None, stride))]
            return complex_of(real, imaginary)

        return Stored(_replaced(self.shape, axis, count), np.result_type(self.dtype, np.complex64), fetch)

    def flipped(self, axis: int) -> "Stored":
        """Reversed along an axis, which is then always read whole."""

        def fetch(index: Index) -> NDArray:
            values = np.flip(self.fetch(_replaced(index, axis, slice(None))), axis)
            return values[_replaced(_whole(self.ndim), axis, index[axis])]

        return Stored(self.shape, self.dtype, fetch)


def _whole(axes: int) -> Index:
    return (slice(None),) * axes


def _replaced(values: tuple[Any, ...], place: int, value: Any) -> tuple[Any, ...]:
    return (*values[:place], value, *values[place + 1 :])


def complex_of(real: NDArray, imaginary: NDArray) -> NDArray:
    values = real.astype(np.result_type(real.dtype, np.complex64))
    values.imag = imaginary
    return values


def joined(real: "NDArray | Stored", imaginary: "NDArray | Stored") -> Stored:
    """Complex values from two arrays of one shape, still unread."""
    dtype = np.result_type(real.dtype, np.complex64)
    return Stored(real.shape, dtype, lambda index: complex_of(real[index], imaginary[index]))


def stacked(frames: Sequence["NDArray | Stored"]) -> Stored:
    """Arrays of one shape along a new last axis, still unread."""
    dtype = np.result_type(*{frame.dtype for frame in frames})

    def fetch(index: Index) -> NDArray:
        return np.stack([frame[index[:-1]] for frame in frames[index[-1]]], -1, dtype=dtype)

    return Stored((*frames[0].shape, len(frames)), dtype, fetch)


def sample_of(array: "NDArray | Stored") -> NDArray:
    """A central block that shows what an array holds, without reading all of a cine."""
    small = array.ndim == 2 or math.prod(array.shape) < _SMALL_SAMPLES
    side = _SAMPLED_SIDE if small else _SAMPLED_SIDE_OF_CINE
    centre = tuple(slice(max((size - side) // 2, 0), (size + side) // 2) for size in array.shape)
    return np.asarray(array[centre])
