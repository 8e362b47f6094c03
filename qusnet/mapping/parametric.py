"""Maps from sliding windows, as users ask for them."""

from collections.abc import Iterable, Sequence

from qusnet.arrays import Array, device_for
from qusnet.errors import InputError
from qusnet.mapping.pipeline import MapPipeline, stride_of
from qusnet.mapping.windows import WindowSettings, WindowSource
from qusnet.scan.scan import Scan
from qusnet.scan.sizes import Size
from qusnet.spectral.reference import AnyReference, reference_from
from qusnet.stats.patches import envelope_tensor


def parametric_maps(
    scan_or_envelope: Scan | Array,
    names: str | Iterable[str],
    window: Size | None = None,
    stride: int | Sequence[int] = 1,
    mask: Array | None = None,
    *,
    min_valid: float = 0.5,
    compound: int = 1,
    average: bool = False,
    exponent: float = 1.0,
    compensate: bool = True,
    reference: AnyReference = None,
    device: str | None = None,
) -> dict[str, Array]:
    """Estimate parameters in a window centred on each sample; borders are mirrored.

    A bare envelope gets the textbook estimators and nothing else. A `Scan` also loses its baseline and the scanner's
    gain, shape parameters see it flattened, and its padding, noise and dead lines are kept out of the windows.

    Args:
        scan_or_envelope: A `Scan`, or a (depth, lines) or (frames, depth, lines) linear envelope.
        names: Statistics, such as ``nakagami_m`` or ``hk_log10_alpha``. ``flags`` gives the bits of `Flag`.
        window: Samples, or text such as ``3mm``, ``8cells`` or ``3pulses``; three sizes also span frames.
            The default is 10 x 10 measured resolution cells.
        stride: Keep every n-th window, along depth and lines, or along each of two or three axes.
        mask: Samples outside it never enter a window, nor do windows mix its labels. A 2D mask serves every frame.
        min_valid: The least fraction of a window that must be valid; otherwise its values are NaN.
        compound: Average the maps of windows 1 to n times `window`, which is then one pulse length by default.
        average: Return the mean over frames, (rows, columns).
        exponent: ``snr``, ``skewness`` and ``kurtosis`` are taken of the envelope to this power.
        compensate: Whether a Scan's gain and shading are removed.
        reference: A `Reference`, or the scan of one, whose amplitude at each depth becomes the unit.
        device: Where to compute. By default a tensor's own device, and for NumPy a GPU if there is one.

    Returns:
        Maps by name, with the input's axes.
    """
    settings = WindowSettings(window, min_valid, compound, exponent, compensate, reference_from(reference))
    data, kind, is_one_frame = scan_or_envelope, scan_or_envelope, False
    if isinstance(data, Scan):
        kind = data.source
    else:
        data = envelope_tensor(data)
        if data.ndim not in (2, 3):
            raise InputError(f"an envelope is (depth, lines) or (frames, depth, lines); got shape {tuple(data.shape)}")
        is_one_frame = data.ndim == 2
        data = data.view(-1, *data.shape[-2:])
    sources = [WindowSource(data, names, settings, mask)]
    maps = MapPipeline(data, sources, device_for(kind, device), mask, stride_of(stride), average).collect(kind)
    return {name: values[0] for name, values in maps.items()} if is_one_frame and not average else maps
