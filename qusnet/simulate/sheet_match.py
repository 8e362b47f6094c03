"""A probe as it was used for one scan, or the reason why it cannot have made that scan."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from qusnet.errors import InputError
from qusnet.scan.depth_profile import DepthBand, clearest, depth_profile
from qusnet.scan.scan import Scan
from qusnet.simulate.beam import Beam
from qusnet.simulate.sheet import Sheet
from qusnet.simulate.sheet_fit import (
    F_NUMBERS,
    cell_ratios,
    with_apertures_fitted,
    with_bandwidth_of_cell,
    with_pulse_fitted,
)

_SAME_LENGTH = 1.12  # the ratio within which two statements of a length agree
_SAME_FREQUENCY = 1.25  # likewise for a frequency that the samples cannot confirm
_DRIVEN_WITHIN = 1.55  # of a transducer's centre frequency, which is as far as its band reaches
_LOWEST_PEAK = 0.6  # of the shallowest echoes' spectrum, over that which the probe would give them
_WIDEST_SCAN = 1.15  # of the array's width, which leaves room for a trapezoid's outer lines
_CELL_TOLERANCE = 1.5  # of the measured cell over the probe's, either way
_TEXTURE = 1.3  # times that for an envelope, whose cell any texture widens


@dataclass(frozen=True)
class Match:
    """The `sheet` fitted to a scan's `bands`, and (2,) `mismatch`: their cell over its, along depth and across."""

    sheet: Sheet
    bands: list[DepthBand]
    mismatch: NDArray


def _differ(first: float, second: float, tolerance: float) -> bool:
    return abs(math.log(first / second)) > math.log(tolerance)


def _check_geometry(sheet: Sheet, scan: Scan) -> None:
    geometry = scan.geometry
    if not geometry.known:
        raise InputError("a probe's beam needs the scan's geometry: give fs, and pitch or angle_step")
    if sheet.array == "linear" and geometry.angle_step:
        raise InputError("the scan's lines fan out, but the probe is a linear array")
    if sheet.array == "phased" and not geometry.angle_step:
        raise InputError("the probe is a phased array, so give the scan's angle_step")
    if sheet.radius and (not geometry.radius or _differ(geometry.radius, sheet.radius, _SAME_LENGTH)):
        raise InputError(
            f"the probe's radius is {sheet.radius * 1e3:.4g} mm and the scan's {geometry.radius * 1e3:.4g} mm; "
            "give the scan's radius"
        )
    face_spacing = geometry.angle_step * geometry.radius if geometry.angle_step else geometry.pitch or 0.0
    width = face_spacing * scan.shape[2]
    if sheet.array != "phased" and width > _WIDEST_SCAN * sheet.width:
        raise InputError(f"the scan is {width * 1e3:.3g} mm wide, and the probe's array {sheet.width * 1e3:.3g} mm")


def _with_focus(sheet: Sheet, scan: Scan) -> Sheet:
    """Speckle does not show the focus, so it is never guessed."""
    focus = scan.facts.get("transmit_focus")
    if sheet.transmit != "focused":
        return sheet
    if not sheet.foci and not focus:
        raise InputError(
            "the beam depends on the transmit focus: give --transmit-focus, or foci or transmit in the probe's file"
        )
    if sheet.foci and focus and all(_differ(focus, own, _SAME_LENGTH) for own in sheet.foci):
        raise InputError(
            f"the scan's transmit focus is {focus * 1e3:.3g} mm and the probe's {sheet.focus * 1e3:.3g} mm; "
            "leave foci out of the probe's file to follow each scan's"
        )
    return sheet if sheet.foci or not focus else replace(sheet, foci=(focus,))


def as_scanned(sheet: Sheet, scan: Scan) -> Sheet:
    """With what the scan's facts say of its settings."""
    _check_geometry(sheet, scan)
    if scan.signal != "rf" and scan.fc and _differ(scan.fc, sheet.frequency, _SAME_FREQUENCY):
        raise InputError(
            f"the scan's fc is {scan.fc / 1e6:.3g} MHz and the probe's frequency {sheet.frequency / 1e6:.3g} MHz, "
            "and only RF can tell which is right; give the frequency of the echoes as both"
        )
    sheet, geometry = _with_focus(sheet, scan), scan.geometry
    spacing = geometry.angle_step * (sheet.probe.apex + sheet.focus) if geometry.angle_step else geometry.pitch
    return replace(sheet, line_spacing=spacing, sound_speed=scan.facts.get("sound_speed", sheet.sound_speed))


def _check_frequency(given: Sheet, match: Match) -> None:
    """Of RF."""
    first = clearest(match.bands)[0]
    assert first.power is not None and first.frequencies is not None
    peak = float(first.frequencies[first.power.argmax()])
    beam = Beam(given.probe, first.depth)
    expected = float(beam.frequencies[beam.speckle_power.argmax()])
    if peak < _LOWEST_PEAK * expected or _differ(match.sheet.frequency, given.frequency, _DRIVEN_WITHIN):
        raise InputError(
            f"the echoes peak at {peak / 1e6:.3g} MHz, and the probe's frequency is {given.frequency / 1e6:.3g} MHz; "
            "check the probe, and the scan's fs"
        )


def _check_cell(match: Match, is_envelope: bool) -> None:
    for ratio, axis in zip(match.mismatch.tolist(), ("deep", "wide"), strict=True):
        if _differ(ratio, 1, _CELL_TOLERANCE * (_TEXTURE if is_envelope else 1)):
            raise InputError(
                f"the scan's speckle is {ratio:.2g} times as {axis} as this probe would make it; check the probe's "
                "settings and the scan's pitch, or fit the file to a phantom with `qusnet refine`"
            )


def matched(sheet: Sheet, scan: Scan, is_phantom: bool = False) -> Match:
    """The pulse follows the echoes' spectrum, and f-numbers that are not stated follow the speckle's width.

    A uniform phantom is trusted further: it corrects stated f-numbers too, and an envelope's cell gives the bandwidth.
    """
    given = fitted = as_scanned(sheet, scan)
    bands = depth_profile(scan)
    clear = clearest(bands)

    def with_pulse(sheet: Sheet) -> Sheet:
        if scan.signal != "envelope":
            return with_pulse_fitted(sheet, clear, is_rf=scan.signal == "rf")
        return with_bandwidth_of_cell(sheet, clear) if is_phantom else sheet

    free = [name for name in F_NUMBERS if is_phantom or getattr(sheet, name) is None]
    fitted = with_pulse(with_apertures_fitted(with_pulse(fitted), clear, free))  # apertures colour the spectrum
    match = Match(fitted, bands, np.median(cell_ratios(fitted, clear), 0))
    if scan.signal == "rf":
        _check_frequency(given, match)
    _check_cell(match, scan.signal == "envelope")
    return match
