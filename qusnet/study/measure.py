"""A region's numbers, as users ask for them."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd
import torch

from qusnet.arrays import Array, device_for, like
from qusnet.mapping.model import Model, load_model
from qusnet.mapping.spectra import MODEL, SpectralSettings
from qusnet.mapping.windows import WindowSettings
from qusnet.scan.chunks import frame_runs
from qusnet.scan.reference import flat_by_label, gain_for
from qusnet.scan.scan import Scan
from qusnet.scan.sizes import Size
from qusnet.simulate.sheet import Sheet
from qusnet.simulate.sheet_files import load_probe
from qusnet.spectral.reference import AnyReference, reference_from
from qusnet.study.measuring.plan import MeasurePlan
from qusnet.study.measuring.table import measure_entries, records_of, table_of
from qusnet.study.sources import AnyMask, entries_for, mask_for, with_failures


def measure(
    scan: Scan | Array | str | Path,
    mask: AnyMask = None,
    names: str | Iterable[str] | None = None,
    *,
    per_frame: bool = False,
    model: Model | str | Path | None = None,
    probe: Sheet | str | Path | None = None,
    estimator: str = "best",
    window: Size | None = None,
    exponent: float = 1.0,
    compensate: bool = True,
    reference: AnyReference = None,
    frequency: float | str | None = None,
    spectral_method: str = MODEL,
    spectral_window: Size | None = None,
    device: str | None = None,
) -> pd.DataFrame:
    """Measure quantities in each region of a scan or a cohort, on corrected samples and with 90% intervals.

    Args:
        scan: A `Scan`, an array to make one from, a scan's file, or a cohort's table.
        mask: Regions: a `Mask`, an array of labels, or anything that `load_mask` takes. By default all that is valid.
        names: Any quantities that can be mapped. By default the model's, or else ``nakagami_m`` and
            ``hk_log10_alpha``.
        per_frame: Give each frame its own rows. Otherwise frames are pooled, and count by how independent they are.
        model: Its outputs are measured as the means of its maps.
        probe: Anything that `load_probe` takes. It adds ``scatterer_density``.
        estimator: Of the HK parameters: ``best``, ``posterior`` (without the ``maps`` model) or ``xu``.
        window: For the few quantities that are the mean of a sliding window's map, such as ``entropy``.
        exponent: ``snr``, ``skewness`` and ``kurtosis`` are taken of the envelope to this power.
        compensate: Whether the scanner's gain and shading are removed.
        reference: A `Reference`, its file or its scan, whose amplitude becomes the unit. If it knows its attenuation,
            it adds ``attenuation`` and ``backscatter_db`` to the default names. It outranks a cohort's own.
        frequency: With the next two, as `frequency`, `method` and `window` of `spectral_maps`.
        spectral_method: ``model``, ``difference``, ``log_difference`` or ``regularised``.
        spectral_window: Of a classical method.
        device: Where to compute. By default a tensor's own device, and otherwise a GPU if there is one.

    Returns:
        One row per region and quantity: `region`, `quantity`, `value`, `low`, `high`, `unit`, `method`, `left_out`,
        `clipped`, `frames`, `samples` and `effective_samples`, after a cohort's own columns. A cohort's bad rows are
        left out with a warning, and listed in ``attrs["failures"]``.
    """
    loaded = load_model(model) if isinstance(model, str | Path) else model
    models = {Path(loaded.name).stem or "model": loaded} if loaded else {}
    windows = WindowSettings(window, exponent=exponent, compensate=compensate, reference=reference_from(reference))
    sheet = None if probe is None else load_probe(probe)
    spectral = SpectralSettings.checked(spectral_method, spectral_window, frequency)
    plan = MeasurePlan.checked(names, models, estimator, per_frame, windows, sheet, spectral)
    if isinstance(scan, str | Path):
        found = measure_entries(entries_for(scan, mask), plan, device_for(None, device))
        return with_failures(found.table, found.failures)
    scan = scan if isinstance(scan, Scan) else Scan(scan)
    return table_of(records_of(scan, mask_for(scan, mask), plan, device_for(scan.source, device)))


def corrected_envelope(scan: Scan, mask: AnyMask = None, *, device: str | None = None) -> Array:
    """The (frames, depth, lines) amplitudes that shape parameters see, for statistics of your own.

    They lack the scanner's gain and the uneven brightness within each of the mask's labels. Padding, noise, dead lines
    and all that lies outside the mask are NaN.
    """
    labels, where = mask_for(scan, mask), device_for(scan.source, device)
    runs = frame_runs(scan.shape, where)
    flat = [
        flat_by_label(scan, scan.prepared(run, where).divided_by(gain_for(scan)), labels, run).cpu() for run in runs
    ]
    return like(scan.source, torch.cat(flat))
