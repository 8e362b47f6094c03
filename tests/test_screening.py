"""No echo, no number: noise, rounding, fluid, dead lines and made-up lines."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import SHARED, complex_noise, hk, needs_scans, rf_of, speckle
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import interpolate

from qusnet import InputError, Scan, load_model, load_scan, parametric_maps
from qusnet.mapping.flags import Flag
from qusnet.quantities import ALPHA

SHAPE = (900, 120)
DEPTH, LINE = np.ogrid[: SHAPE[0], : SHAPE[1]]
POCKET = np.hypot((DEPTH - 300) / 130, (LINE - 45) / 26)
NOISES = {
    "white": complex_noise(SHAPE, seed=7) / 2**0.5,
    "filtered": speckle(SHAPE, (3.5, 0.5), seed=7),
    "shared by lines": speckle(SHAPE, (2.5, 3), seed=7),
}


def maps_of(scan, *names, **options):
    return {name: values[0] for name, values in parametric_maps(scan, [*names, "flags"], **options).items()}


def left_out(scan):
    return ~scan.survey.is_valid[0].numpy()


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("kind", [rf_of, np.conj])
@pytest.mark.parametrize("scatterers", [None, 1])
def test_fluid_and_the_depths_beyond_the_last_echo_give_no_number(noise, kind, scatterers):
    """Gain control lifts the noise to the tissue's own level, so only its texture tells it."""
    echoes = speckle(SHAPE, scatterers=scatterers) * (POCKET > 1) * (DEPTH < 650)
    scan = Scan(kind(echoes + NOISES[noise] * 10 ** np.minimum(-1.2 + np.maximum(DEPTH - 650, 0) / 150, 0)))
    maps = maps_of(scan, "nakagami_m", "nakagami_omega")
    silent, tissue = (POCKET < 0.8) | (DEPTH > 690), (POCKET > 1.2) & (DEPTH < 610)
    assert (maps["flags"][silent] & Flag.NOISE > 0).mean() > 0.97
    assert np.isfinite(maps["nakagami_m"][tissue]).mean() > 0.97
    assert np.isnan(maps["nakagami_omega"][maps["flags"] & Flag.NOISE > 0]).all()
    assert scan.cell.size == pytest.approx((8, 3), rel=0.15)


def test_noise_is_told_in_an_envelope_but_independent_samples_are_not_noise():
    envelope = np.abs(speckle(SHAPE) * (DEPTH < 500) + 0.05 * NOISES["white"])
    gone = left_out(Scan(envelope))
    assert gone[560:].mean() > 0.97 and not gone[:440].any()
    assert not left_out(Scan(hk(SHAPE, 2) * np.where(POCKET < 1, 0.2, 1))).any()


@settings(max_examples=15)
@given(
    cell=st.tuples(st.floats(5, 16), st.floats(1, 5)),
    scatterers=st.sampled_from([None, 4, 0.7]),
    decibels=st.floats(-18, 30),
    kind=st.sampled_from([rf_of, np.abs, np.conj]),
    gain=st.sampled_from([1e-20, 1, 1e9]),
)
def test_clean_tissue_is_kept_whatever_its_brightness(cell, scatterers, decibels, kind, gain):
    brightness = np.where(POCKET < 1, 10 ** (decibels / 20), 1) * 10 ** (-DEPTH / 900)
    assert left_out(Scan(kind(speckle(SHAPE, cell, scatterers=scatterers) * brightness) * gain)).mean() < 0.02


def test_a_cell_that_changes_with_depth_is_not_noise():
    parts = [speckle((300, 120), cell, seed) for seed, cell in enumerate([(6, 5), (7, 1.2), (9, 2)])]
    assert not left_out(Scan(rf_of(np.concatenate(parts)))).any()


def test_a_scan_of_white_noise_has_no_values():
    maps = maps_of(Scan(NOISES["white"].real), "nakagami_m")
    assert np.isnan(maps["nakagami_m"]).all() and (maps["flags"] & Flag.NOISE).all()


@pytest.mark.parametrize("decibels", [10, 25, 40])
def test_the_signal_to_noise_ratio_is_mapped(decibels):
    noise = np.random.default_rng(3).normal(size=SHAPE) * 0.5**0.5 * 10 ** (-decibels / 20)
    found = maps_of(Scan(rf_of(speckle(SHAPE)) + noise), "signal_to_noise")["signal_to_noise"]
    assert np.median(found) == pytest.approx(decibels, abs=2)
    with pytest.raises(InputError, match="needs a Scan"):
        parametric_maps(hk(SHAPE, 2), "signal_to_noise")


def test_a_scan_of_noise_finds_noise_that_looks_like_speckle(tmp_path, qusnet_command):
    noise = 0.1 * speckle((3, *SHAPE), seed=5)
    data = speckle(SHAPE) * (DEPTH < 500) + noise[0]
    assert not left_out(Scan(data)).any()
    scan = Scan(data, noise_scan=noise[1:])
    assert left_out(scan)[540:].all() and not left_out(scan)[:460].any()
    assert np.median(maps_of(scan, "signal_to_noise")["signal_to_noise"][:460]) == pytest.approx(20, abs=1)
    with pytest.raises(InputError, match="must be recorded like the scan"):
        Scan(data, noise_scan=noise[:, :400])

    np.save(tmp_path / "scan.npy", data)
    np.save(tmp_path / "noise.npy", noise[1:])
    (tmp_path / "cohort.csv").write_text("scan,noise_scan,min_snr\nscan.npy,noise.npy,6 dB\n")
    assert qusnet_command("fit", tmp_path / "cohort.csv", "--size", "whole", "--out", tmp_path / "fit")[0] == 0
    assert pd.read_csv(tmp_path / "fit/regions.csv").samples[0] == pytest.approx(500 * 120, rel=0.05)


def test_the_user_sets_how_much_noise_is_too_much():
    rf = rf_of(speckle(SHAPE)) + np.random.default_rng(3).normal(size=SHAPE) * 0.5**0.5 * 10 ** (DEPTH / 450 - 1.5)
    for min_snr in (5, 15):  # the ratio falls from 30 dB by 40 dB
        last_row = SHAPE[0] * (1 - left_out(Scan(rf, min_snr=min_snr)).mean())
        assert 30 - 40 * last_row / 900 == pytest.approx(min_snr + 1.5, abs=2)  # a faint window goes whole
    assert not left_out(Scan(rf, min_snr=-np.inf)).any()


@pytest.mark.parametrize("kind", [rf_of, np.abs, np.conj])
@pytest.mark.parametrize("step", [1, 0.003])
def test_what_rounding_distorts_is_left_out(kind, step):
    rounded = step * np.round(kind(speckle(SHAPE)) * 40 * 0.003 ** (DEPTH / 900))
    by_depth = maps_of(Scan(rounded), "nakagami_m")["nakagami_m"].reshape(18, -1)
    answered = np.isfinite(by_depth).mean(1) > 0.3
    assert answered[:5].all() and not answered[-3:].any()
    np.testing.assert_allclose(np.nanmedian(by_depth[answered], 1), 1, atol=0.15)


@pytest.mark.parametrize("cell", [(5, 2), (9, 2.5), (14, 3)])
def test_an_envelope_that_fades_into_its_steps_keeps_its_bright_part(cell):
    envelope = np.round(abs(speckle((900, 120), cell)) * 50 * 0.015 ** (np.arange(900)[:, None] / 900))
    has_echo = Scan(envelope.astype(np.uint8)).survey.is_valid[0].float()
    assert has_echo[:450].mean() > 0.98 and has_echo[750:].mean() < 0.02


@pytest.mark.parametrize("lines", [[0, 17, 18, 60], list(range(3, 120, 8))])
@pytest.mark.parametrize("decibels", [-35, -9])
def test_dead_lines_are_flagged_and_spoil_nothing(lines, decibels):
    whole = rf_of(speckle(SHAPE, scatterers=3))
    spoiled = whole.copy()
    spoiled[:, lines] = NOISES["white"].real[:, lines] * 10 ** (decibels / 20)
    maps = maps_of(Scan(spoiled), "nakagami_m")
    assert np.flatnonzero((maps["flags"] & Flag.DEAD_LINE).all(0)).tolist() == lines
    assert np.isnan(maps["nakagami_m"][:, lines]).all()
    assert np.nanmean(np.abs(maps["nakagami_m"] - maps_of(Scan(whole), "nakagami_m")["nakagami_m"])) < 0.025
    model = load_model("maps")
    found, wanted = model.predict(spoiled, flags=True), model.predict(whole)
    assert np.array_equal(np.isnan(found[ALPHA]), found["flags"] == Flag.DEAD_LINE)
    assert np.nanmean(found[ALPHA]) == pytest.approx(wanted[ALPHA].mean(), abs=0.08)


@pytest.mark.parametrize(("step", "method"), [(2, "linear"), (2, "cubic"), (4, "linear"), (2, "previous")])
@pytest.mark.parametrize("first", [0, 1])
def test_interpolated_lines_give_the_recorded_lines_numbers(step, method, first):
    recorded = rf_of(speckle((700, 65), (8, 1), scatterers=1.5))
    places = np.arange(first, 64 * step + 1) / step
    scan = Scan(np.round(3000 * interpolate.interp1d(np.arange(65), recorded, method)(places)))
    assert scan.recorded_lines.step == step
    for of in (lambda each: parametric_maps(each, ALPHA), load_model("maps").predict):
        assert np.median(of(scan)[ALPHA]) == pytest.approx(np.median(of(Scan(recorded))[ALPHA]), abs=0.06)


@pytest.mark.parametrize("places", [np.arange(0.25, 63, 0.5), np.arange(0, 63, 1 / 1.7)])
def test_lines_interpolated_between_the_recorded_ones_are_refused(places):
    data = interpolate.interp1d(np.arange(64), rf_of(speckle((700, 64), (8, 1))))(places)
    with pytest.raises(InputError, match="interpolated"):
        parametric_maps(Scan(data), "nakagami_m")
    assert np.isfinite(maps_of(Scan(data, recorded_every=1), "nakagami_m")["nakagami_m"]).all()


def test_a_window_smaller_than_the_cell_there_is_flagged():
    scan = Scan(np.concatenate([speckle((600, 120), (8, 2)), speckle((600, 120), (8, 6))]))
    small = maps_of(scan, "nakagami_m", window=(9, 3))["flags"] == Flag.SMALL_WINDOW
    assert small[750:].all() and not small[:450].any()


def test_commands_say_what_was_left_out_and_why(tmp_path, qusnet_command):
    rf = rf_of(speckle(SHAPE) * (DEPTH < 630) + 0.03 * NOISES["white"])
    rf[:, 40:43] = 0.02 * NOISES["white"].real[:, 40:43]
    np.save(tmp_path / "scan.npy", rf)
    lines = {line[:19].strip(): line[19:] for line in qusnet_command("info", tmp_path / "scan.npy")[1].splitlines()}
    assert float(lines["noise"].partition("%")[0]) == pytest.approx(29, abs=2) and lines["dead lines"].startswith(
        "2.50"
    )

    assert qusnet_command("map", tmp_path / "scan.npy", "--model", "maps", "--out", tmp_path)[0] == 0
    flagged = json.loads((tmp_path / "scan/settings.json").read_text())["flagged"]["whole scan"]
    assert (flagged["noise"], flagged["dead_line"]) == pytest.approx((0.29, 0.025), rel=0.07)
    assert "holds no echo above the noise" in (tmp_path / "scan/report.html").read_text()
    assert qusnet_command("map", tmp_path / "scan.npy", "--min-snr", "off", "--out", tmp_path / "all")[0] == 0
    assert np.isfinite(np.load(tmp_path / "all/scan/maps.npz")["nakagami_m"]).all()


@needs_scans
@pytest.mark.parametrize(
    ("name", "facts", "tissue", "silent"),
    [
        ("bk-phantom/BkCurvilinearRfData.igs.mhd", {}, np.s_[300:700, 150:210], np.s_[450:700, 50:90]),
        ("ultrasonix-plus/UltrasonixLinearRfData.igs.mha", {"signal": "rf"}, np.s_[100:500], np.s_[900:]),
        ("ex-vivo/EyeRoundOverChuck_5.0MHz_20V.mha", {}, np.s_[300:900], np.s_[1500:, 180:]),
    ],
)
def test_real_water_and_noise(name, facts, tissue, silent):
    gone = left_out(load_scan(SHARED / "scans" / name, **facts))
    assert gone[tissue].mean() < 0.02 and gone[silent].mean() > 0.95
