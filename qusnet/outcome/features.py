"""Texture features of one slice of a tumour."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from qusnet.errors import InputError, unknown
from qusnet.mapping.model import Model
from qusnet.mapping.windows import check_window as check_parametric_window
from qusnet.mapping.windows import window_maps
from qusnet.quantities import BACKSCATTER, MIDBAND_FIT
from qusnet.scan.digest import digest_of
from qusnet.scan.masks.mask import Mask
from qusnet.scan.prepared import Prepared
from qusnet.scan.scan import Scan
from qusnet.stats.windows import mirror
from qusnet.study.measuring.plan import MeasurePlan
from qusnet.texture.fractal import check_window, fractal_dimension, masked_moments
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
LEVELS = 3
"""Of the wavelet packets."""
_LEAST_CROP = 72  # pixels a side, which three halvings leave as wide as the default fractal window, 9
_NARROWEST_WINDOW, _WIDEST_WINDOW = 3, 255
_TINY = 1e-300  # stands in for the peak of an image of zeros

Box = tuple[slice, slice]
"""Along (depth, lines), with explicit starts and stops."""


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
        measured: Quantities that are measured in each slice, as `qusnet.measure` does.
        frequency: In hertz, that backscatter is measured at. A model holds it, so that new patients get the same.
    """

    laws: Sequence[str] = tuple(IMAGES)
    window: int = 15
    fractal_windows: Sequence[int] = (9,)
    order: int = 2
    scales: int = 8
    models: Sequence[str] = ()
    measured: Sequence[str] = ()
    frequency: float | str | None = None

    def __post_init__(self) -> None:
        for law in self.laws:
            if law not in IMAGES:
                raise unknown("law", law, IMAGES)
        for window in self.fractal_windows or [0]:  # having no window is refused as a window of 0 is
            check_window(window)
        if self.frequency is None and (names := set(self.measured) & {BACKSCATTER, MIDBAND_FIT}):
            raise InputError(f"as a feature, {min(names)} needs its frequency (--frequency, model.features.frequency)")
        check_bands(self.order, self.scales or 1)
        if not _NARROWEST_WINDOW <= self.window <= _WIDEST_WINDOW:
            raise InputError(
                f"the parametric window is {_NARROWEST_WINDOW} to {_WIDEST_WINDOW} samples, not {self.window}"
            )


class Signature(NamedTuple):
    """A band's mean fractal dimension within the tumour, and the dimension's variance over its squared mean."""

    fd: float
    lacunarity: float


def plain_column(image: str, measure: str) -> str:
    return f"plain_{image}_{measure}"


def measured_column(name: str) -> str:
    return f"measured_{name}"


def fra_column(image: str, window: int, subband: str, measure: str) -> str:
    return f"fra_{image}_w{window}_{subband}_{measure}"


def chw_column(window: int, order: int, scale: int, measure: str) -> str:
    return f"chw_w{window}_n{order}_j{scale}_{measure}"


@dataclass(frozen=True)
class TumourSlice:
    """A scan of one frame, with its (depth, lines) tumour mask. The work is done on the mask's device."""

    scan: Scan
    mask: Tensor
    settings: FeatureSettings

    @cached_property
    def _frame(self) -> Prepared:
        """As it is stored: texture is defined on every sample of a tumour, however faint."""
        return self.scan.preparation.unscreened(range(1)).to(self.mask.device)

    @property
    def _as_mask(self) -> Mask:
        return Mask(self.mask[None].cpu().numpy().astype(np.uint8), {1: "tumour"})

    @cached_property
    def digest(self) -> str:
        """Of all that the features depend on, apart from the settings."""
        return digest_of(self.scan, self._as_mask)

    @property
    def crop(self) -> Box:
        """Around the tumour, and large enough for three levels of wavelet packets if the frame is."""
        return _around(self.mask, least=_LEAST_CROP)

    def images(self, names: Sequence[str], box: Box | None = None) -> dict[str, Tensor]:
        """Parametric images within a box, or of the whole frame. Windows without an estimate take the median."""
        window = (1, self.settings.window, self.settings.window)
        check_parametric_window(window, self.scan.shape)
        rows, lines = box or (slice(0, self.scan.shape[1]), slice(0, self.scan.shape[2]))

        # Windows at the box's border see their real neighbours, as they would in a map of the whole frame.
        wide_rows, inner_rows = _widened(rows, self.settings.window // 2)
        wide_lines, inner_lines = _widened(lines, self.settings.window // 2)
        envelope = self._frame.envelope[:, wide_rows, wide_lines].contiguous()
        valid = None if self._frame.valid is None else self._frame.valid[:, wide_rows, wide_lines]

        images = {}
        for name, values in window_maps(Prepared(envelope, valid), names, window).items():
            image = values[0, inner_rows, inner_lines]
            if not image[self.mask[rows, lines]].isfinite().any():
                raise InputError("its mask covers no echoes, only padding or constant samples")
            images[name] = image.nan_to_num(float(values.nanmedian()))
        return images

    def packet_features(self, law: str) -> dict[str, float]:
        """For each of a law's images, its plain summaries and the signatures of its wavelet packets."""
        box = self.crop
        mask = self.mask[box]
        features = {}
        for name, image in self.images(IMAGES[law], box).items():
            mean, variance = masked_moments(image, mask)
            features[plain_column(name, "mean")] = float(mean)
            features[plain_column(name, "deviation")] = float(variance.sqrt())
            features |= self._subband_features(name, image, mask)
        return features

    def _subband_features(self, name: str, image: Tensor, mask: Tensor) -> dict[str, float]:
        """Of every subband, since the path through them depends on the training patients and is chosen later."""
        image, mask = _enlarged(_unit_free(image), mask)
        features = {}
        for subbands, bands in packet_levels(image, LEVELS):  # (4, 16 or 64 subbands, rows, columns)
            mask = _halved(mask)
            for window in self.settings.fractal_windows:
                for subband, signature in zip(subbands, _signatures(bands, mask, window), strict=True):
                    for measure, value in signature._asdict().items():
                        features[fra_column(name, window, subband, measure)] = value
        return features

    def harmonic_features(self) -> dict[str, float]:
        """The signature of each circular harmonic band of the Nakagami m image."""
        settings = self.settings
        image = self.images(["nakagami_m"])["nakagami_m"].float()
        box = _around(self.mask, margin=max(settings.fractal_windows) // 2)
        bands = torch.stack(list(harmonic_bands(image, settings.order, settings.scales, box)))
        features = {}
        for window in settings.fractal_windows:
            for band, signature in enumerate(_signatures(bands, self.mask[box], window)):
                order, scale = divmod(band, settings.scales)
                for measure, value in signature._asdict().items():
                    features[chw_column(window, order, scale, measure)] = value
        return features

    def measured_features(self, plan: MeasurePlan) -> dict[str, float]:
        values = {
            each.name: each.measured.estimate.value
            for each in plan.readings(self.scan, self._as_mask, self.mask.device)
        }
        if not np.isfinite(list(values.values())).all():
            raise InputError("its mask covers too few usable echoes in one of its frames to measure")
        return {measured_column(name): value for name, value in values.items()}

    def model_features(self, model: Model) -> dict[str, float]:
        """The mean and deviation within the tumour of each of a model's maps."""
        mask = self.mask.cpu().numpy()
        features = {}
        for name, values in model.predict(self.scan, device=str(self.mask.device)).items():
            inside = values[0][mask]
            if np.isnan(inside).all():
                raise InputError(f"the model gives no {name} within its mask")
            features[f"{name}_mean"] = float(np.nanmean(inside))
            features[f"{name}_deviation"] = float(np.nanstd(inside))
        return features


def _signatures(bands: Tensor, mask: Tensor, window: int) -> list[Signature]:
    """Of each of (bands, rows, columns) images, within a (rows, columns) mask."""
    mean, variance = masked_moments(fractal_dimension(bands, window), mask)
    lacunarity = variance / mean**2
    return [Signature(*pair) for pair in zip(mean.tolist(), lacunarity.tolist(), strict=True)]


def _around(mask: Tensor, margin: int = 0, least: int = 0) -> Box:
    """The mask's bounding box, widened by `margin` and to `least` pixels as far as the frame allows."""

    def span(occupied: Tensor) -> slice:
        first, last = map(int, occupied.nonzero().aminmax())
        wanted = max(last + 1 - first + 2 * margin, least)
        size = min(wanted, len(occupied))
        centred = (first + last + 1 - size) // 2
        start = min(max(centred, 0), len(occupied) - size)
        return slice(start, start + size)

    return span(mask.any(1)), span(mask.any(0))


def _widened(span: slice, margin: int) -> tuple[slice, slice]:
    """The span with a margin on each side, and where the span itself lies within that."""
    start = max(span.start - margin, 0)
    return slice(start, span.stop + margin), slice(span.start - start, span.stop - start)


def _enlarged(image: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    """To `_LEAST_CROP` pixels a side, by mirroring the image. The mask takes in none of the new pixels."""
    extra_rows, extra_lines = (max(_LEAST_CROP - size, 0) for size in mask.shape)
    image = mirror(image, (extra_rows + 1, extra_lines + 1))  # a window of n adds n - 1, with the odd one in front
    below, right = extra_rows // 2, extra_lines // 2
    return image, functional.pad(mask, (extra_lines - right, right, extra_rows - below, below))


def _halved(mask: Tensor) -> Tensor:
    """For the next level of subbands: a pixel is inside if any of its four was."""
    return functional.max_pool2d(mask[None].float(), 2, ceil_mode=True)[0] > 0


def _unit_free(image: Tensor) -> Tensor:
    """Fractal dimension ignores scale, so any image can go to single precision."""
    return (image / image.abs().max().clamp(min=_TINY)).float()
