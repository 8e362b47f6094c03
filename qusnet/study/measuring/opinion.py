"""What the shipped `maps` model makes of a region's alpha, which the posterior starts from.

The model reads the phase and is blind to gain, so it is better than the envelope's likelihood on small or dense
regions. Its errors do not average out over a region, whereas the likelihood's do. It sees the region alone: given the
whole frame, it draws a lesion of 30 cells so far towards its surroundings that its interval misses half the time.
"""

import math
from collections.abc import Sequence
from functools import cache
from statistics import fmean

from torch import Tensor

from qusnet.errors import InputError
from qusnet.mapping.model import Model, load_model
from qusnet.mapping.networks import NetworkSource
from qusnet.quantities import ALPHA, ENDINGS
from qusnet.scan.prepared import Prepared
from qusnet.scan.scan import Scan
from qusnet.stats.intervals import Estimate
from qusnet.study.measuring.view import Window

_WIDENING = 1.5  # of the model's margin, since the likelihood counts the same samples again
_OTHER_TISSUE = 0.2  # 90% margin in log10 alpha, for scatterers and a coherent part unlike those of its training


@cache
def shipped_maps() -> Model:
    return load_model("maps")


def source_of_opinions(scan: Scan) -> NetworkSource | None:
    """None if the scan is too small for the model."""
    try:
        return shipped_maps().source(scan)
    except InputError:
        return None


def mean_within(source: NetworkSource, frame: Prepared, window: Window, inside: Tensor) -> Estimate:
    """Of one frame's region, which is true within the (rows, lines) of its `window_around`."""
    maps = source.of_region(frame, window, inside)
    return Estimate(*(float(maps[ALPHA + ending].nanmean()) for ending in ENDINGS))


def opinion_of(frames: Sequence[Estimate]) -> Estimate | None:
    """From each frame's `mean_within` the region. Frames share the model's errors, so more do not narrow it."""
    known = [each for each in frames if math.isfinite(each.value)]
    if not known:
        return None
    value, low, high = map(fmean, zip(*known, strict=True))
    below, above = (math.hypot(_WIDENING * margin, _OTHER_TISSUE) for margin in (value - low, high - value))
    return Estimate(value, value - below, value + above)
