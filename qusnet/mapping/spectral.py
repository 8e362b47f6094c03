"""Maps of attenuation and backscatter, as users ask for them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from qusnet.arrays import Array, device_for
from qusnet.errors import InputError
from qusnet.mapping.model import Model, load_model
from qusnet.mapping.pipeline import MapPipeline, stride_of
from qusnet.mapping.spectra import MODEL, SpectralSettings, SpectralSource
from qusnet.quantities import DEFAULT_SPECTRAL, SPECTRAL, bounded_by
from qusnet.scan.scan import Scan
from qusnet.scan.sizes import Size
from qusnet.spectral.reference import AnyReference, Reference, reference_from

_SHIPPED = "spectral"


@cache
def _shipped() -> Model:
    return load_model(_SHIPPED)


@dataclass(frozen=True)
class SpectralPlan:
    """How spectral quantities are estimated. `own` is the user's model, if any, and `name` its short one."""

    settings: SpectralSettings = SpectralSettings()  # noqa: RUF009
    own: Model | None = None
    name: str = _SHIPPED

    @classmethod
    def among(cls, models: Mapping[str, Model], settings: SpectralSettings) -> tuple["SpectralPlan", dict[str, Model]]:
        """With the spectral one of some models, if there is one; and the others."""
        own = {name: model for name, model in models.items() if model.is_spectral}
        if len(own) > 1 or (own and settings.method != MODEL):
            raise InputError("give one spectral model, or one classical method, at a time")
        others = {name: model for name, model in models.items() if name not in own}
        name, model = next(iter(own.items()), (_SHIPPED, None))
        return cls(settings, model, name), others

    @property
    def model(self) -> Model | None:
        """None for a classical method."""
        return (self.own or _shipped()) if self.settings.method == MODEL else None

    def wanted(self, names: Iterable[str] | None, reference: Reference | None) -> list[str]:
        """The spectral ones among some names; or the defaults, if none is named and anything calls for them."""
        named = [bounded_by(name) for name in names or () if bounded_by(name) in SPECTRAL]
        has_sheet = reference and reference.sheet.attenuation is not None and reference.scan.signal != "envelope"
        is_called_for = self.own or self.settings != SpectralSettings() or (has_sheet and names is None)
        return named or (list(DEFAULT_SPECTRAL) if is_called_for else [])

    def source(self, scan: Scan, reference: Reference | None, names: list[str], flags: bool = False) -> SpectralSource:
        network = self.model.spectral_network if self.model else None
        return SpectralSource(scan, reference, names, self.settings, network, self.name, flags)


def spectral_maps(
    scan: Scan,
    reference: AnyReference = None,
    frequency: float | str | None = None,
    *,
    names: str | Iterable[str] = DEFAULT_SPECTRAL,
    method: str = MODEL,
    model: Model | str | Path | None = None,
    window: Size | None = None,
    mask: Array | None = None,
    stride: int | tuple[int, ...] = 1,
    average: bool = False,
    flags: bool = False,
    device: str | None = None,
) -> dict[str, Array]:
    """Attenuation and backscatter on the scan's own (frames, depth, lines) grid, frame by frame, from RF or IQ.

    Args:
        scan: It must know its sampling rate, and IQ the frequency that it was demodulated at.
        reference: A `Reference`, or its YAML file.
        frequency: In hertz, that backscatter is given at. By default the reference's `fc`, or else its band's middle.
        names: ``attenuation`` in dB/cm/MHz; ``backscatter_db``, over 1/(cm sr) if the reference has a table and else
            over its own; ``backscatter_exponent``, ``midband_fit``, ``spectral_slope``, ``spectral_intercept``,
            ``scatterer_diameter`` and ``acoustic_concentration``. A model adds each one's ``_low`` and ``_high``.
        method: ``model``, or a classical one: ``difference``, ``log_difference`` or ``regularised``.
        model: In place of the shipped ``spectral``.
        window: Of a classical method, such as ``8mm`` or ``30x20wavelengths``.
        mask: Selects the samples that get a value, and does not change that value.
        stride: Keep every n-th value, along depth and lines, or along each of two or three axes.
        average: Return the mean over frames, (depth, lines).
        flags: Also return ``flags``, whose bits say why a value is NaN.
        device: Where to compute. By default a tensor's own device, and for NumPy a GPU if there is one.
    """
    if not isinstance(scan, Scan):
        raise InputError("spectra need a Scan that knows its sampling rate, as Scan(rf, fs=40e6)")
    loaded = load_model(model) if isinstance(model, str | Path) else model
    plan, others = SpectralPlan.among(
        {_SHIPPED: loaded} if loaded else {}, SpectralSettings.checked(method, window, frequency)
    )
    if others:
        raise InputError(f"{loaded!r} gives no attenuation; the shipped model that does is {_SHIPPED}")
    wanted = [bounded_by(name) for name in ([names] if isinstance(names, str) else names)]
    if not wanted:
        raise InputError(f"name at least one of {', '.join(SPECTRAL)}")
    source = plan.source(scan, reference_from(reference), wanted, flags)
    pipeline = MapPipeline(scan, [source], device_for(scan.source, device), mask, stride_of(stride), average)
    return pipeline.collect(scan.source)
