"""The geometry that stored pixel positions imply."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

_DEEPEST = 0.5  # metres; a grid that spans more is in another unit
_UNEVEN = 0.5  # steps by which a sample may be off an even grid; single precision and rounding stay well within that
_FANNING = 1e-3  # radians between the outer lines, below which lines count as parallel


@dataclass(frozen=True, eq=False)
class PixelGrid:
    """A frame's stored positions.

    Attributes:
        depth: Samples along depth.
        positions: Lateral position and depth in metres, each (depth, lines), near field first. None if the file gives
            only depths.
        far_first: Whether the file lists them from the deep end.
        facts: Arguments for `Scan`; empty if the positions are uneven or not in metres.
    """

    depth: int
    positions: tuple[NDArray, NDArray] | None
    far_first: bool
    facts: dict[str, float]

    def fits(self, depth: int, lines: int) -> bool:
        return depth == self.depth and (self.positions is None or lines == self.positions[0].shape[1])


def pixel_grid(lateral: NDArray | None, depths: NDArray, notes: list[str]) -> PixelGrid:
    """From lateral positions, if any, and depths that broadcast to (depth, lines), on parallel or fanned lines."""
    across, down = np.broadcast_arrays(np.asarray(0 if lateral is None else lateral, float), np.asarray(depths, float))
    middle = across.shape[1] // 2
    far_first = bool(abs(down[-1, middle]) < abs(down[0, middle]))
    if far_first:
        across, down = across[::-1], down[::-1]
    down = -down if down[-1, middle] < 0 else down  # some count depth downwards from zero
    facts = _facts(across, down)
    if not facts:
        notes.append(
            "the file's pixel positions are uneven or in no known unit, and a rate beside them may not be theirs"
        )
    return PixelGrid(len(down), None if lateral is None else (across, down), far_first, facts)


def even_step(values: NDArray) -> float | None:
    """The distance between neighbours of (n,) values, if they lie on an even grid."""
    step = (values[-1] - values[0]) / (len(values) - 1)
    strays = np.abs(values - values[0] - step * np.arange(len(values)))
    return float(abs(step)) if strays.max() < _UNEVEN * abs(step) else None


def _facts(across: NDArray, down: NDArray) -> dict[str, float]:
    middle = across.shape[1] // 2
    along = np.hypot(across[:, middle] - across[0, middle], down[:, middle] - down[0, middle])  # (depth,)
    angles = np.arctan2(across[-1] - across[0], down[-1] - down[0])  # (lines,)
    depth_step = even_step(along)
    if not depth_step or not along[-1] < _DEEPEST:
        return {}
    if len(angles) == 1:
        return {"depth_step": depth_step, "start_depth": float(down[0, 0])}
    if np.ptp(angles) < _FANNING:
        pitch = even_step(across[0])
        return {"depth_step": depth_step, "pitch": pitch, "start_depth": float(down[0, middle])} if pitch else {}

    angle_step = even_step(angles)
    if not angle_step:
        return {}
    # The outer lines meet at the apex, which lies a probe's radius behind its face.
    chord = np.hypot(across[0, -1] - across[0, 0], down[0, -1] - down[0, 0])
    reach = float(chord / (2 * np.sin(np.ptp(angles) / 2)))  # from the apex to the first samples
    radius = max(reach * float(np.cos(angles[middle])) - float(down[0, middle]), 0.0)
    radius = 0.0 if radius < depth_step else radius
    return {"depth_step": depth_step, "angle_step": angle_step, "start_depth": reach - radius, "radius": radius}
