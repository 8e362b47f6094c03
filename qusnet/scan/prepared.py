"""Frames made ready for statistics. Every map, region and picture starts from this one record."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import torch
from torch import Tensor

from qusnet.scan.signal import magnitude


@dataclass(frozen=True, eq=False)
class Prepared:
    """Frames without their DC offset and the gain that their file records. All tensors are (frames, depth, lines).

    Attributes:
        signal: Complex, unless the scan is an envelope; zero where it is not valid.
        valid: False on padding. None if every sample is valid, which spares most scans all masking.
        clipped: True where a valid sample lay at the converter's limits. None if none did.
    """

    signal: Tensor
    valid: Tensor | None = None
    clipped: Tensor | None = None
    _divided: dict[int, tuple[Tensor, "Prepared"]] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.signal)

    def __getitem__(self, frames: slice | Tensor) -> "Prepared":
        if isinstance(frames, slice) and range(len(self))[frames] == range(len(self)):
            return self
        valid, clipped = (None if values is None else values[frames] for values in (self.valid, self.clipped))
        return Prepared(self.signal[frames], valid, clipped)

    @cached_property
    def envelope(self) -> Tensor:
        """Zero where it is not valid."""
        return magnitude(self.signal)

    @property
    def is_valid(self) -> Tensor:
        """`valid`, as a tensor even if every sample is."""
        return torch.ones_like(self.signal, dtype=torch.bool) if self.valid is None else self.valid

    @property
    def envelope_or_nan(self) -> Tensor:
        """NaN where it is not valid, which is how sums know an absent sample."""
        return self.envelope if self.valid is None else self.envelope.masked_fill(~self.valid, torch.nan)

    @property
    def padded_share(self) -> float:
        return 0.0 if self.valid is None else 1 - float(self.valid.float().mean())

    @property
    def clipped_share(self) -> float:
        """Of the valid samples."""
        return 0.0 if self.clipped is None else float(self.clipped.sum() / self.is_valid.sum())

    def to(self, device: torch.device) -> "Prepared":
        if self.signal.device == device:
            return self
        valid, clipped = (None if values is None else values.to(device) for values in (self.valid, self.clipped))
        return Prepared(self.signal.to(device), valid, clipped)

    def divided_by(self, gain: Tensor | None) -> "Prepared":
        """Without a (depth,) amplitude gain; depths at which that is NaN become invalid.

        The result is remembered, so that all who ask for one gain share its envelope.
        """
        if gain is None:
            return self
        if id(gain) not in self._divided:
            known = gain.isfinite().to(self.signal.device)[:, None]
            factor = (1 / gain).nan_to_num(0).to(self.signal.device, self.signal.real.dtype)[:, None]
            valid, clipped = self.valid, self.clipped
            if not known.all():
                valid = self.is_valid & known
                clipped = None if clipped is None else clipped & known
            self._divided[id(gain)] = gain, Prepared(self.signal * factor, valid, clipped)  # holding it keeps its id
        return self._divided[id(gain)][1]

    def afresh(self) -> "Prepared":
        """The same tensors, without what has been worked out from them."""
        return Prepared(self.signal, self.valid, self.clipped)


def joined(parts: Sequence[Prepared]) -> Prepared:
    """Runs of frames, one after another."""
    if len(parts) == 1:
        return parts[0]
    valid = clipped = None
    if any(part.valid is not None for part in parts):
        valid = torch.cat([part.is_valid for part in parts])
    if any(part.clipped is not None for part in parts):
        none_clipped = [torch.zeros_like(part.signal, dtype=torch.bool) for part in parts]
        clipped = torch.cat(
            [no if part.clipped is None else part.clipped for part, no in zip(parts, none_clipped, strict=True)]
        )
    return Prepared(torch.cat([part.signal for part in parts]), valid, clipped)
