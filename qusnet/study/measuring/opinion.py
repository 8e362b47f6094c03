"""What the shipped `maps` model makes of a region's alpha, which the posterior starts from.

The model reads the phase and is blind to gain, so it is several times better than the envelope's likelihood on small
or dense regions. Its errors do not average out over a region, whereas the likelihood's do.
"""

import math
from collections.abc import Sequence
from functools import cache
from statistics import fmean

from torch import Tensor

from qusnet.errors import InputError
from qusnet.mapping.model import Model, load_model
from qusnet.mapping.networks import NetworkSource
from qusnet.quantities import ALPHA, HIGH, LOW
from qusnet.scan.scan import Scan
from qusnet.stats.intervals import Estimate
from qusnet.stats.sums import Estimates

_SHARED = 0.7  # of a pixel's margin, which a region's mean still has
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


def mean_within(maps: Estimates, where: tuple[slice, slice], inside: Tensor) -> Estimate:
    """Of one frame's maps, within a window and there `inside` a (rows, lines) region."""
    return Estimate(*(float(maps[ALPHA + ending][0][where][inside].nanmean()) for ending in ("", LOW, HIGH)))


def opinion_of(frames: Sequence[Estimate]) -> Estimate | None:
    """From each frame's `mean_within` the region. Frames share the model's errors, so more do not narrow it."""
    known = [each for each in frames if math.isfinite(each.value)]
    if not known:
        return None
    value, low, high = map(fmean, zip(*known, strict=True))
    below, above = (math.hypot(_SHARED * margin, _OTHER_TISSUE) for margin in (value - low, high - value))
    return Estimate(value, value - below, value + above)
