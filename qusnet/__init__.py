"""Quantitative ultrasound: envelope statistics, simulation and learned maps.

Axes are ``(frames, depth, lines)`` and units are SI throughout. NumPy in gives NumPy out; a tensor gives tensors on
its device.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from qusnet.errors import InputError as InputError
    from qusnet.mapping.model import load_model as load_model
    from qusnet.mapping.parametric import parametric_maps as parametric_maps
    from qusnet.mapping.spectral import spectral_maps as spectral_maps
    from qusnet.report.plot import plot as plot
    from qusnet.scan.load import load_scan as load_scan
    from qusnet.scan.masks.load import load_mask as load_mask
    from qusnet.scan.scan import Scan as Scan
    from qusnet.simulate.sheet_files import load_probe as load_probe
    from qusnet.spectral.reference import Reference as Reference
    from qusnet.stats.patches import patch_statistics as patch_statistics
    from qusnet.stats.posterior import hk_posterior as hk_posterior
    from qusnet.study.against.answer import against as against
    from qusnet.study.fit_regions import fit_regions as fit_regions
    from qusnet.study.fitting import fit_distributions as fit_distributions
    from qusnet.study.measure import corrected_envelope as corrected_envelope
    from qusnet.study.measure import measure as measure

__version__ = "0.2.0"

# Resolved on first use, so that `qusnet --help` does not wait for torch.
_HOMES = {
    "InputError": "errors",
    "Reference": "spectral.reference",
    "Scan": "scan.scan",
    "against": "study.against.answer",
    "corrected_envelope": "study.measure",
    "fit_distributions": "study.fitting",
    "fit_regions": "study.fit_regions",
    "hk_posterior": "stats.posterior",
    "load_mask": "scan.masks.load",
    "load_model": "mapping.model",
    "load_probe": "simulate.sheet_files",
    "load_scan": "scan.load",
    "measure": "study.measure",
    "parametric_maps": "mapping.parametric",
    "patch_statistics": "stats.patches",
    "plot": "report.plot",
    "spectral_maps": "mapping.spectral",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'qusnet' has no attribute {name!r}")
    return getattr(import_module(f"qusnet.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
