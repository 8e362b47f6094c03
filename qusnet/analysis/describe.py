"""What is known, assumed and measured about a scan, as text."""

import math

import torch

from qusnet.scan.scan import Scan


def _mm(samples: float, step: float | None) -> str:
    return f" ({samples * step * 1e3:.3g} mm)" if step else ""


def size_text(scan: Scan, depth: float, lines: float, row: float | None = None) -> str:
    """A size in samples and lines, with millimetres where they are known."""
    _, depth_step, spacing = scan.geometry.spacing(scan.shape[1] / 2 if row is None else row)
    return f"{round(depth, 1):g} samples{_mm(depth, depth_step)} x {round(lines, 1):g} lines{_mm(lines, spacing)}"


def _layout(scan: Scan) -> str:
    geometry = scan.geometry
    if geometry.angle_step:
        return (
            f"fan of {math.degrees(geometry.angle_step * (scan.shape[2] - 1)):.1f} degrees, "
            f"probe radius {geometry.radius * 1e3:.4g} mm"
        )
    return f"{geometry.pitch * 1e3:.4g} mm apart" if geometry.pitch else "spacing unknown"


def _spectrum(scan: Scan) -> str:
    if scan.spectrum is None:
        return "none in an envelope"
    centroid, width = scan.spectrum
    scale, unit = (scan.fs / 1e6, "MHz") if scan.fs else (1, "cycles per sample")
    if scan.signal == "iq":
        return f"centre {centroid * scale:+.3g} {unit} from the carrier, -6 dB bandwidth {width * scale:.3g} {unit}"
    return (
        f"centre {centroid * scale:.3g} {unit}, "
        f"-6 dB bandwidth {width * scale:.3g} {unit} ({width / max(centroid, 1e-9):.0%})"
    )


def describe(scan: Scan) -> dict[str, str]:
    """Measurements are of the scan's surveyed frames."""
    geometry, (frames, depth, lines) = scan.geometry, scan.shape
    valid = scan.surveyed_envelope.isfinite()
    clipped, gain = scan.clipped(scan.survey, valid), 20 * torch.log10(scan.depth_gain)
    facts = {
        "signal": {"rf": "RF", "iq": "IQ", "envelope": "linear envelope"}[scan.signal],
        "shape": (
            f"{frames} {'slice' if geometry.slice_pitch else 'frame'}{'s' * (frames > 1)} x {depth} samples x {lines} "
            f"lines, {scan.source.dtype}"
        ),
        "sampling rate": f"{scan.fs / 1e6:.4g} MHz" if scan.fs else "unknown",
        "nominal frequency": f"{scan.fc / 1e6:.4g} MHz" if scan.fc else "unknown",
        "sound speed": f"{scan.sound_speed:g} m/s{'' if 'sound_speed' in scan.facts else ' (assumed)'}",
        "depth": (
            f"{geometry.start_depth * 1e3:.4g} to {(geometry.start_depth + depth * geometry.depth_step) * 1e3:.4g} mm"
        )
        if geometry.depth_step
        else "unknown",
        "lines": _layout(scan),
        **({"slices": f"{geometry.slice_pitch * 1e3:.4g} mm apart"} if geometry.slice_pitch else {}),
        "measured spectrum": _spectrum(scan),
        "resolution cell": size_text(scan, *scan.cell.size),
        "depth gain": f"spans {float(gain.max() - gain.min()):.0f} dB",
        "saturation": "none" if clipped is None else f"{float(clipped.sum() / valid.sum()):.3%} of samples",
        "padding": "none" if valid.all() else f"{1 - float(valid.float().mean()):.2%} of samples",
    }
    return facts | ({"assumed": "; ".join(scan.notes)} if scan.notes else {})


def cell_by_depth(scan: Scan) -> dict[str, str]:
    step, start = scan.geometry.depth_step, scan.geometry.start_depth
    return {
        f"{(start + row * step) * 1e3:.3g} mm" if step else f"sample {row:.0f}": size_text(scan, depth, lines, row)
        for row, depth, lines in scan.cell.by_depth
    }
