import numpy as np
import pytest
import torch
from helpers import REFERENCE, hk, speckle
from scipy import ndimage, special

from qusnet import hk_posterior, patch_statistics
from qusnet.simulate.random import Streams
from qusnet.simulate.tissue import correlated_hk
from qusnet.stats import rsk, xu
from qusnet.stats.hk_theory import limit_m


def theory_xu(alpha, k):
    """X and U by plain quadrature over ln Z."""
    g = alpha * k**2 / 2
    t = np.arange(np.log(g) - 30, np.log(alpha + 12 * np.sqrt(alpha) + 40), 0.05)
    z = np.exp(t)
    weights = 0.05 * np.exp(alpha * t - z - special.gammaln(alpha))
    return (2 * alpha + weights @ ((1 - z) * np.exp(-g / z))) / (g + alpha), np.log(
        g / (g + alpha)
    ) + weights @ special.exp1(g / z)


def invert_xu(x, u):
    x, u = torch.tensor([x, u], dtype=torch.float64)[:, None]
    log10_alpha, scaled_k = (
        xu._interpolate(x, u, xu._table(name, x.device, x.dtype)).item() for name in ("log10_alpha", "k")
    )
    return 10**log10_alpha, scaled_k / x.item() ** 0.5


@pytest.mark.parametrize("case", REFERENCE["hk_theory"], ids=lambda case: f"{case['alpha']}-{case['k']}")
def test_reference_theory(case):
    alpha, k = invert_xu(case["X"], case["U"])
    assert (alpha, k) == (pytest.approx(case["alpha"], rel=1e-2), pytest.approx(case["k"], abs=0.012))
    assert limit_m(torch.tensor(case["alpha"]).log10(), torch.tensor(float(case["k"]))).item() == pytest.approx(
        case["m_mle"], rel=2e-3
    )

    statistics = [value for exponent in ("0.72", "0.88") for value in case["rsk"][exponent].values()]
    found = rsk.invert(torch.tensor([statistics], dtype=torch.float64))
    on_grid = case["alpha"] in (0.1, 1, 10, 100)  # between grid points, a small k is barely determined
    assert found["log10_alpha"].item() == pytest.approx(np.log10(case["alpha"]), abs=0.011)
    assert found["k"].item() == pytest.approx(case["k"], abs=0.011 if on_grid or case["k"] > 0.3 else 0.06)


def test_xu_round_trips_over_its_whole_range():
    random = np.random.default_rng(0)
    for alpha, k in zip(10 ** random.uniform(-1, 2, 300), random.uniform(0.1, 3, 300), strict=True):
        assert invert_xu(*theory_xu(alpha, k)) == (pytest.approx(alpha, rel=1e-2), pytest.approx(k, abs=0.01))


def test_xu_flags_its_bounds():
    random = np.random.default_rng(0)
    samples = np.stack(
        [hk(4000, 0.02), np.sqrt(random.gamma(0.5, size=4000)), np.sqrt(random.uniform(size=4000)), hk(4000, 2, 1.5)]
    )
    found = patch_statistics(samples, ["hk_alpha", "hk_k", "hk_at_bound", "x_statistic"])
    assert list(found["hk_at_bound"]) == [True, True, True, False]
    assert found["hk_alpha"][:3] == pytest.approx([0.1, 1 / (found["x_statistic"][1] - 1), 100], rel=1e-3)
    assert list(found["hk_k"][:2]) == [0, 0]


def test_rsk_agrees_with_exact_distances_to_the_level_curves():
    samples, theory = hk((12, 1000), np.logspace(-0.5, 1, 12)[:, None], np.linspace(2, 0.5, 12)[:, None]), rsk.theory()
    found = patch_statistics(samples, ["hk_rsk_log10_alpha", "hk_rsk_k"])
    statistics = [
        values
        for exponent in rsk.EXPONENTS
        for values in patch_statistics(samples, ["snr", "skewness", "kurtosis"], exponent).values()
    ]
    gaps = []
    for index, own in enumerate(np.transpose(statistics)):
        sides = [table > value for table, value in zip(theory, own, strict=True)]
        cost = sum(
            (ndimage.distance_transform_edt(side) + ndimage.distance_transform_edt(~side) - 0.5) ** 2
            for side in sides
            if 0 < side.mean() < 1
        )
        row, column = np.unravel_index(cost.argmin(), cost.shape)
        gaps.append(
            np.hypot(
                rsk.LOG10_ALPHA[row] - found["hk_rsk_log10_alpha"][index], rsk.K[column] - found["hk_rsk_k"][index]
            )
        )
    assert np.median(gaps) < 0.04


def covered(posterior, truth):
    return np.mean((posterior["hk_log10_alpha_low"] <= truth) & (truth <= posterior["hk_log10_alpha_high"]))


def test_posterior_beats_xu_with_an_honest_interval():
    random = np.random.default_rng(0)
    truth = random.uniform(-0.3, 1.3, 200)
    samples = hk((200, 1024), 10 ** truth[:, None], (random.uniform(0, 1.25, 200) * 10 ** (truth / 2))[:, None])
    posterior = hk_posterior(samples, log10_alpha=(-0.3, 1.3), k=(0, 1.25), k_per_root_alpha=True)
    error = np.median(np.abs(posterior["hk_log10_alpha"] - truth))
    assert error < 0.075 < np.median(np.abs(patch_statistics(samples, "hk_log10_alpha")["hk_log10_alpha"] - truth))
    assert 0.84 <= covered(posterior, truth) <= 0.96
    assert posterior["effective_samples"] == pytest.approx(1024)


def test_posterior_interval_holds_on_correlated_speckle():
    random = np.random.default_rng(1)
    truth, k = torch.tensor(np.stack([random.uniform(-1, 2, 150), random.uniform(0, 3, 150)]), dtype=torch.float32)[
        ..., None, None
    ]
    regions = correlated_hk(Streams(list(range(150))), truth.expand(-1, 160, 60), k, (6.0, 2.5)).abs().numpy()
    posterior = hk_posterior(regions)
    assert 0.84 <= covered(posterior, truth.numpy().ravel()) <= 0.96


def test_effective_samples_do_not_grow_with_oversampling():
    field = np.abs(speckle((4, 640, 120), (16, 6)))
    fine, coarse = (hk_posterior(values)["effective_samples"].mean() for values in (field, field[:, ::4, ::2]))
    assert fine < 1.5 * coarse < 0.5 * field[0, ::4, ::2].size
