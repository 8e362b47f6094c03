"""Texture features of one slice of a tumour."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from qusnet.errors import InputError, unknown
from qusnet.mapping.model import Model
from qusnet.mapping.windows import check_window as check_parametric_window
from qusnet.mapping.windows import window_maps
from qusnet.scan.prepared import Prepared
from qusnet.scan.scan import Scan
from qusnet.texture.fractal import check_window, fractal_dimension, masked_moments, mirror
from qusnet.texture.harmonics import check_bands, harmonic_bands
from qusnet.texture.packets import packet_levels

IMAGES = {
    "nakagami": ("nakagami_m", "nakagami_omega"),
    "rayleigh": ("rayleigh_sigma",),
    "rician": ("rician_eps", "rician_sigma"),
    "k": ("k_alpha", "k_sigma"),
    "nig": ("nig_m", "nig_omega", "nig_theta", "nig_lam"),
}
"""Each law's parametric images."""
IDENTITY = ("scan", "frame", "patient", "lesion", "label")
LEVELS = 3
_LEAST_CROP = 72
Box = tuple[slice, slice]


@dataclass(frozen=True)
class FeatureSettings:
    """Which features to compute.

    Attributes:
        laws: Laws for the wavelet-packet features and the plain summaries.
        window: Side, in samples, of the window of the parametric images.
        fractal_windows: Sides of the window of the fractal dimension; each gives its own features.
        order: Highest order of the circular harmonics.
        scales: Their number of scales; 0 leaves them out.
        models: Trained models whose maps are summarised too.
    """

    laws: Sequence[str] = tuple(IMAGES)
    window: int = 15
    fractal_windows: Sequence[int] = (9,)
    order: int = 2
    scales: int = 8
    models: Sequence[str] = ()

    def __post_init__(self) -> None:
        for law in set(self.laws) - set(IMAGES):
            raise unknown("law", law, IMAGES)
        for window in self.fractal_windows or [0]:
            check_window(window)
        check_bands(self.order, self.scales or 1)
        if not 3 <= self.window <= 255:
            raise InputError(f"the parametric window is 3 to 255 samples, not {self.window}")


def fra_column(image: str, window: int, subband: str, measure: str) -> str:
    return f"fra_{image}_w{window}_{subband}_{measure}"


def chw_column(window: int, order: int, scale: int, measure: str) -> str:
    return f"chw_w{window}_n{order}_j{scale}_{measure}"


def _signature(bands: Tensor, mask: Tensor, window: int) -> Iterator[dict[str, float]]:
    """Each band's mean fractal dimension and lacunarity within the mask."""
    mean, variance = masked_moments(fractal_dimension(bands, window), mask)
    return (
        {"fd": fd, "lacunarity": spread}
        for fd, spread in zip(mean.tolist(), (variance / mean**2).tolist(), strict=True)
    )


def _around(mask: Tensor, margin: int = 0, least: int = 0) -> Box:
    """The mask's bounding box, widened by `margin` and to `least` pixels as far as the frame allows."""
    spans = []
    for axis, length in enumerate(mask.shape):
        first, last = (int(end) for end in mask.any(1 - axis).nonzero().aminmax())
        size = min(max(last - first + 1 + 2 * margin, least), length)
        start = min(max((first + last + 1 - size) // 2, 0), length - size)
        spans.append(slice(start, start + size))
    return spans[0], spans[1]


def _unit_free(image: Tensor) -> Tensor:
    """Fractal dimension ignores scale, so any image can go to single precision."""
    return (image / image.abs().max().clamp(min=1e-300)).float()


@dataclass(frozen=True)
class Slice:
    """One frame of a scan, with its (depth, lines) tumour mask."""

    scan: Scan
    mask: Tensor
    settings: FeatureSettings

    @cached_property
    def _frames(self) -> Prepared:
        return self.scan.prepared(range(1), self.mask.device)

    @cached_property
    def digest(self) -> str:
        content = hashlib.blake2b(repr((self.scan.signal, self.scan.shape)).encode())
        content.update(self.scan.raw(slice(None)).numpy().tobytes())
        if self.scan.recorded_gain is not None:
            content.update(self.scan.recorded_gain.tobytes())
        content.update(np.packbits(self.mask.cpu().numpy()).tobytes())
        return content.hexdigest()

    @property
    def crop(self) -> Box:
        """Around the tumour, and large enough for three levels of wavelet packets if the frame is."""
        return _around(self.mask, least=_LEAST_CROP)

    def images(self, names: Sequence[str], box: Box = (slice(None), slice(None))) -> dict[str, Tensor]:
        """Parametric images within a box. Windows without an estimate take the image's median."""
        window, frames = self.settings.window, self._frames
        check_parametric_window((1, window, window), self.scan.shape)
        spans = [span.indices(length)[:2] for span, length in zip(box, self.mask.shape, strict=True)]
        wide = (slice(None), *(slice(max(first - window // 2, 0), last + window // 2) for first, last in spans))
        part = Prepared(frames.envelope[wide].contiguous(), None if frames.valid is None else frames.valid[wide])
        maps = window_maps(part, names, (1, window, window))
        rows, lines = (
            slice(first - span.start, last - span.start) for (first, last), span in zip(spans, wide[1:], strict=True)
        )
        inner = (0, rows, lines)
        if not all(values[inner][self.mask[box]].isfinite().any() for values in maps.values()):
            raise InputError("its mask covers no echoes, only padding or constant samples")
        return {name: values[inner].nan_to_num(float(values.nanmedian())) for name, values in maps.items()}

    def packet_features(self, law: str) -> dict[str, float]:
        """Every subband's signature, since the path through them is chosen later, and the plain summaries."""
        box = self.crop
        features: dict[str, float] = {}
        for name, image in self.images(IMAGES[law], box).items():
            mask = self.mask[box]
            mean, variance = masked_moments(image, mask)
            features |= {f"plain_{name}_mean": float(mean), f"plain_{name}_deviation": float(variance.sqrt())}
            extra = [max(_LEAST_CROP - size, 0) for size in mask.shape]
            image = mirror(_unit_free(image), (extra[0] + 1, extra[1] + 1))
            mask = functional.pad(mask, [part for size in extra[::-1] for part in ((size + 1) // 2, size // 2)])
            for subbands, bands in packet_levels(image, LEVELS):
                mask = functional.max_pool2d(mask[None].float(), 2, ceil_mode=True)[0] > 0
                for window in self.settings.fractal_windows:
                    for subband, signature in zip(subbands, _signature(bands, mask, window), strict=True):
                        features |= {
                            fra_column(name, window, subband, measure): value for measure, value in signature.items()
                        }
        return features

    def harmonic_features(self) -> dict[str, float]:
        settings = self.settings
        features: dict[str, float] = {}
        box = _around(self.mask, margin=max(settings.fractal_windows) // 2)
        bands = torch.stack(
            list(
                harmonic_bands(self.images(["nakagami_m"])["nakagami_m"].float(), settings.order, settings.scales, box)
            )
        )
        for window in settings.fractal_windows:
            for band, signature in enumerate(_signature(bands, self.mask[box], window)):
                features |= {
                    chw_column(window, *divmod(band, settings.scales), measure): value
                    for measure, value in signature.items()
                }
        return features

    def model_features(self, model: Model) -> dict[str, float]:
        features: dict[str, float] = {}
        for name, values in model.predict(self.scan, device=str(self.mask.device)).items():
            inside = values[0][self.mask.cpu().numpy()]
            if np.isnan(inside).all():
                raise InputError(f"the model gives no {name} within its mask")
            features |= {f"{name}_mean": float(np.nanmean(inside)), f"{name}_deviation": float(np.nanstd(inside))}
        return features
