"""The volume of a probe's beam over a frame, by which alpha becomes a number of scatterers per cubic millimetre."""

import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import RegularGridInterpolator

from qusnet.simulate.beam import Beam
from qusnet.simulate.probe import Probe

CUBIC_MILLIMETRE = 1e-9
_DEPTHS = 24  # at which the central line's beam is worked out; between them it is within 3%
_OUTER_DEPTHS = 5  # the same for the other lines, which differ from it only smoothly
_OUTER_LINES = (0.0, 0.6, 0.85, 1.0)  # of the way to the outermost; apertures are cut off mostly near the ends
_NEAREST = 0.5  # of the elements' height. Any nearer, the beam is just as thick, and too close for its strips
_WIDEST_STEERING = 1.2  # radians


def _nodes(depths: NDArray, count: int) -> NDArray:
    """Closer together near the probe, where the beam changes faster."""
    return np.linspace(np.sqrt(depths.min()), np.sqrt(depths.max()) * 1.001, count) ** 2


def beam_volumes(probe: Probe, depths: NDArray, lines: int) -> NDArray:
    """(depth, lines) in cubic millimetres, for lines that lie as the probe's do, centred on its array."""
    depths = np.maximum(depths, _NEAREST * probe.height)
    nodes = _nodes(depths, _DEPTHS)
    central = np.interp(depths, nodes, np.log([Beam(probe, depth).volume for depth in nodes]))

    outward = np.abs(np.arange(lines) - (lines - 1) / 2)
    if probe.array == "phased":
        outward = np.minimum(outward * probe.pitch / probe.focus, _WIDEST_STEERING)
    else:
        outward = outward * probe.line_spacing(0)
    nodes, places = _nodes(depths, _OUTER_DEPTHS), np.array(_OUTER_LINES) * max(outward.max(), probe.pitch)
    logs = np.log([[Beam(probe, depth, place).volume for place in places] for depth in nodes])
    widening = RegularGridInterpolator((nodes, places), logs - logs[:, :1], bounds_error=False, fill_value=None)
    by_place = widening((depths[:, None], places))  # (depth, places)
    weights = np.array([np.interp(outward, places, share) for share in np.eye(len(places))])  # (places, lines)
    return (np.exp(central[:, None] + by_place @ weights) / CUBIC_MILLIMETRE).astype(np.float32)
