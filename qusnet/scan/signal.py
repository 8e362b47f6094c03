"""Operations on (frames, depth, lines) signals: analytic signal, padding, clipping, demodulation, line phase."""

import torch
from torch import Tensor
from torch.nn import functional

_PADDING_RUN = 8  # equal samples at a line's end; fewer occur by chance in quantised echoes
_HOLE_RUN = 16  # zeros in a row, either way; the nulls of coarsely rounded speckle are shorter


def analytic(rf: Tensor, wrap: bool = False) -> Tensor:
    """The analytic signal along depth.

    With `wrap` it is `scipy.signal.hilbert`'s, in which a bright near field leaks into the far end of each line.
    """
    depth = rf.shape[-2]
    step = 1 << max(depth.bit_length() - 3, 0)  # sizes with few significant bits transform fast
    size = depth if wrap else -(-(depth + depth // 2) // step) * step
    spectrum = torch.fft.rfft(rf.mT, size)
    spectrum[..., 1 : (size + 1) // 2] *= 2
    return torch.fft.ifft(spectrum, size)[..., :depth].mT.contiguous()


def magnitude(signal: Tensor) -> Tensor:
    """Absolute value at any gain; for complex data it is several times faster than `abs`."""
    return torch.hypot(signal.real.contiguous(), signal.imag.contiguous()) if signal.is_complex() else signal


def intensity_of(signal: Tensor) -> Tensor:
    """Squared magnitude, for data that are already scaled near 1."""
    return (
        torch.addcmul(signal.real * signal.real, signal.imag, signal.imag) if signal.is_complex() else signal * signal
    )


def padding(signal: Tensor) -> Tensor:
    """True where a sample holds no echo: a constant run at either end of a line, or a row or a hole of zeros."""
    padded = torch.zeros(signal.shape, dtype=torch.bool, device=signal.device)
    _, depth, lines = signal.shape
    if lines >= _PADDING_RUN:
        frame, row = (signal[:, :, :_PADDING_RUN] == 0).all(2).nonzero(as_tuple=True)
        padded[frame, row] = (signal[frame, row] == 0).all(1, keepdim=True)
    if depth >= _PADDING_RUN:
        _mark_constant_ends(signal, padded)
    if depth >= _HOLE_RUN:
        _mark_holes(signal, padded)
    if lines >= _HOLE_RUN:
        _mark_holes(signal.mT, padded.mT)
    return padded


def _mark_constant_ends(signal: Tensor, padded: Tensor) -> None:
    for end, run in ((0, signal[:, :_PADDING_RUN]), (-1, signal[:, -_PADDING_RUN:])):
        frame, line = (run == run[:, :1]).all(1).nonzero(as_tuple=True)
        lines = signal[frame, :, line]  # (candidates, depth)
        same = lines == lines[:, end, None]
        padded[frame, :, line] |= same.cummin(1).values if end == 0 else same.flip(1).cummin(1).values.flip(1)


def _mark_holes(signal: Tensor, padded: Tensor) -> None:
    """Runs of at least `_HOLE_RUN` zeros along the middle axis."""
    # Any such run holds two neighbouring rows of this thinned frame, so few lines need a closer look.
    step = _HOLE_RUN // 2
    thinned = (signal[:, ::step] == 0) & ~padded[:, ::step]
    frame, line = (thinned[:, 1:] & thinned[:, :-1]).any(1).nonzero(as_tuple=True)
    if len(frame):
        zeros = signal[frame, :, line] == 0  # (candidates, depth)
        starts = zeros.unfold(1, _HOLE_RUN, 1).all(2)
        covered = functional.pad(starts, (_HOLE_RUN - 1, _HOLE_RUN - 1)).unfold(1, _HOLE_RUN, 1).any(2)
        padded[frame, :, line] |= covered


def line_offsets(rf: Tensor, valid: Tensor) -> Tensor:
    """(frames, 1, lines) DC offset of each line.

    A plain mean would carry a trace of the brightest echoes into the faintest. This one is taken over tapered blocks,
    and trusts the quiet blocks most.
    """
    size = min(rf.shape[1], 128)
    peak = rf.abs().amax(1, keepdim=True).clamp(min=torch.finfo(rf.dtype).tiny)
    scaled = rf / peak
    blocks, whole = (values[:, : rf.shape[1] // size * size].unflatten(1, (-1, size)) for values in (scaled, valid))
    taper = torch.hann_window(size + 2, False, dtype=rf.dtype, device=rf.device)[1:-1]
    means = (taper / taper.sum()) @ blocks
    spread = (blocks - means[:, :, None]).square_().mean(2)
    weights = (whole.all(2) & (spread > 1e-14)) / (spread + 1e-14)
    plain = (scaled * valid).sum(1, keepdim=True) / valid.sum(1, keepdim=True).clamp(min=1)
    return ((weights * means).sum(1, keepdim=True) + 1e-6 * plain) / (weights.sum(1, keepdim=True) + 1e-6) * peak


def components(signal: Tensor) -> Tensor:
    """What the converter digitised, on a new last axis: I and Q, or the sample itself."""
    return torch.view_as_real(signal) if signal.is_complex() else signal[..., None]


def all_finite(signal: Tensor) -> bool:
    """Told from the extremes, which any NaN spoils; that is several times faster than `isfinite`."""
    return all(bound.isfinite() for bound in components(signal).aminmax())


def converter_limits(samples: Tensor, frames: int, full_scale: tuple[float, float] | None) -> tuple[float, float]:
    """The values at which the (n,) samples of some frames are clipped, or infinities.

    An extreme is a limit if samples pile up on it, or if it is the `full_scale` of the stored integers.
    """
    limits = list(full_scale or (-torch.inf, torch.inf))
    values = components(samples).flatten()
    if len(values):
        extremes = values.aminmax()
        for side, extreme in enumerate(extremes):
            levels, counts = values[(values - extreme).abs() <= (extremes[1] - extremes[0]) / 50].unique(
                return_counts=True
            )
            others = counts[levels != extreme]
            # Scaling each frame to its peak puts a sample or two of each on the extreme.
            if extreme != 0 and counts[levels == extreme] > 2 * frames + 2 + (3 * others.max() if len(others) else 0):
                limits[side] = float(extreme)
    return limits[0], limits[1]


def spectrum(signal: Tensor, cell_depth: float, one_sided: bool) -> tuple[float, float]:
    """Centroid and -6 dB width, in cycles per sample, of the mean spectrum of segments about 16 cells long."""
    size = min(max(round(16 * cell_depth), 32), signal.shape[1])
    segments = signal.unfold(1, size, size)[:, :, :: signal.shape[2] // 64 + 1] * torch.hann_window(
        size, device=signal.device
    )
    power = intensity_of(torch.fft.fft(segments, 4 * size))
    power = (power / power.sum(3, keepdim=True)).nanmean((0, 1, 2))
    turn = torch.polar(
        power, torch.arange(len(power), device=power.device, dtype=power.dtype) * (2 * torch.pi / len(power))
    )
    centroid = float(turn.sum().angle()) / (2 * torch.pi)
    return centroid % 1 if one_sided else centroid, float((power >= power.max() / 4).float().mean())


def smooth(values: Tensor, width: float) -> Tensor:
    """Gaussian-weighted local sums along the last axis; `width` is the standard deviation in samples."""
    length = values.shape[-1]
    size = length + min(int(5 * width) + 1, 2 * length)
    lag = torch.fft.fftfreq(size, 1 / size, device=values.device)
    kernel = torch.fft.fft(torch.exp(-0.5 * (lag / width) ** 2))
    result = torch.fft.ifft(torch.fft.fft(values, size) * kernel)[..., :length]
    return result if values.is_complex() else result.real


def _compressed(signal: Tensor) -> Tensor:
    """The signal with its phase kept and its amplitude square-rooted, so that no bright echo dominates a sum."""
    return signal * intensity_of(signal).add_(1e-30).rsqrt_().sqrt_()


def demodulate(signal: Tensor, cell_depth: float) -> Tensor:
    """Shift a complex signal to baseband at its local spectral centroid; `cell_depth` is in samples."""
    tame = _compressed(signal)
    turns = smooth((tame[:, 1:] * tame[:, :-1].conj()).sum(2), 12 * cell_depth).angle()
    phase = functional.pad(turns.double().cumsum(1), (1, 0)).remainder(2 * torch.pi).to(turns.dtype)
    return signal * torch.polar(torch.ones_like(phase), -phase)[:, :, None]


def align_lines(signal: Tensor) -> Tensor:
    """Remove the phase steps between neighbouring lines, which scanners may scramble.

    The common step always goes. Each pair's own goes only in frames whose upper and lower halves agree on it, since
    otherwise it is the speckle's and carries information. A slanting reflector has a step of its own, so bands of depth
    count alike however bright they are, and those that oppose the rest are left out.
    """
    if signal.shape[2] < 2:
        return signal
    tame = _compressed(signal)
    count = 2 * min(max(signal.shape[1] // 96, 1), 8)
    products = (tame[:, :, 1:] * tame[:, :, :-1].conj()).tensor_split(count, 1)
    bands = torch.stack([band.sum(1) / (magnitude(band).sum(1) + 1e-30) for band in products], 1)
    upper, lower = (half.sum(1).angle() for half in bands.chunk(2, 1))
    common = bands.sum((1, 2)).angle()[:, None]
    agreement = (upper - lower).cos().mean(1, keepdim=True)
    steadiness = ((upper - common).cos() + (lower - common).cos()).mean(1, keepdim=True) / 2
    own = bands.sum(1).angle()
    own = (bands * (bands.angle() - own[:, None]).cos().clamp(min=0)).sum(1).angle()
    steps = torch.where(agreement > steadiness + 0.02, own, common)
    phase = functional.pad(steps.cumsum(1), (1, 0))
    return signal * torch.polar(torch.ones_like(phase), -phase)[:, None, :]
