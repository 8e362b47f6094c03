"""Statistics of whole patches."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from qusnet.arrays import Array, as_tensor, like
from qusnet.errors import InputError
from qusnet.stats.catalogue import lookup
from qusnet.stats.sums import PatchSums, check_envelope


def envelope_tensor(values: Array) -> Tensor:
    """`as_tensor`, refusing what cannot be an envelope whatever its values."""
    samples = as_tensor(values)
    if samples.is_complex():
        raise InputError("an envelope is real; for IQ data use abs(iq), or qusnet.Scan(iq, signal='iq')")
    if samples.numel() == 0 or samples.ndim == 0:
        raise InputError(f"the envelope is empty or a single number (shape {tuple(samples.shape)})")
    return samples


def broadcast_mask(mask: Array, shape: tuple[int, ...], device: torch.device) -> Tensor:
    """A boolean view of `mask` with the given shape; any value other than zero or NaN is inside."""
    values = mask if isinstance(mask, Tensor) else torch.tensor(np.asarray(mask).copy())
    inside = values if values.dtype == torch.bool else (values != 0) & ~values.isnan()
    try:
        return inside.to(device).expand(shape)
    except RuntimeError:
        raise InputError(f"the mask's shape {tuple(values.shape)} does not fit the data's {tuple(shape)}") from None


def checked_patches(
    patches: Array, mask: Array | None = None, exponent: float = 1.0, histogram: bool = False
) -> tuple[PatchSums, torch.Size]:
    """Sums of (n,) or (batch, ...) envelopes that a user gave, and the shape of one patch."""
    samples = envelope_tensor(patches)
    batch = len(samples) if samples.ndim > 1 else 1
    patch_shape = samples.shape[1:] if samples.ndim > 1 else samples.shape
    expected: Tensor | int = samples.numel() // batch
    if mask is not None:
        inside = broadcast_mask(mask, samples.shape, samples.device)
        samples = torch.where(inside, samples, torch.nan)
        expected = inside.reshape(batch, -1).sum(1)
    sums = PatchSums(samples.reshape(batch, -1), exponent, histogram)
    check_envelope(sums.limits, expected)
    flat = (~sums.varies).nonzero()
    if len(flat):
        raise InputError(f"patch {int(flat[0])} is constant or empty, so it has no envelope statistics")
    return sums, patch_shape


def patch_statistics(
    patches: Array, names: str | Iterable[str], exponent: float = 1.0, mask: Array | None = None
) -> dict[str, Array]:
    """Statistics of each patch.

    Args:
        patches: (batch, ...) linear envelopes, or (n,) for one patch.
        names: Statistics, such as ``snr``, ``entropy`` or ``nakagami_m``.
        exponent: ``snr``, ``skewness`` and ``kurtosis`` are taken of the envelope to this power.
        mask: True for the samples to use; it broadcasts against `patches`.

    Returns:
        (batch,) values by name.
    """
    statistics = lookup(names, exponent)
    sums, _ = checked_patches(patches, mask, exponent, histogram="entropy" in statistics)
    return {name: like(patches, statistic(sums, exponent)) for name, statistic in statistics.items()}
