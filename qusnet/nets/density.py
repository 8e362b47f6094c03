"""qusnet's own scatterer-density classifier, for any probe, with or without the phase."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from qusnet.batch import Batch
from qusnet.nets.base import Classifier
from qusnet.nets.blocks import Refocus, Residual, conv_block, over_flips
from qusnet.scan.grid import Grid
from qusnet.scan.signal import intensity_of

_CELL = 2.5
_TERMS = 5  # Fourier terms of a log spectrum, along each axis
_FLOOR = 1e-3  # of intensity relative to its mean, below which only noise is left


class _View(nn.Module):
    """(batch, channels, depth, lines) intensities -> gain-free features of their texture and their moments."""

    def __init__(self, channels: int, width: int, logs: bool) -> None:
        super().__init__()
        self.logs = logs
        self.texture = nn.Sequential(
            conv_block(channels * (1 + logs), width),
            conv_block(width, width, size=3 if logs else 1),
            conv_block(width, 3 * width // 2, stride=2),
            Residual(3 * width // 2, 3 * width // 2),
            conv_block(3 * width // 2, 2 * width, stride=2),
        )
        self.size = 4 * width + 3 * channels

    def forward(self, intensity: Tensor) -> Tensor:
        power = intensity.mean((2, 3), keepdim=True) + 1e-20
        intensity = torch.addcmul(intensity.new_tensor(_FLOOR), intensity, 1 / power)
        amplitude, log = intensity.sqrt(), intensity.log()
        # The filters' relative powers describe the spectrum, and so the beam.
        spectrum = (power / power.mean(1, keepdim=True)).log().flatten(1)
        moments = torch.cat([log.mean((2, 3)), (intensity * log).mean((2, 3)), spectrum], 1)
        images = torch.cat([amplitude - 0.9, log / 3], 1) if self.logs else amplitude - 0.9
        texture = self.texture(images.contiguous(memory_format=torch.channels_last)).float().flatten(2)
        return torch.cat([texture.mean(2), texture.square().mean(2).add(1e-6).sqrt(), moments], 1)


class _Equaliser(nn.Module):
    """Reshapes each complex patch's spectrum by a smooth gain, which it learns to choose from that spectrum.

    That undoes the unknown pulse and beam as far as the noise allows, so sparse scatterers stand further apart. Both
    the log spectrum and the log gain are described by their lowest Fourier terms.
    """

    size = 32
    """Of its description of the spectrum."""

    def __init__(self) -> None:
        super().__init__()
        terms = 2 * _TERMS**2
        self.describe = nn.Sequential(nn.BatchNorm1d(terms), nn.Linear(terms, 64), nn.SiLU(), nn.Linear(64, self.size))
        self.gain = nn.Linear(self.size, terms)
        for values in self.gain.parameters():
            nn.init.zeros_(values)

    def forward(self, signal: Tensor) -> tuple[Tensor, Tensor]:
        """The equalised (batch, depth, lines) signal, and the (batch, size) description."""
        depth, lines = signal.shape[1:]
        shape = (max(depth, 32), max(lines, 32))
        down, across = (torch.linspace(0, torch.pi, n + 2, device=signal.device)[1:-1].sin() for n in (depth, lines))
        power = intensity_of(torch.fft.fft2(signal * (down[:, None] * across), shape))
        log = (power / (power.mean((1, 2), keepdim=True) + 1e-30) + 1e-4).log()
        lowest = torch.fft.rfft2(log, norm="forward").roll(_TERMS // 2, 1)[:, :_TERMS, :_TERMS]
        description = self.describe(torch.view_as_real(lowest).flatten(1))

        terms = torch.view_as_complex(self.gain(description).view(-1, _TERMS, _TERMS, 2)) / 10
        terms = functional.pad(terms, (0, 0, 0, shape[0] - _TERMS)).roll(-(_TERMS // 2), 1)
        log_gain = torch.fft.irfft2(terms, shape, norm="forward")
        gain = (log_gain - log_gain.detach().amax((1, 2), keepdim=True)).exp()
        return torch.fft.ifft2(torch.fft.fft2(signal, shape) * gain)[:, :depth, :lines], description


def _decision(inputs: int, width: int) -> nn.Sequential:
    return nn.Sequential(
        nn.BatchNorm1d(inputs),
        nn.Linear(inputs, width),
        nn.SiLU(),
        nn.Linear(width, width),
        nn.SiLU(),
        nn.Linear(width, 1),
    )


class DensityNet(Classifier):
    """One view reads the envelope; another reads the complex signal through learned refocusing filters.

    The result's columns are the logit from both views and the logit from the envelope alone. Without a phase there is
    only the second. With `equalise`, each patch's spectrum is reshaped before the filters.
    """

    grid = Grid((_CELL, _CELL))
    patch = (25, 20)
    smallest = (15, 12)
    coarsest = 1.25
    extra_outputs = ("envelope_only",)

    def __init__(self, filters: int = 24, width: int = 32, equalise: bool = False) -> None:
        super().__init__()
        self.equaliser = _Equaliser() if equalise else None
        self.refocus = Refocus(filters, (5, 13), _CELL)
        self.envelope_view = _View(1, width, logs=True)
        self.phase_view = _View(filters, width, logs=False)
        self.from_envelope = _decision(self.envelope_view.size + 2, 4 * width)
        self.from_both = _decision(
            self.envelope_view.size + self.phase_view.size + equalise * _Equaliser.size + 2, 4 * width
        )

    def forward(self, inputs: Batch, stage: str | None = None) -> Tensor:
        return self.once(inputs) if self.training else over_flips(self.once, inputs)

    def once(self, inputs: Batch) -> Tensor:
        signal = inputs["signal"]
        seen = torch.cat(
            [self.envelope_view(intensity_of(inputs.get("envelope", signal))[:, None]), inputs["sampling"].log()], 1
        )
        logits = [self.from_envelope(seen)]
        if signal.is_complex():
            if self.equaliser:
                with torch.autocast(signal.device.type, enabled=False):
                    signal, spectrum = self.equaliser(signal)
                seen = torch.cat([seen, spectrum], 1)
            logits.insert(0, self.from_both(torch.cat([seen, self.phase_view(self.refocus(signal))], 1)))
        return torch.cat(logits, 1).float()
