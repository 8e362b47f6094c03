"""The density classifier that reads a whole frame in one pass.

Its layers see only a few cells, of speckle that has been divided by its local level. Their features are averaged over
a window around each place, with learned weights that pass over borders and reflectors, and a decision is made of that.
"""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from qusnet.batch import Batch, batch_of, map_batch, tensors_of
from qusnet.nets.base import FrameClassifier
from qusnet.nets.blocks import Refocus, folded, over_flips
from qusnet.nets.density import CELL, FILTER_SIZE, Equaliser, View, decision
from qusnet.scan.grid import Grid
from qusnet.scan.signal import intensity_of, magnitude

_STRIDE = 4  # samples from one place to the next
_WINDOW = (9, 7)  # places: 14 x 11 cells
_SMALL_WINDOW = (6, 5)  # places: 10 x 8 cells, which is all that some scans have
_FEWEST_PLACES = 8  # with an echo, in a window that gets an answer: 20 cells
_LEVEL_PLACES = (7, 5)  # along the sides of the tent that the local level is a mean under
_AMPLITUDE_OVER_RMS = 0.886  # of developed speckle
_BRIGHTEST = 30.0  # times the local level, which bounds what a wire does to a window
_FLOOR = 1e-3  # of the local power, below which only noise is left
_STEP = 0.3  # deviation of ln brightness in a window that is half trusted. Speckle gives half that, a 10 dB step twice
_TRUST_POWER = 6  # so that trust falls from nearly 1 to nearly 0 between those two
_OWN_WINDOWS = 3.0  # trusted windows around that weigh as much as an untrusted one's own answer
_OF_A_STEP = 4.0  # the most that a step takes off a logit; a very sparse lesion is uneven too, and takes far more
_OF_WINDOW = 3  # features: ln of the samples per cell along each axis, and of the window's size
_OBSERVED_EVERY = 4
_TINY = 1e-12


def _by_place(values: Tensor) -> Tensor:
    """(batch, channels, depth, lines) -> the means around each place."""
    return functional.avg_pool2d(values, _STRIDE, ceil_mode=True)


def _levelled(signal: Tensor, valid: Tensor) -> Tensor:
    """(batch, depth, lines), with a local power near 1 wherever it is valid."""
    sums = _by_place(torch.stack([magnitude(signal) * valid, valid], 1)).flatten(0, 1)[:, None]
    rows, columns = (
        torch.bartlett_window(size + 2, periodic=False, device=signal.device)[1:-1] for size in _LEVEL_PLACES
    )
    sums = functional.conv2d(sums, (rows[:, None] * columns)[None, None], padding="same")
    amplitude, count = sums.unflatten(0, (-1, 2)).unbind(1)
    level = functional.interpolate((amplitude / (count + _TINY) + _TINY).log(), scale_factor=_STRIDE, mode="bilinear")
    _, depth, lines = signal.shape
    levelled = signal * (valid * _AMPLITUDE_OVER_RMS * (-level[:, 0, :depth, :lines]).exp())
    return levelled * (_BRIGHTEST / magnitude(levelled).clamp(min=_BRIGHTEST))


class _Places(NamedTuple):
    """(batch, channels, rows, columns): what is `summed` over a window, already times its `weight`."""

    summed: Tensor
    weight: Tensor


class _LocalView(View):
    """A `View` whose features are sums over places, so that any window of them can be taken."""

    def __init__(self, channels: int, width: int, logs: bool) -> None:
        super().__init__(channels, width, logs)
        self.channels = channels
        for layer in self.texture.modules():
            if isinstance(layer, nn.Conv2d):  # zeros would set a small frame's features apart from a large one's
                layer.padding_mode = "replicate"
        self.gate = nn.Conv2d(2 * width, 1, kernel_size=1)
        for values in self.gate.parameters():
            nn.init.zeros_(values)

    def places(self, intensity: Tensor, valid: Tensor) -> _Places:
        """From (batch, channels, depth, lines) intensities, and (batch, 1, depth, lines) ones and zeros."""
        intensity = (intensity * valid).contiguous(memory_format=torch.channels_last)
        power = intensity.sum((2, 3), keepdim=True) / (valid.sum((2, 3), keepdim=True) + _TINY) + _TINY
        intensity = torch.addcmul(1 - valid + _FLOOR, intensity, 1 / power)  # 1 where it is not valid
        log = intensity.log()
        texture = self.texture(self.images(intensity.sqrt(), log)).float()

        weight = _by_place(valid).square() * self.gate(texture).float().sigmoid() * 2
        mean = _by_place(intensity)
        parts = [texture, texture.square(), mean, _by_place(log), _by_place(intensity * log), mean * power]
        return _Places(torch.cat(parts, 1) * weight, weight)

    def features(self, places: _Places, window: tuple[int, int], stride: tuple[int, int]) -> Tensor:
        """(batch, size + 1, rows, columns) for the windows that fit: those of a `View`, and ln of the window's size."""
        pool = partial(_window_sums, window=window, stride=stride)
        weight = pool(places.weight) + _FLOOR
        width = self.gate.in_channels
        texture, square, mean, log, weighted, power = (pool(places.summed) / weight).split(
            [width, width, *[self.channels] * 4], 1
        )
        log_mean = (mean + _FLOOR).log()
        relative_power = (power + _TINY) / (power.mean(1, keepdim=True) + _TINY)
        moments = [log - log_mean, weighted / (mean + _FLOOR) - log_mean, relative_power.log()]
        return torch.cat([texture, (square + _FLOOR**2).sqrt(), *moments, (weight + 1).log()], 1)


def _window_sums(values: Tensor, window: tuple[int, int], stride: tuple[int, int]) -> Tensor:
    down = functional.avg_pool2d(values, (window[0], 1), (stride[0], 1), divisor_override=1)
    return functional.avg_pool2d(down, (1, window[1]), (1, stride[1]), divisor_override=1)


def _fitted(window: tuple[int, int], places: Tensor) -> tuple[int, int]:
    return min(window[0], places.shape[2]), min(window[1], places.shape[3])


def _trust(frames: Batch, echoes: Tensor, window: tuple[int, int]) -> Tensor:
    """(batch, 1, rows, columns) for each window: 1 if it is evenly bright, and near 0 if it spans a border."""
    around = partial(functional.avg_pool2d, kernel_size=3, stride=1, padding=1)
    amplitude = _by_place((magnitude(frames["signal"]) * frames["valid"])[:, None])
    level = (around(amplitude) / (around(echoes) + _TINY) + _TINY).log()
    moments = _window_sums(torch.cat([echoes, echoes * level, echoes * level.square()], 1), window, (1, 1))
    mean, square = (moments[:, 1:] / (moments[:, :1] + _TINY)).chunk(2, 1)
    deviation = (square - mean.square()).clamp(min=0).sqrt()
    return 1 / (1 + (deviation / _STEP) ** _TRUST_POWER)


def _across_borders(logits: Tensor, trust: Tensor) -> Tensor:
    """A step of brightness looks like sparseness, so a window that spans one leans on those on either side of it."""
    reach = (_WINDOW[0] // 2 + 1, _WINDOW[1] // 2 + 1)
    padded = functional.pad(torch.cat([logits * trust, trust], 1), (reach[1], reach[1], reach[0], reach[0]))
    total, weight = _window_sums(padded, (2 * reach[0] + 1, 2 * reach[1] + 1), (1, 1)).chunk(2, 1)
    # The windows around can speak for this one only as far as they are themselves trusted.
    borrowed = (1 - trust) * weight / (weight + _OWN_WINDOWS)
    return logits + borrowed * (total / (weight + _TINY) - logits).clamp(0, _OF_A_STEP)


class _Reading(NamedTuple):
    """One view of some frames. `context` is (batch, n): features that hold for a whole frame."""

    view: _LocalView
    head: nn.Module
    places: _Places
    context: Tensor

    def logits(self, *windows: tuple[tuple[int, int], tuple[int, int]]) -> list[Tensor]:
        """(batch, rows, columns) for each size and stride of window."""
        grids = [self.view.features(self.places, *each).movedim(1, 3) for each in windows]
        features = torch.cat([grid.flatten(1, 2) for grid in grids], 1)  # (batch, windows, size)
        features = torch.cat([features, self.context[:, None].expand(-1, features.shape[1], -1)], 2)
        logits = self.head(features.flatten(0, 1)).float().view(len(features), -1)
        parts = logits.split([grid.shape[1] * grid.shape[2] for grid in grids], 1)
        return [part.view(grid.shape[:3]) for part, grid in zip(parts, grids, strict=True)]


class LocalDensityNet(FrameClassifier):
    """One view reads a complex signal, equalised and through learned refocusing filters; another reads an envelope.

    For patches, the result's columns are the logit from the best view and, if there is a phase, that from the envelope.

    Args:
        filters: How many refocusing filters there are.
        width: Channels of each view's first layer, which the later layers are sized by.
    """

    grid = Grid((CELL, CELL))
    patch = (_STRIDE * _SMALL_WINDOW[0], _STRIDE * _SMALL_WINDOW[1])  # so that small regions can tune it
    smallest = (15, 12)  # 6 x 5 cells
    coarsest = 1.25  # a little above the coarsest patches of its training
    extra_outputs = ("envelope_only",)

    def __init__(self, filters: int = 24, width: int = 32) -> None:
        super().__init__()
        self.equaliser = Equaliser()
        self.refocus = Refocus(filters, size=FILTER_SIZE, samples_per_cell=CELL)
        self.envelope_view = _LocalView(1, width, logs=True)
        self.phase_view = _LocalView(filters, width, logs=False)
        self.envelope_head = decision(self.envelope_view.size + _OF_WINDOW, 4 * width)
        self.phase_head = decision(self.phase_view.size + _OF_WINDOW + Equaliser.size, 4 * width)

    def for_prediction(self) -> Self:
        return folded(self).to(memory_format=torch.channels_last)

    def train(self, mode: bool = True) -> Self:
        """Batch norm keeps the statistics that `observe` set. A batch holds too few probes to have usable ones."""
        super().train(mode)
        for layer in self._norms():
            layer.eval()
        return self

    def _norms(self) -> list[nn.BatchNorm1d | nn.BatchNorm2d]:
        return [layer for layer in self.modules() if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d)]

    @torch.no_grad()
    def observe(self, stage: str, batches: Iterable[Batch]) -> None:
        """Set batch norm's statistics from one large batch, of a few samples from each of those."""
        samples = [tensors_of(map_batch(lambda values: values[::_OBSERVED_EVERY], batch)) for batch in batches]
        for layer in self._norms():
            layer.momentum = 1.0
            layer.train()
        self.once(batch_of({name: torch.cat([each[name] for each in samples]) for name in samples[0]}))
        self.train(self.training)

    def _read(self, inputs: Batch, with_phase: bool) -> _Reading:
        signal = inputs["signal"]
        valid = inputs["valid"].float() if "valid" in inputs else torch.ones_like(signal.real)
        context = inputs["sampling"].log()
        with torch.autocast(signal.device.type, enabled=False):  # levels and spectra need single precision
            if with_phase:
                view, head = self.phase_view, self.phase_head
                equalised, spectrum = self.equaliser(_levelled(signal, valid))
                intensity, context = self.refocus(equalised), torch.cat([context, spectrum], 1)
            else:
                view, head = self.envelope_view, self.envelope_head
                intensity = intensity_of(_levelled(inputs.get("envelope", signal), valid))[:, None]
        return _Reading(view, head, view.places(intensity, valid[:, None]), context)

    def once(self, inputs: Batch) -> Tensor:
        """In training, further columns hold the logits of a small window in each corner."""
        wholes, corners = [], []
        for with_phase in (True, False) if inputs["signal"].is_complex() else (False,):
            reading = self._read(inputs, with_phase)
            _, _, rows, columns = reading.places.weight.shape
            small = _fitted(_SMALL_WINDOW, reading.places.weight)
            to_far_corner = max(rows - small[0], 1), max(columns - small[1], 1)
            whole, *others = reading.logits(((rows, columns), (1, 1)), *[(small, to_far_corner)] * self.training)
            wholes.append(whole.flatten(1))
            corners += [each.flatten(1) for each in others]
        return torch.cat(wholes + corners, 1)

    def forward(self, inputs: Batch, stage: str | None = None) -> Tensor:
        return self.once(inputs) if self.training else over_flips(self.once, inputs)

    def logit_map(self, frames: Batch) -> Tensor:
        _, depth, lines = frames["valid"].shape
        echoes = _by_place(frames["valid"][:, None].float())
        window = _fitted(_WINDOW, echoes)

        def of_windows(batch: Batch) -> Tensor:
            return self._read(batch, batch["signal"].is_complex()).logits((window, (1, 1)))[0]

        # With a single window there is nothing else to average over, and little to compute.
        logits = over_flips(of_windows, frames) if window == echoes.shape[2:] else of_windows(frames)
        is_known = _window_sums(echoes, window, (1, 1)) >= _FEWEST_PLACES
        logits = _across_borders(logits[:, None], _trust(frames, echoes, window) * is_known)

        # Near the frame's borders a window stops, and serves the places beyond its centre too.
        sides = ((window[1] - 1) // 2, window[1] // 2, (window[0] - 1) // 2, window[0] // 2)
        sums = functional.pad(torch.cat([logits * is_known, is_known], 1), sides, mode="replicate")
        sums = functional.avg_pool2d(sums, 3, stride=1, padding=1)  # since windows have sharp edges
        total, known = functional.interpolate(sums, scale_factor=_STRIDE, mode="bilinear").unbind(1)
        return (total / known)[:, :depth, :lines]
