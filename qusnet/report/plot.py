"""A scan and its maps on a user's own Axes."""

from collections.abc import Mapping, Sequence
from typing import Any

from numpy.typing import NDArray

from qusnet.arrays import Array, as_tensor, pick_device
from qusnet.errors import InputError, sizes_text, unknown
from qusnet.mapping.pipeline import stride_of
from qusnet.quantities import HIGH, LOW, Quantity
from qusnet.report.overlay import Canvas, Colouring, Overlay
from qusnet.scan.scan import Scan
from qusnet.stats.catalogue import described
from qusnet.study.sources import AnyMask, mask_for

_BAR = (1.03, 0, 0.04, 1)  # left, bottom, width and height, in those of the Axes


def _one_frame(values: Array, scan: Scan, frame: int, stride: tuple[int, int]) -> NDArray:
    """(rows, columns), from a map of one frame or of all."""
    array = as_tensor(values).cpu().numpy()
    frames, depth, lines = scan.shape
    shape = (len(range(0, depth, stride[0])), len(range(0, lines, stride[1])))
    if array.shape not in (shape, (1, *shape), (frames, *shape)):
        raise InputError(
            f"the map ({sizes_text(array.shape)}) does not fit the scan ({sizes_text(scan.shape)}); "
            "if it was made with a stride, give that too"
        )
    return array.reshape(-1, *shape)[frame if array.shape == (frames, *shape) else 0]


def plot(
    scan: Scan | Array,
    values: Array | Mapping[str, Array] | None = None,
    ax: Any = None,
    *,
    name: str | None = None,
    frame: int = 0,
    mask: AnyMask = None,
    cmap: Any = "viridis",
    limits: tuple[float, float] | None = None,
    stride: int | Sequence[int] = 1,
    colorbar: bool = True,
) -> Any:
    """Draw a scan's B-mode in millimetres, scan-converted, with a map over it.

    Args:
        scan: A `Scan`, or an array to make one from.
        values: A map, or maps by name as `parametric_maps` and `predict` give them. If those hold the map's interval,
            its colour fades where that is wide. The B-mode shows wherever a value is NaN.
        ax: matplotlib's Axes to draw on; by default pyplot's current ones.
        name: Of the map, which sets its label and colour limits; by default the first of several.
        frame: The one to show, counted from 0.
        mask: Regions to outline, as for `measure`.
        cmap: A colour map of matplotlib's.
        limits: The values at its ends; by default the quantity's own.
        stride: That which the map was made with.
        colorbar: Whether to draw one beside the Axes.

    Returns:
        The Axes.
    """
    scan = scan if isinstance(scan, Scan) else Scan(scan)
    colouring, steps, regions = Colouring(cmap, limits), stride_of(stride)[1:], mask_for(scan, mask)
    if not 0 <= frame < scan.shape[0]:
        raise InputError(f"frame {frame} is not among the scan's {scan.shape[0]} (counted from 0)")
    canvas = Canvas(scan, scan.prepared(range(frame, frame + 1), pick_device("cpu")))

    def pixels(of_map: Array) -> NDArray:
        return canvas.converter.nearest(_one_frame(of_map, scan, frame, steps), steps)

    overlay = None
    if isinstance(values, Mapping):
        name = name or next(iter(values))
        if name not in values:
            raise unknown("map", name, values)
        has_interval = name + LOW in values and name + HIGH in values
        widths = pixels(values[name + HIGH]) - pixels(values[name + LOW]) if has_interval else None
        overlay = Overlay(described(name), pixels(values[name]), widths)
    elif values is not None:
        overlay = Overlay(described(name) if name else Quantity(""), pixels(values))

    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.gca()
    image, label = canvas.draw(ax, overlay, colouring)
    if regions:
        canvas.outline_mask(ax, regions, frame)
    if colorbar:
        ax.figure.colorbar(image, cax=ax.inset_axes(_BAR), label=label)
    return ax
