"""What is known, assumed and measured about a scan, as text."""

import math

from qusnet.scan.gain import span_in_decibels
from qusnet.scan.scan import Scan
from qusnet.scan.screening import HIGHEST_SNR

_SIGNAL_NAMES = {"rf": "RF", "iq": "IQ", "envelope": "linear envelope"}


def _with_mm(samples: float, unit: str, step: float | None) -> str:
    length = f" ({samples * step * 1e3:.3g} mm)" if step else ""
    return f"{round(samples, 1):g} {unit}{length}"


def size_text(scan: Scan, depth: float, lines: float, row: float | None = None) -> str:
    """A size in samples and lines at a `row`, by default the middle one, with millimetres where they are known."""
    _, depth_step, line_spacing = scan.geometry.spacing(scan.shape[1] / 2 if row is None else row)
    return f"{_with_mm(depth, 'samples', depth_step)} x {_with_mm(lines, 'lines', line_spacing)}"


def _megahertz(hertz: float | None) -> str:
    return f"{hertz / 1e6:.4g} MHz" if hertz else "unknown"


def _shape(scan: Scan) -> str:
    frames, depth, lines = scan.shape
    kind = ("slice" if scan.slice_pitch else "frame") + ("s" if frames > 1 else "")
    return f"{frames} {kind} x {depth} samples x {lines} lines, {scan.source.dtype}"


def _depths(scan: Scan) -> str:
    start, step = scan.geometry.start_depth, scan.geometry.depth_step
    return f"{start * 1e3:.4g} to {(start + scan.shape[1] * step) * 1e3:.4g} mm" if step else "unknown"


def _lines(scan: Scan) -> str:
    geometry = scan.geometry
    if geometry.angle_step:
        degrees = math.degrees(geometry.angle_step * (scan.shape[2] - 1))
        return f"fan of {degrees:.1f} degrees, probe radius {geometry.radius * 1e3:.4g} mm"
    return f"{geometry.pitch * 1e3:.4g} mm apart" if geometry.pitch else "spacing unknown"


def _spectrum(scan: Scan) -> str:
    if scan.spectrum is None:
        return "none in an envelope"
    centroid, width = scan.spectrum
    scale, unit = (scan.fs / 1e6, "MHz") if scan.fs else (1, "cycles per sample")
    bandwidth = f"-6 dB bandwidth {width * scale:.3g} {unit}"
    if scan.signal == "iq":
        return f"centre {centroid * scale:+.3g} {unit} from the carrier, {bandwidth}"
    return f"centre {centroid * scale:.3g} {unit}, {bandwidth} ({width / max(centroid, 1e-9):.0%})"


def _left_out(share: float) -> str:
    return f"{share:.2%} of samples, left out" if share else "none"


def _signal_to_noise(scan: Scan) -> str:
    assert scan.survey.snr is not None
    median = float(scan.survey.snr.nanmedian())
    source = "told from the scan" if scan.noise_scan is None else "from the scan of noise"
    return f"median {10 * math.log10(median):.0f} dB, {source}" if median < HIGHEST_SNR else "no noise can be seen"


def describe(scan: Scan) -> dict[str, str]:
    """Measurements are of the scan's surveyed frames."""
    clipped, left_out = scan.survey.clipped_share, scan.survey.left_out
    step = scan.recorded_lines.step
    facts = {
        "signal": _SIGNAL_NAMES[scan.signal],
        "shape": _shape(scan),
        "sampling rate": _megahertz(scan.fs),
        "nominal frequency": _megahertz(scan.fc),
        "sound speed": f"{scan.sound_speed:g} m/s" + ("" if "sound_speed" in scan.facts else " (assumed)"),
        "depth": _depths(scan),
        "lines": _lines(scan),
        "slices": f"{scan.slice_pitch * 1e3:.4g} mm apart" if scan.slice_pitch else "",
        "measured spectrum": _spectrum(scan),
        "resolution cell": size_text(scan, *scan.cell.size),
        "depth gain": f"spans {span_in_decibels(scan.depth_gain):.0f} dB",
        "gain across lines": f"spans {span_in_decibels(scan.gains.by_line):.0f} dB",
        "echo over noise": _signal_to_noise(scan),
        "interpolation": f"only one line in {step} was recorded; the others are not used" if step > 1 else "",
        "saturation": f"{clipped:.3%} of samples" if clipped else "none",
        "padding": _left_out(left_out.padding),
        "noise": _left_out(left_out.noise),
        "dead lines": _left_out(left_out.dead),
        "assumed": "; ".join(scan.notes),
    }
    return {name: text for name, text in facts.items() if text}


def cell_by_depth(scan: Scan) -> dict[str, str]:
    start, step = scan.geometry.start_depth, scan.geometry.depth_step
    cells = {}
    for row, depth, lines in scan.cell.by_depth:
        where = f"{(start + row * step) * 1e3:.3g} mm" if step else f"sample {row:.0f}"
        cells[where] = size_text(scan, depth, lines, row)
    return cells
