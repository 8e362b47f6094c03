"""Whatever comes in, the answer is a result or an `InputError`."""

import contextlib
import subprocess
import sys
from itertools import product

import numpy as np
import pytest
from helpers import ROOT, hk

import qusnet
from qusnet import InputError, texture

GOOD = hk((64, 40), 3)
FUNCTIONS = {
    "patch_statistics": lambda values: qusnet.patch_statistics(values, ["snr", "entropy", "hk_k", "k_alpha", "gev_k"]),
    "parametric_maps": lambda values: qusnet.parametric_maps(values, ["snr", "nakagami_m", "hk_k"]),
    "scan_maps": lambda values: qusnet.parametric_maps(qusnet.Scan(values), ["nakagami_m"]),
    "fit_distributions": lambda values: {"ks": qusnet.fit_distributions(values).ks},
    "hk_posterior": lambda values: qusnet.hk_posterior(np.ravel(values)),
    "predict": lambda values: qusnet.load_model("maps").predict(values),
    "fractal_dimension": lambda values: {"": texture.fractal_dimension(values)},
    "lacunarity": lambda values: {"": texture.lacunarity(values)},
    "circular_harmonics": lambda values: {"": texture.circular_harmonics(values)},
    "wavelet_packets": texture.wavelet_packets,
}
UNUSABLE = {
    "empty": np.zeros((0, 40)),
    "nan": np.where(GOOD > 4, np.nan, GOOD),
    "infinite": np.where(GOOD > 4, np.inf, GOOD),
    "text": np.full((64, 40), "a"),
    "number": 3.0,
}
REWRITTEN = {
    "huge": GOOD * 1e100,
    "minute": GOOD * 1e-100,
    "large single": (GOOD * 1e30).astype(np.float32),
    "half": GOOD.astype(np.float16),
    "big-endian": GOOD.astype(">f4"),
    "read-only and strided": np.broadcast_to(np.asfortranarray(GOOD), GOOD.shape),
    "list": GOOD.tolist(),
}
"""The same speckle in another form."""
OF_SPECKLE = ["patch_statistics", "parametric_maps", "scan_maps", "fit_distributions", "hk_posterior", "predict"]
NO_SPECKLE = {"zeros": 0 * GOOD, "constant": 0 * GOOD + 7, "negative": -GOOD}
ODD = {
    "tiny": GOOD[:2, :2],
    "one line": GOOD.reshape(-1, 1),
    "two values": GOOD > 1,
    "four axes": GOOD.reshape(2, 2, 16, 40),
    "huge": GOOD * 1e300,
    "minute": GOOD * 1e-300,
    "largest single": (GOOD * 1e37).astype(np.float32),
    **NO_SPECKLE,
}


NAN_IS_PADDING = {("scan_maps", "nan"), ("predict", "nan")}


@pytest.mark.parametrize(("name", "data"), sorted(set(product(FUNCTIONS, UNUSABLE)) - NAN_IS_PADDING))
def test_unusable_data_are_refused(name, data):
    with pytest.raises(InputError):
        FUNCTIONS[name](UNUSABLE[data])


@pytest.mark.parametrize("data", REWRITTEN)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_same_speckle_in_another_form_gives_the_same_result(name, data):
    gain = (
        float(np.asarray(REWRITTEN[data])[0, 0]) / GOOD[0, 0]
        if name in ("circular_harmonics", "wavelet_packets")
        else 1
    )
    found, wanted = FUNCTIONS[name](REWRITTEN[data]), FUNCTIONS[name](GOOD)
    sampling_error = 0.04 if name == "hk_posterior" else 0  # a rounded sample sends its particles along other paths
    for key, values in wanted.items():
        errors = np.abs(np.asarray(found[key]) / gain - values)
        assert np.median(errors) <= 0.01 * np.abs(values).mean() + sampling_error, key


@pytest.mark.parametrize("data", NO_SPECKLE)
@pytest.mark.parametrize("name", OF_SPECKLE)
def test_data_without_speckle_are_refused(name, data):
    with pytest.raises(InputError):
        FUNCTIONS[name](NO_SPECKLE[data])


@pytest.mark.parametrize("data", ODD)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_odd_data_give_finite_results_or_a_clear_refusal(name, data):
    with contextlib.suppress(InputError):
        results = FUNCTIONS[name](ODD[data])
        assert all(np.isfinite(values).mean() > 0.5 for values in results.values())


def test_damaged_files_under_a_cap_on_memory_and_time(tmp_path):
    result = subprocess.run(
        [sys.executable, ROOT / "tests/fuzz.py", tmp_path, "60"], capture_output=True, text=True, timeout=240
    )
    assert result.returncode == 0, result.stdout + result.stderr
