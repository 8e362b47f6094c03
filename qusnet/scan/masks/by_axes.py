"""Laying a mask on a scan by the sizes of its axes. Where several orders fit, it is stored as its scan is."""

from itertools import permutations

import numpy as np
from numpy.typing import NDArray

from qusnet.errors import InputError
from qusnet.scan.layout import Layout
from qusnet.scan.masks.drawing import Drawing

Order = tuple[int, ...]
"""A mask's (frames, depth, lines) axes."""


def _depth_first(order: tuple[int | None, ...]) -> bool:
    _, depth, lines = order
    assert depth is not None and lines is not None
    return depth < lines


def _fits(shape: tuple[int, ...], layout: Layout, frames: int) -> bool:
    """Whether (frames, depth, lines) sizes are the scan's, or those of its file, where I and Q lie apart."""
    stored = tuple(layout.stored_shape[axis] for axis in layout.axes[1:])
    return shape[0] in (1, frames, layout.shape[0]) and shape[1:] in (layout.shape[1:], stored)


def _formats_disagree(drawing: Drawing, layout: Layout) -> bool:
    """Whether the mask's format customarily has its axes the other way round from how the scan is stored.

    MATLAB and nibabel reverse the axes of files that SimpleITK and h5py do not, so either order is then likely.
    """
    if drawing.container == "itk":
        return layout.container != "itk" and _depth_first(layout.axes)
    return drawing.container == "matlab" and layout.container in ("itk", "hdf5") and not _depth_first(layout.axes)


def _choose(orders: list[Order], drawing: Drawing, layout: Layout) -> Order:
    as_stored = [order for order in orders if _depth_first(order) == _depth_first(layout.axes)]
    if as_stored and len(as_stored) < len(orders) and _formats_disagree(drawing, layout):
        raise InputError(
            "the mask fits the scan either way round, and their formats differ in custom; "
            "give the mask's depth axis (--mask-depth-axis)"
        )
    if layout.axes[0] is not None and drawing.container == layout.container:
        frames_at = sorted(layout.axes).index(layout.axes[0])  # type: ignore[type-var]
    else:
        frames_at = 2 if drawing.container == "matlab" else 0
    return min(as_stored or orders, key=lambda order: order[0] != frames_at)


def place_by_axes(drawing: Drawing, layout: Layout, frames: int, depth_axis: int | None) -> NDArray | None:
    """The mask as (frames or 1, depth, lines), or None if no order of its axes fits.

    Args:
        frames: Of the scan, which may be fewer than its file has.
        depth_axis: Of the mask as it is stored, if the user gives it.
    """
    shape = drawing.values.shape
    long_axes = [axis for axis, size in enumerate(shape) if size > 1]
    if len(long_axes) not in (2, 3):
        return None
    values = drawing.values.squeeze()
    is_plane = values.ndim == 2
    values = values[None] if is_plane else values
    orders: list[Order] = [
        order
        for order in permutations(range(3))
        if _fits(values.transpose(order).shape, layout, frames) and not (drawing.pages_first and order[0] != 0)
    ]
    if depth_axis is not None:
        # The one page of a picture is no axis to its user.
        depth_axis += is_plane and drawing.pages_first and depth_axis >= 0
        wanted = [place + is_plane for place, axis in enumerate(long_axes) if depth_axis in (axis, axis - len(shape))]
        orders = [order for order in orders if order[1] in wanted]
    if not orders:
        return None

    order = _choose(orders, drawing, layout)
    values = values.transpose(order)
    _, depth, lines = layout.shape
    values = values[:, :: values.shape[1] // depth, :: values.shape[2] // lines]
    stored_alike = _depth_first(order) == _depth_first(layout.axes)
    return np.flip(values, 1) if layout.far_first and stored_alike else values
