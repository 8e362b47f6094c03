import math

import numpy as np
import pytest
import torch
from helpers import complex_noise, hk, speckle
from scipy import optimize, special, stats

from qusnet.nets.blocks import Refocus, over_flips
from qusnet.nets.deeplab import DeepLab
from qusnet.nets.fused import FEATURES, FusedClassifier, patch_features
from qusnet.nets.heads import HEADS
from qusnet.nets.speckle_inputs import SpeckleInputs, speckle_inputs

BLOCK_SAMPLES = 16
FILTERS = 2


@torch.no_grad()
def inputs_of(signal, **others):
    """SpeckleNet's inputs for (batch, depth, lines) NumPy frames."""
    signal = torch.tensor(signal).to(torch.complex64 if np.iscomplexobj(signal) else torch.float32)
    batch = {"signal": signal, "sampling": torch.tensor([2.0, 1.5]).expand(len(signal), 2), **others}
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        refocus = Refocus(FILTERS, size=(3, 9), samples_per_cell=2.0)
    return speckle_inputs(batch, refocus)


def by_block(frames, size=4):
    """(batch, depth, lines) -> (batch, rows, columns, samples of a block)."""
    batch, depth, lines = frames.shape
    blocks = frames.reshape(batch, depth // size, size, lines // size, size).swapaxes(2, 3)
    return blocks.reshape(batch, depth // size, lines // size, size**2)


def test_inputs_of_rayleigh_speckle_have_their_closed_forms():
    """Each of n exponential intensities, over their sum, is Beta(1, n - 1), which gives the means at a finite n."""
    n = BLOCK_SAMPLES
    inputs = inputs_of(np.abs(complex_noise((1, 512, 512))))
    u = special.digamma(1) - special.digamma(n) + math.log(n)
    x = 1 - 1 / n
    amplitude_over_rms = math.sqrt(n) * (n - 1) * special.beta(1.5, n - 1)
    assert inputs.u.mean().item() == pytest.approx(u, abs=0.006)
    assert inputs.x.mean().item() == pytest.approx(x, abs=0.008)
    assert inputs.amplitude_ratio.mean().item() == pytest.approx(4 * amplitude_over_rms - 3.5, abs=0.004)


def test_block_moments_are_those_of_the_valid_samples():
    envelope = hk((2, 24, 32), alpha=3) + 0.1  # clear of the floor under the logarithms
    valid = np.random.default_rng(0).random(envelope.shape) < 0.7
    inputs = inputs_of(np.where(valid, envelope, 50), valid=torch.tensor(valid))

    intensity = by_block(np.where(valid, envelope**2, np.nan))
    mean = np.nanmean(intensity, -1)
    mean_log = np.nanmean(np.log(intensity), -1)
    x = np.nanmean(intensity * np.log(intensity), -1) / mean - mean_log
    np.testing.assert_allclose(inputs.u[:, 0], mean_log - np.log(mean), atol=1e-3)
    np.testing.assert_allclose(inputs.x[:, 0], x, atol=1e-3)
    np.testing.assert_allclose(inputs.log_x[:, 0], np.log(x + 0.05), atol=1e-3)
    np.testing.assert_allclose(inputs.valid_share[:, 0], by_block(valid).mean(-1))


def test_levels_are_relative_to_their_neighbourhoods():
    """One block is brighter by 3 in ln I, so each of the nine blocks around it has a local level higher by 1/3."""
    envelope = np.ones((1, 64, 64))
    envelope[:, 32:36, 32:36] = math.exp(3 / 2)
    inputs = inputs_of(envelope)
    local_level = 3 / 9
    level = 3 - local_level
    wanted = {
        "level": level,
        "near_contrast": 0,
        "far_contrast": local_level * (1 - 9 / 81),
        "log_contrast": 3 * (1 - 1 / 25) / 2,
        "quarter_logs": level / 4,
        "quarter_amplitudes": math.exp(level / 2),
    }
    for name, value in wanted.items():
        np.testing.assert_allclose(getattr(inputs, name)[0, :, 8, 8], value, atol=1e-4, err_msg=name)
    assert inputs.near_contrast[0, 0, 8, 9].item() == pytest.approx(local_level * (1 - 6 / 9), abs=1e-4)


@pytest.mark.parametrize("gain", [1e-6, 1e6])
def test_no_input_depends_on_gain(gain):
    signal = speckle((1, 64, 64), (2, 2), scatterers=3)
    torch.testing.assert_close(inputs_of(signal * gain)._asdict(), inputs_of(signal)._asdict(), atol=2e-3, rtol=0)


def test_only_frames_with_a_phase_have_views():
    inputs = inputs_of(speckle((2, 64, 64), (2, 2), scatterers=0.5), has_phase=torch.tensor([False, True]))
    for views in (inputs.view_levels, inputs.view_u, inputs.view_x):
        assert views.shape == (2, 2 + FILTERS, 16, 16)
        assert not views[0].any() and views[1].all()
    assert inputs.has_phase[:, 0, 0, 0].tolist() == [0, 1]
    assert (inputs.view_u[1] < 0).all() and (inputs.view_x[1] > 0).all()  # by Jensen's inequality


def test_whitening_makes_the_samples_of_a_block_more_independent():
    """Independent samples have an X of 1 - 1/n, and correlated ones less."""
    inputs = inputs_of(speckle((1, 256, 256), (2, 2)))
    gentle, strong = inputs.view_x[0, :2].mean((1, 2))
    assert inputs.x.mean() + 0.03 < gentle < strong < 1 - 1 / BLOCK_SAMPLES + 0.01


def test_stacked_inputs_keep_their_order_and_are_zero_where_nothing_is_valid():
    valid = torch.ones(1, 32, 32, dtype=torch.bool)
    valid[:, :8] = False
    inputs = inputs_of(speckle((1, 32, 32), (2, 2)), valid=valid)
    channels = inputs.stacked()[0]
    assert len(channels) == SpeckleInputs.channels(FILTERS)
    assert not channels[:, :2].any()
    assert torch.equal(channels[1, 2:], inputs.u[0, 0, 2:])
    assert channels[-3:, 4, 4].tolist() == pytest.approx([math.log(2), math.log(1.5), 1])


def features_by_numpy(envelope, exponent):
    samples = envelope.ravel()
    intensity = samples**2
    counts, _ = np.histogram(intensity, 100)
    u = np.log(intensity).mean() - np.log(intensity.mean())
    m = optimize.brentq(lambda m: np.log(m) - special.digamma(m) + u, 0.01, 100)
    as_gamma = stats.gamma.logpdf(intensity, m, scale=intensity.mean() / m).sum()
    as_exponential = stats.expon.logpdf(intensity, scale=intensity.mean()).sum()
    return {
        "R": np.mean(samples**exponent) / np.std(samples**exponent),
        "S": stats.skew(samples**exponent),
        "entropy": stats.entropy(counts),
        "T": 2 * (as_gamma - as_exponential),
    }


@pytest.mark.parametrize("exponent", [0.5, 1.8])
def test_patch_features_match_numpy(exponent):
    patches = np.stack([hk((64, 32), alpha=0.7), hk((64, 32), alpha=3, seed=1), hk((64, 32), alpha=20, k=2, seed=2)])
    found = patch_features(torch.tensor(patches).float(), exponent)
    for patch, row in zip(patches, found, strict=True):
        by_name = dict(zip(FEATURES, row.tolist(), strict=True))
        assert by_name == pytest.approx(features_by_numpy(patch, exponent), rel=2e-3)


def test_refocus_is_a_complex_correlation_with_filters_of_unit_energy():
    refocus = Refocus(FILTERS, size=(3, 5), samples_per_cell=2.0)
    signal = complex_noise((3, 5))
    real, imaginary = refocus.weight.detach().numpy()
    kernels = real + 1j * imaginary
    wanted = np.abs((kernels * signal).sum((1, 2))) ** 2 / (np.abs(kernels) ** 2).sum((1, 2))
    at_centre = refocus(torch.tensor(signal).cfloat()[None])[0, :, 1, 2]
    np.testing.assert_allclose(at_centre.detach(), wanted, atol=1e-4)


def test_reflections_reach_each_corner_and_conjugate_along_depth():
    signal = complex_noise((1, 3, 4))
    batch = {"signal": torch.tensor(signal), "sampling": torch.tensor([[1.0, 2.0]])}
    found = over_flips(lambda seen: seen["signal"][:, 0, 0] * seen["sampling"][:, 0], batch)
    top_corners, bottom_corners = signal[0, [0, -1]][:, [0, -1]].sum(1)
    assert found.item() == pytest.approx((top_corners + bottom_corners.conj()) / 4)


def test_fusion_starts_as_the_mean_of_its_branches_and_is_outdated_by_them():
    network = FusedClassifier(widths=(4, 4)).eval()
    inputs = network.prepare({"signal": torch.tensor(hk((6, 32, 16), alpha=2)).float()})
    for stage in network.stages:
        network.observe(stage, [inputs])
        network.mark_trained(stage)
    torch.testing.assert_close(network(inputs), (network(inputs, "cnn") + network(inputs, "mlp")) / 2)
    scaled = network.parts["mlp"].hidden[0](inputs["features"])
    assert scaled.amin(0).tolist() == [0] * 4 and scaled.amax(0).tolist() == [1] * 4

    network.mark_trained("cnn")
    assert network.trained == ("cnn", "mlp")


def test_deeplab_fills_gaps_with_the_frames_own_samples():
    envelope = torch.tensor(hk((1, 32, 32), alpha=2)).float()
    valid = torch.ones_like(envelope, dtype=torch.bool)
    valid[:, 10:20] = False
    with torch.device("meta"):
        network = DeepLab("mobilenet_v3_large")
    inputs = network.prepare({"signal": envelope * valid, "valid": valid})
    image = inputs["image"]
    torch.testing.assert_close((image * inputs["unit"])[valid], envelope[valid])
    assert torch.isin(image[~valid], image[valid]).all()
    assert len(image[~valid].unique()) == (~valid).sum()


def test_candidates_keep_their_order_since_the_first_of_equals_wins():
    assert list(HEADS["bayes"].candidates()) == [{}]
    svm = [(settings["C"], settings["gamma"]) for settings in HEADS["svm"].candidates()]
    assert svm == [(c, gamma) for c in (0.1, 1, 10, 100) for gamma in (0.1, 1, 10)]
