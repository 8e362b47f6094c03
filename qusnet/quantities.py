"""The one table of what can be mapped or measured."""

import math
from dataclasses import dataclass, replace
from typing import Any

ALPHA = "hk_log10_alpha"
DEFAULT_QUANTITIES = ("nakagami_m", ALPHA)
"""What is mapped or measured unless others are named."""
P_FDS = "p_fds"
DENSITY = "scatterer_density"
"""Alpha over the beam's volume. See `is_uncounted`."""
ATTENUATION, BACKSCATTER, EXPONENT = "attenuation", "backscatter_db", "backscatter_exponent"
MIDBAND_FIT, SPECTRAL_SLOPE, INTERCEPT = "midband_fit", "spectral_slope", "spectral_intercept"
DIAMETER, CONCENTRATION = "scatterer_diameter", "acoustic_concentration"
OF_FORM_FACTOR = (DIAMETER, CONCENTRATION)
DEFAULT_SPECTRAL = (ATTENUATION, BACKSCATTER)
SPECTRAL = (*DEFAULT_SPECTRAL, EXPONENT, MIDBAND_FIT, SPECTRAL_SLOPE, INTERCEPT, *OF_FORM_FACTOR)
"""What comes from spectra over a reference's."""
FLAGS = "flags"
"""The map of `qusnet.mapping.flags.Flag` bits."""
SIGNAL_TO_NOISE = "signal_to_noise"
"""The echo's power over the noise's, as opposed to `snr`, which is the speckle's mean over its deviation."""
LOW, HIGH = "_low", "_high"
"""What a name ends with if it bounds that quantity's 90% interval."""
ENDINGS = ("", LOW, HIGH)
"""Of the names of an estimate and its bounds."""
_LOG_AMPLITUDE = "ln amplitude"
_UNITS_OF_GAIN = {1: "amplitude", 2: "amplitude²"}


@dataclass(frozen=True)
class Quantity:
    """How a value is shown, and what it depends on.

    Attributes:
        label: For axes and headings.
        gain_power: The value is proportional to this power of the scanner's gain. Its unit is then the scan's own.
        own_unit: Of any other value, if it has one. Gain shifts a value in ln amplitude, and leaves the rest alone.
        limits: Of its colours, so that pictures compare; without them each picture spans its own values.
        answers: What a network may answer: a little more than simulated scenes span, with amplitudes in units of the
            frame's mean. Anything beyond that is extrapolation.
        short: Its name within the names of training scores, if not its own.
        least_ratio: Above 1, its colours are logarithmic and span at least this, so that a uniform map looks so.
        least_span: Likewise for colours that are linear: the least difference between their ends.
    """

    label: str
    gain_power: int = 0
    own_unit: str = ""
    limits: tuple[float, float] | None = None
    answers: tuple[float, float] = (-math.inf, math.inf)
    short: str = ""
    least_ratio: float = 1.0
    least_span: float = 0.0

    @property
    def unit(self) -> str:
        """Empty for a pure number."""
        return self.own_unit or _UNITS_OF_GAIN.get(self.gain_power, "")

    @property
    def is_scale(self) -> bool:
        """Whether gain changes it."""
        return self.gain_power != 0 or self.own_unit == _LOG_AMPLITUDE

    @property
    def heading(self) -> str:
        return f"{self.label} ({self.unit})" if self.unit else self.label


_ALPHA_LIMITS = (-0.7, 1.7)  # from very sparse to fully developed speckle
_ATTENUATION_LIMITS = (0, 1.5)  # from fluid to a very fatty liver, or muscle
_M_LIMITS = (0.2, 1.4)  # developed speckle is 1, and tissue is seldom much above

QUANTITIES: dict[str, Quantity] = {
    P_FDS: Quantity("probability of fully developed speckle", limits=(0, 1), answers=(0, 1)),
    SIGNAL_TO_NOISE: Quantity("echo over noise", own_unit="dB", limits=(-10, 50)),
    DENSITY: Quantity("effective scatterer density", own_unit="1/mm³", least_ratio=30),
    ATTENUATION: Quantity("attenuation", own_unit="dB/cm/MHz", limits=_ATTENUATION_LIMITS),
    BACKSCATTER: Quantity("backscatter", own_unit="dB", least_span=20),
    EXPONENT: Quantity("backscatter's exponent of frequency", least_span=3),
    MIDBAND_FIT: Quantity("midband fit", own_unit="dB", least_span=20),
    SPECTRAL_SLOPE: Quantity("spectral slope", own_unit="dB/MHz", least_span=2),
    INTERCEPT: Quantity("spectral intercept", own_unit="dB", least_span=20),
    DIAMETER: Quantity("effective scatterer diameter", own_unit="m", least_ratio=4),
    CONCENTRATION: Quantity("acoustic concentration", own_unit="dB over 1/cm³", least_span=30),
    "snr": Quantity("SNR"),
    "skewness": Quantity("skewness"),
    "kurtosis": Quantity("kurtosis"),
    "entropy": Quantity("entropy", own_unit="nats"),
    "t_statistic": Quantity("T statistic"),
    "t_statistic_moment": Quantity("T statistic (moment m)"),
    "x_statistic": Quantity("X statistic"),
    "u_statistic": Quantity("U statistic"),
    "nakagami_m": Quantity("Nakagami m", limits=_M_LIMITS, answers=(0.05, 5), short="m"),
    "nakagami_m_moment": Quantity("Nakagami m (moments)", limits=_M_LIMITS),
    "nakagami_omega": Quantity("Nakagami Ω", gain_power=2),
    "rayleigh_sigma": Quantity("Rayleigh sigma", gain_power=1),
    ALPHA: Quantity("HK log10 alpha", limits=_ALPHA_LIMITS, answers=(-1.5, 2.2), short="log10_alpha"),
    "hk_alpha": Quantity("HK alpha"),
    "hk_k": Quantity("HK k", answers=(0, 5), short="k"),
    "hk_kappa": Quantity("HK kappa"),
    "hk_sigma": Quantity("HK sigma", gain_power=1, answers=(0, 1e3), short="sigma"),
    "hk_eps": Quantity("HK eps", gain_power=1),
    "hk_at_bound": Quantity("HK estimate on a bound"),
    "hk_rsk_log10_alpha": Quantity("HK log10 alpha (RSK)", limits=_ALPHA_LIMITS),
    "hk_rsk_k": Quantity("HK k (RSK)"),
    "hk_rsk_at_bound": Quantity("RSK estimate on a bound"),
    "normal_mu": Quantity("normal mu", gain_power=1),
    "normal_sigma": Quantity("normal sigma", gain_power=1),
    "lognormal_mu": Quantity("lognormal mu", own_unit=_LOG_AMPLITUDE),
    "lognormal_sigma": Quantity("lognormal sigma"),
    "loglogistic_mu": Quantity("loglogistic mu", own_unit=_LOG_AMPLITUDE),
    "loglogistic_sigma": Quantity("loglogistic sigma"),
    "weibull_shape": Quantity("Weibull shape"),
    "weibull_scale": Quantity("Weibull scale", gain_power=1),
    "gamma_a": Quantity("gamma a"),
    "gamma_b": Quantity("gamma b", gain_power=1),
    "gev_k": Quantity("GEV k"),
    "gev_mu": Quantity("GEV mu", gain_power=1),
    "gev_sigma": Quantity("GEV sigma", gain_power=1),
    "generalized_gamma_a": Quantity("generalized gamma a"),
    "generalized_gamma_b": Quantity("generalized gamma b", gain_power=1),
    "generalized_gamma_c": Quantity("generalized gamma c"),
    "rician_eps": Quantity("Rician eps", gain_power=1),
    "rician_sigma": Quantity("Rician sigma", gain_power=1),
    "k_alpha": Quantity("K alpha"),
    "k_sigma": Quantity("K sigma", gain_power=1),
    "nig_m": Quantity("NIG m"),
    "nig_omega": Quantity("NIG Ω", gain_power=2),
    "nig_theta": Quantity("NIG theta"),
    "nig_lam": Quantity("NIG lambda"),
}
_BOUNDS = {LOW: "5% bound", HIGH: "95% bound"}


def is_uncounted(low: Any, high: Any) -> Any:
    """Where densities with those bounds are too sparse or too developed to count, so that a value is only a bound."""
    return (low == 0) | (high == math.inf)


def bounded_by(name: str) -> str:
    """The quantity that a name estimates or bounds."""
    return name.removesuffix(LOW).removesuffix(HIGH)


def quantity_of(name: str) -> Quantity:
    """A name's entry. A bound has that of its quantity, and a name that the table lacks is its own label."""
    if name in QUANTITIES:
        return QUANTITIES[name]
    bounded = bounded_by(name)
    if bounded != name:
        quantity = quantity_of(bounded)
        return replace(quantity, label=f"{quantity.label}, {_BOUNDS[name.removeprefix(bounded)]}")
    return Quantity(name.replace("_", " "))
