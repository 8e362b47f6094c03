"""Normalising by a reference phantom, which must have been scanned as the scan was."""

import math

import torch
from torch import Tensor

from qusnet.errors import InputError
from qusnet.scan.flatten import flattened
from qusnet.scan.gain import reference_gain
from qusnet.scan.masks.mask import Mask
from qusnet.scan.prepared import Prepared
from qusnet.scan.scan import Scan

_SAME_SETTING = 0.01  # relative; a stored setting may have been rounded
_SAME_STEP = 1e-3  # relative; more would shift the deepest of a thousand samples by one
_SAME_CENTROID = 1.5  # ratio; attenuation lowers a scan's mean frequency by less, against a phantom's


def _settings(scan: Scan) -> dict[str, float | None]:
    geometry = scan.geometry
    return {
        "fc": scan.fc,
        "pitch": geometry.pitch,
        "radius": geometry.radius if geometry.known else None,
        "angle_step": (geometry.angle_step or 0.0) if geometry.known else None,
    }


def _differences(scan: Scan, reference: Scan) -> list[str]:
    """Facts are compared where both scans know them."""
    found = []
    if scan.signal != reference.signal:
        found.append(f"signal ({reference.signal} against {scan.signal})")
    theirs = _settings(reference)
    for name, own in _settings(scan).items():
        other = theirs[name]
        if own is not None and other is not None and not math.isclose(own, other, rel_tol=_SAME_SETTING):
            found.append(f"{name} ({other:.4g} against {own:.4g})")
    starts = [each.facts.get("start_depth") for each in (scan, reference)]
    if starts[0] is not None and starts[1] is not None and abs(starts[0] - starts[1]) > (scan.geometry.depth_step or 0):
        found.append(f"start_depth ({starts[1]:.4g} against {starts[0]:.4g})")
    if (scan.recorded_gain is None) != (reference.recorded_gain is None):
        found.append("gain, which only one of the files records")
    if scan.signal == reference.signal == "rf" and scan.spectrum and reference.spectrum:
        centroids = scan.spectrum.centroid, reference.spectrum.centroid
        if max(centroids) > _SAME_CENTROID * min(centroids):
            found.append(f"measured frequency ({centroids[1]:.2g} against {centroids[0]:.2g} cycles per sample)")
    return found


def check_reference(scan: Scan, reference: Scan) -> None:
    step, other_step = scan.geometry.depth_step, reference.geometry.depth_step
    # The rate is the setting; a phantom's speed of sound may differ, and its depth step with it.
    rates_differ = scan.fs and reference.fs and not math.isclose(scan.fs, reference.fs, rel_tol=_SAME_STEP)
    steps_differ = step and other_step and not math.isclose(step, other_step, rel_tol=_SAME_STEP)
    if reference.shape[1] != scan.shape[1] or (rates_differ and steps_differ):
        raise InputError(
            f"the reference ({reference.shape[1]} samples deep) must be sampled like the scan ({scan.shape[1]}), "
            "at the same rate"
        )
    if differences := _differences(scan, reference):
        raise InputError(
            f"the reference must come from the scan's probe and settings, but differs in {'; '.join(differences)}"
        )


def gain_for(scan: Scan, compensate: bool = True, reference: Scan | None = None) -> Tensor | None:
    """The (depth, lines or 1) gain that a scan is divided by: a reference phantom's amplitude, its own, or nothing."""
    if reference is None:
        return scan.gains.of_scanner if compensate else None
    check_reference(scan, reference)
    by_line = reference.gains.by_line
    by_depth = reference_gain(reference.survey.envelope_or_nan / by_line, reference.cell)[:, None]
    # A phantom scanned with fewer or more lines says nothing of the scan's own.
    return by_depth * (by_line if reference.shape[2] == scan.shape[2] else scan.gains.by_line.to(by_depth))


def for_shape(scan: Scan, envelope: Tensor, valid: Tensor | None, rows: slice = slice(None)) -> Tensor:
    """Frames, or some `rows` of them, that have lost their `gain_for`, without the rest of their brightness too."""
    steps = scan.gains.other_steps
    if steps is not None:
        envelope = envelope / steps.to(envelope)[rows, None]
    return flattened(envelope, valid, scan.cell)


def flat_by_label(scan: Scan, frames: Prepared, mask: Mask | None, run: range) -> Tensor:
    """`for_shape` of a `run` of frames, within each label apart. It is NaN outside them, and where there is no echo."""
    if mask is None:
        return for_shape(scan, frames.envelope, frames.valid).masked_fill(~frames.is_valid, torch.nan)
    labels = torch.from_numpy(mask.labels[run if len(mask.labels) > 1 else [0]]).to(frames.signal.device)
    flat = torch.full_like(frames.envelope, torch.nan)
    for label in mask.names:
        inside = frames.is_valid & (labels == label)
        flat = torch.where(inside, for_shape(scan, frames.envelope, inside), flat)
    return flat
