"""The scanner's gain is not tissue: shape parameters see none of it, and scale parameters keep a lesion's contrast."""

import numpy as np
import pytest
import torch
from helpers import rf_of, speckle
from scipy import ndimage

from qusnet import Scan, parametric_maps
from qusnet.scan.cell import Cell
from qusnet.scan.flatten import flattened

SHAPE, CELL = (1200, 160), (6, 2.5)
DEPTH, LINE = np.ogrid[: SHAPE[0], : SHAPE[1]]
LESION = np.hypot((DEPTH - 600) / 170, (LINE - 90) / 35)


def smooth_decibels(deviations, rms):
    noise = ndimage.gaussian_filter(np.random.default_rng(4).normal(size=SHAPE), deviations, mode="wrap")
    return rms * noise / noise.std()


DECIBELS = {
    "ends": -20 * np.exp(-LINE / 6) - 14 * np.exp((LINE - 159) / 9) + 0 * DEPTH,
    "stripes": 4.0 * (LINE % 4 == 0) + 0 * DEPTH,
    "staircase": 5.0 * (DEPTH // 170) - 0.02 * DEPTH + 0 * LINE,
    "seam": -7.0 * (DEPTH > 523) + 0 * LINE,
    "shadow": -12 * (DEPTH > 250) * np.exp(-(((LINE - 70) / 9) ** 4)),
    "shading": smooth_decibels((90, 25), 3),
}


def map_of(data, name, **options):
    return parametric_maps(Scan(data), name, (60, 25), **options)[name][0]


@pytest.mark.parametrize("fault", DECIBELS)
@pytest.mark.parametrize("scatterers", [None, 2])
def test_shape_parameters_see_no_gain(fault, scatterers):
    field = speckle(SHAPE, CELL, scatterers=scatterers)
    uneven = rf_of(field * 10 ** (DECIBELS[fault] / 20))
    wanted = map_of(rf_of(field), "nakagami_m", compensate=False)
    left_in = np.abs(map_of(uneven, "nakagami_m", compensate=False) - wanted)
    worst = left_in > np.quantile(left_in, 0.95)
    error = (map_of(uneven, "nakagami_m") - wanted)[worst].mean()
    assert abs(error) < min(0.35 * left_in[worst].mean(), 0.1)


@pytest.mark.parametrize("fault", ["ends", "staircase"])
@pytest.mark.parametrize("contrast", [-10, 8])
def test_scale_parameters_lose_the_scanners_gain_and_keep_a_lesion(fault, contrast):
    field = speckle((2, *SHAPE), CELL)[0] * 10 ** (contrast * (LESION < 1) / 20)
    found, wanted = (
        10 * np.log10(map_of(data, "nakagami_omega", compensate=compensate))
        for data, compensate in ((field * 10 ** (DECIBELS[fault] / 20), True), (field, False))
    )
    assert found[LESION < 0.6].mean() - found[LESION > 1.4].mean() == pytest.approx(contrast, abs=1)
    error = found - wanted
    assert np.ptp(np.quantile(error, [0.01, 0.99])) < 4


def test_a_flat_layer_keeps_its_contrast():
    omega = map_of(speckle(SHAPE, CELL) * np.where(abs(DEPTH - 600) < 150, 3, 1), "nakagami_omega")
    assert omega[500:700].mean() / omega[np.r_[100:400, 800:1100]].mean() == pytest.approx(9, rel=0.2)


def inverse_alpha(envelope):
    intensity = np.asarray(envelope) ** 2 + 1e-12
    return (intensity * np.log(intensity)).mean() / intensity.mean() - np.log(intensity).mean() - 1


@pytest.mark.parametrize("scatterers", [None, 15, 2, 0.4])
def test_flattening_does_not_move_a_medium_towards_dense(scatterers):
    envelope = np.abs(speckle((2, *SHAPE), CELL, scatterers=scatterers))
    for decibels in (0, smooth_decibels((120, 40), 3)):
        flat = flattened(torch.tensor(envelope * 10 ** (decibels / 20)), None, Cell(*CELL))
        assert inverse_alpha(flat) == pytest.approx(inverse_alpha(envelope), abs=0.012, rel=0.03)


def test_each_label_is_flattened_by_its_own_brightness():
    field, labels = speckle(SHAPE, CELL), 1 + (LESION < 1)
    found, wanted = (map_of(field * gain, "nakagami_m", mask=labels) for gain in (np.where(LESION < 1, 10, 1), 1))
    assert np.nanmean(np.abs(found - wanted)[abs(LESION - 1) < 0.2]) < 0.02


@pytest.mark.parametrize("cycles", [0.03, 0.22])
def test_a_drifting_baseline_is_removed(cycles):
    rf = rf_of(speckle((2400, 64), (1.6 / cycles, 2)), cycles)
    offsets = np.random.default_rng(0).normal(1, 0.3, 64) * 0.3 * 12 ** np.linspace(0, 1, 2400)[:, None]
    found, wanted = (Scan(data, "rf").survey.envelope[0, 50:-50].numpy() for data in (rf + offsets, rf))
    assert np.sqrt(np.mean((found - wanted) ** 2)) < 0.03


def test_a_reference_phantom_also_gives_the_gain_across_lines():
    gain = 10 ** (DECIBELS["ends"] / 20)
    omega = map_of(2 * gain * speckle(SHAPE, CELL), "nakagami_omega", reference=Scan(gain * speckle((3, *SHAPE), CELL)))
    np.testing.assert_allclose(omega.mean(0), 4, rtol=0.3)
