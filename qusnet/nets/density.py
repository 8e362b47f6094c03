"""A scatterer-density classifier of patches, for any probe, with or without the phase."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from qusnet.batch import Batch
from qusnet.nets.base import Classifier
from qusnet.nets.blocks import Refocus, Residual, conv_block, over_flips
from qusnet.scan.grid import Grid
from qusnet.scan.signal import intensity_of

CELL = 2.5  # samples per resolution cell
FILTER_SIZE = (5, 13)  # 2 x 5 cells: wider than deep, since defocus spreads an echo across the lines
_SAMPLING_FEATURES = 2  # ln of the samples per cell along each axis

_INTENSITY_FLOOR = 1e-3  # relative to its mean, below which only noise is left
_MEAN_AMPLITUDE = 0.9  # of developed speckle at unit mean intensity, about; taking it off centres the images
_LOG_SCALE = 3  # brings ln I to about the spread of the amplitude
_MOMENTS = 3  # of each channel: <ln I>, <I ln I> and its relative power

_TERMS = 5  # Fourier terms of a log spectrum, along each axis
_SMALLEST_TRANSFORM = 32  # patches are padded to this along each axis
_SPECTRUM_FLOOR = 1e-4  # relative to its mean
_GAIN_DAMPING = 10  # divides the learned terms, many of which add up within an exponential

# These only keep an empty patch or channel from giving 0 / 0, or a root an infinite gradient.
_LEAST_POWER = 1e-20
_LEAST_SPECTRUM = 1e-30
_LEAST_MEAN_SQUARE = 1e-6


class View(nn.Module):
    """(batch, channels, depth, lines) intensities -> (batch, size) gain-free features of their texture and moments.

    Its CNN reads each channel's amplitude, and with `logs` its log intensity too.
    """

    def __init__(self, channels: int, width: int, logs: bool) -> None:
        super().__init__()
        self.logs = logs
        images = 2 * channels if logs else channels
        middle, last = 3 * width // 2, 2 * width
        self.texture = nn.Sequential(
            conv_block(images, width),
            conv_block(width, width, size=3 if logs else 1),
            conv_block(width, middle, stride=2),
            Residual(middle, middle),
            conv_block(middle, last, stride=2),
        )
        self.size = 2 * last + _MOMENTS * channels  # the CNN's channels give a mean and an rms each

    def images(self, amplitude: Tensor, log: Tensor) -> Tensor:
        """What the CNN reads, from the root and the ln of intensities with a mean near 1."""
        images = amplitude - _MEAN_AMPLITUDE
        if self.logs:
            images = torch.cat([images, log / _LOG_SCALE], 1)
        return images.contiguous(memory_format=torch.channels_last)

    def forward(self, intensity: Tensor) -> Tensor:
        power = intensity.mean((2, 3), keepdim=True) + _LEAST_POWER  # (batch, channels, 1, 1)
        intensity = torch.addcmul(intensity.new_tensor(_INTENSITY_FLOOR), intensity, 1 / power)  # floor + I / power
        amplitude = intensity.sqrt()
        log = intensity.log()

        # The filters' relative powers describe the spectrum, and so the beam.
        log_relative_power = (power / power.mean(1, keepdim=True)).log().flatten(1)
        mean_log = log.mean((2, 3))
        weighted_log = (intensity * log).mean((2, 3))

        texture = self.texture(self.images(amplitude, log))
        texture = texture.float().flatten(2)  # (batch, 2 * width, places)
        texture_mean = texture.mean(2)
        texture_rms = texture.square().mean(2).add(_LEAST_MEAN_SQUARE).sqrt()
        return torch.cat([texture_mean, texture_rms, mean_log, weighted_log, log_relative_power], 1)


def _sine_window(size: int, device: torch.device) -> Tensor:
    """(size,) weights, without the zeros at either end."""
    return torch.linspace(0, torch.pi, size + 2, device=device)[1:-1].sin()


class Equaliser(nn.Module):
    """Reshapes each complex patch's spectrum by a smooth gain, which it learns to choose from that spectrum.

    That undoes the unknown pulse and beam as far as the noise allows, so sparse scatterers stand further apart. Both
    the log spectrum and the log gain are described by their lowest Fourier terms: -2 to 2 along depth, and 0 to 4
    across, where the negative ones follow by symmetry.
    """

    size = 32
    """Of its description of the spectrum."""

    def __init__(self) -> None:
        super().__init__()
        terms = 2 * _TERMS**2  # real and imaginary
        hidden = 2 * self.size
        self.describe = nn.Sequential(
            nn.BatchNorm1d(terms), nn.Linear(terms, hidden), nn.SiLU(), nn.Linear(hidden, self.size)
        )
        self.gain = nn.Linear(self.size, terms)
        for values in self.gain.parameters():  # so that it starts by changing nothing
            nn.init.zeros_(values)

    def forward(self, signal: Tensor) -> tuple[Tensor, Tensor]:
        """The equalised (batch, depth, lines) signal, and the (batch, size) description."""
        _, depth, lines = signal.shape
        padded = (max(depth, _SMALLEST_TRANSFORM), max(lines, _SMALLEST_TRANSFORM))
        description = self.describe(self._spectrum_terms(signal, padded))
        gain = self._gain_for(description, padded)
        equalised = torch.fft.ifft2(torch.fft.fft2(signal, padded) * gain)
        return equalised[:, :depth, :lines], description

    @staticmethod
    def _spectrum_terms(signal: Tensor, padded: tuple[int, int]) -> Tensor:
        """(batch, terms) of each patch's log spectrum."""
        _, depth, lines = signal.shape
        window = _sine_window(depth, signal.device)[:, None] * _sine_window(lines, signal.device)
        power = intensity_of(torch.fft.fft2(signal * window, padded))  # (batch, *padded)
        relative_power = power / (power.mean((1, 2), keepdim=True) + _LEAST_SPECTRUM)
        all_terms = torch.fft.rfft2((relative_power + _SPECTRUM_FLOOR).log(), norm="forward")
        lowest = all_terms.roll(_TERMS // 2, 1)[:, :_TERMS, :_TERMS]
        return torch.view_as_real(lowest).flatten(1)

    def _gain_for(self, description: Tensor, padded: tuple[int, int]) -> Tensor:
        """(batch, *padded) gains with a peak of 1."""
        lowest = torch.view_as_complex(self.gain(description).view(-1, _TERMS, _TERMS, 2)) / _GAIN_DAMPING
        rows, _ = padded
        all_terms = functional.pad(lowest, (0, 0, 0, rows - _TERMS)).roll(-(_TERMS // 2), 1)
        log_gain = torch.fft.irfft2(all_terms, padded, norm="forward")
        return (log_gain - log_gain.detach().amax((1, 2), keepdim=True)).exp()


def decision(inputs: int, width: int) -> nn.Sequential:
    """(batch, inputs) features -> (batch, 1) logits."""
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
    only the second.

    Args:
        filters: How many refocusing filters there are.
        width: Channels of each view's first layer, which the later layers are sized by.
        equalise: Whether each patch's spectrum is reshaped before the filters.
    """

    grid = Grid((CELL, CELL))
    patch = (25, 20)  # 10 x 8 cells
    smallest = (15, 12)  # 6 x 5 cells
    coarsest = 1.25  # a little above the coarsest patches of its training
    extra_outputs = ("envelope_only",)

    def __init__(self, filters: int = 24, width: int = 32, equalise: bool = False) -> None:
        super().__init__()
        self.equaliser = Equaliser() if equalise else None
        self.refocus = Refocus(filters, size=FILTER_SIZE, samples_per_cell=CELL)
        self.envelope_view = View(1, width, logs=True)
        self.phase_view = View(filters, width, logs=False)

        envelope_features = self.envelope_view.size + _SAMPLING_FEATURES
        spectrum_features = Equaliser.size if equalise else 0
        self.from_envelope = decision(envelope_features, 4 * width)
        self.from_both = decision(envelope_features + spectrum_features + self.phase_view.size, 4 * width)

    def forward(self, inputs: Batch, stage: str | None = None) -> Tensor:
        """(batch, 2) logits, or (batch, 1) without a phase."""
        return self.once(inputs) if self.training else over_flips(self.once, inputs)

    def once(self, inputs: Batch) -> Tensor:
        signal = inputs["signal"]
        intensity = intensity_of(inputs.get("envelope", signal))[:, None]
        envelope_features = torch.cat([self.envelope_view(intensity), inputs["sampling"].log()], 1)
        envelope_logit = self.from_envelope(envelope_features)
        if not signal.is_complex():
            return envelope_logit.float()

        features = [envelope_features]
        if self.equaliser is not None:
            with torch.autocast(signal.device.type, enabled=False):  # its Fourier transforms need single precision
                signal, spectrum_features = self.equaliser(signal)
            features.append(spectrum_features)
        features.append(self.phase_view(self.refocus(signal)))
        both_logit = self.from_both(torch.cat(features, 1))
        return torch.cat([both_logit, envelope_logit], 1).float()
