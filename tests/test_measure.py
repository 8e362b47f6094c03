"""A region's numbers: their values, their intervals, and the table that holds them."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import SHARED, exact_m, hk, needs_scans, rf_of, speckle
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import qusnet
from qusnet import InputError, Scan, measure
from qusnet.simulate.random import Streams
from qusnet.simulate.tissue import correlated_hk
from qusnet.stats.catalogue import catalogue
from qusnet.stats.frame_pairs import octaves_of
from qusnet.study.measuring.plan import MeasurePlan

M, ALPHA = "nakagami_m", "hk_log10_alpha"
SPARSE = speckle((8, 256, 96), cell=(5, 2.5), scatterers=2).astype(np.complex64)


def one(scan, name, mask=None, **options):
    (row,) = measure(scan, mask, name, **options).itertuples()
    return row


def tiles(shape, size, gap):
    """As many labels of that size as fit."""
    labels = np.zeros(shape, np.uint8)
    corners = [
        (r, c) for r in range(0, shape[0] - size[0], size[0] + gap) for c in range(0, shape[1] - size[1], size[1] + gap)
    ]
    for label, (row, line) in enumerate(corners, 1):
        labels[row : row + size[0], line : line + size[1]] = label
    return labels


def test_uncorrected_values_are_the_textbook_estimates_of_each_region():
    envelope = np.hstack([hk((120, 50), alpha=1), 3 * hk((120, 50), alpha=20)])
    labels = np.broadcast_to(np.where(np.arange(100) < 50, 1, 2), envelope.shape)
    table = measure(Scan(envelope, "envelope"), labels, [M, "snr", "nakagami_omega"], compensate=False)
    for label, samples in (("label 1", envelope[:, :50]), ("label 2", envelope[:, 50:])):
        own = table[table.region == label]
        wanted = [exact_m(samples), samples.mean() / samples.std(), np.mean(samples**2)]
        np.testing.assert_allclose(own.value, wanted, rtol=1e-5)
        assert list(own.unit) == ["", "", "amplitude²"] and set(own.samples) == {6000}
    assert (table.low < table.value).all() and (table.value < table.high).all()


@pytest.mark.parametrize(("own", "around"), [(0.7, 30), (30, 0.7)])
def test_small_lesions_are_not_drawn_towards_their_surroundings(own, around):
    labels = tiles((200, 200), (7, 7), gap=30)
    table = measure(Scan(np.where(labels, hk(labels.shape, own), hk(labels.shape, around)), "envelope"), labels, ALPHA)
    assert len(table) == 36 and ((table.low < np.log10(own)) & (np.log10(own) < table.high)).mean() > 0.7


def test_the_interval_of_mean_power_is_that_of_theory():
    """Independent Rayleigh samples have a power whose deviation equals its mean."""
    row = one(Scan(hk((200, 200), alpha=1e6), "envelope"), "nakagami_omega", compensate=False)
    assert (row.high - row.low) / row.value == pytest.approx(2 * 1.645 / 200, rel=0.15)


def test_attenuation_and_gain_between_frames_are_not_sparseness():
    gain = np.logspace(0, -1.5, 256)[:, None] * np.array([1, 2, 0.5, 1.5])[:, None, None]
    row = one(rf_of(speckle((4, 256, 96), cell=(6, 2.5)) * gain), M)
    assert row.value == pytest.approx(1, abs=0.03) and row.frames == 4


@pytest.mark.parametrize("size", [(22, 14), (60, 40)], ids=["30 cells", "240 cells"])
def test_intervals_of_m_cover_rayleigh_speckle(size):
    shape = (12 * (size[0] + 6), 8 * (size[1] + 6))
    table = measure(speckle(shape, cell=(4, 2.5), seed=3), tiles(shape, size, gap=6), M)
    assert len(table) == 96 and 0.82 < ((table.low < 1) & (table.high > 1)).mean() < 0.98


def test_alpha_is_covered_and_the_model_makes_it_better():
    shape, truth = (400, 200), 1.0
    scan = Scan(correlated_hk(Streams([0]), torch.full((1, *shape), truth), k=0.0, cell=(4, 2.5)))
    labels = tiles(shape, (50, 30), gap=8)
    best, alone = (measure(scan, labels, ALPHA, estimator=estimator) for estimator in ("best", "posterior"))
    assert ((best.low < truth) & (best.high > truth)).mean() > 0.8
    assert np.mean((best.value - truth) ** 2) < 0.8 * np.mean((alone.value - truth) ** 2)
    assert (set(best.method), set(alone.method)) == ({"posterior with maps"}, {"posterior"})


def test_a_networks_m_keeps_its_own_error_however_large_the_region():
    row = one(Scan(speckle((4, 400, 150), cell=(5, 2.5))), M, model="maps")
    assert row.low < 1 < row.high and row.high - row.low < 0.15


def test_a_coherent_part_is_found_against_the_prior():
    table = measure(Scan(hk((300, 200), alpha=2, k=2), "envelope"), None, [ALPHA, "hk_k", "hk_sigma", "hk_eps"])
    np.testing.assert_allclose(table.value, [np.log10(2), 2, 1, 2], atol=0.06)


@pytest.mark.parametrize("name", [M, ALPHA])
def test_frames_count_by_how_independent_they_are(name):
    drifting = np.stack([np.roll(SPARSE[0], (3 * frame, frame // 2), (0, 1)) for frame in range(8)])
    cines = {
        "one": SPARSE[:1],
        "copies": SPARSE[[0] * 8],
        "drifting": drifting,
        "two": SPARSE[[0, 1] * 4],
        "all": SPARSE,
    }
    worth = {key: one(cine, name).effective_samples for key, cine in cines.items()}
    found = [worth[key] / worth["one"] for key in ("copies", "drifting", "two", "all")]
    assert found == pytest.approx([1, 1, 2, 8], rel=0.25)


def test_copied_frames_add_nothing_to_a_posterior_either():
    envelope = np.abs(SPARSE)
    single, copies = (qusnet.hk_posterior(envelope[None, frames]) for frames in ([0], [0] * 10))
    assert copies["effective_samples"] == pytest.approx(single["effective_samples"], rel=0.05)


def test_slowly_changing_frames_are_worth_what_their_scatter_shows():
    """Each cine is correlated over about four frames."""
    cines = ndimage.gaussian_filter1d(speckle((40, 24, 60, 40), cell=(3, 2)), 2, axis=1, mode="wrap")
    rows = pd.concat([measure(cine, None, M, compensate=False) for cine in cines])
    assert np.mean(rows.high - rows.low) / 3.29 == pytest.approx(rows.value.std(), rel=0.3)


@given(st.integers(1, 400))
def test_sampled_pairs_stand_for_every_pair(count):
    octaves = octaves_of(range(count))
    assert sum(octave.weight * len(octave.pairs) for octave in octaves) == pytest.approx(count * (count - 1) / 2)
    assert all(0 <= first < second < count for octave in octaves for first, second in octave.pairs)


def test_a_thinned_region_keeps_its_value_and_widens_its_interval(monkeypatch):
    whole = one(SPARSE, M)
    monkeypatch.setattr("qusnet.study.measuring.sampler._KEPT_SAMPLES", 4000)
    thinned = one(SPARSE, M)
    assert thinned.samples == whole.samples and thinned.value == pytest.approx(whole.value, abs=0.04)
    assert 1 / thinned.effective_samples == pytest.approx(1 / whole.effective_samples + 1 / 4000, rel=0.1)


def test_each_frame_gets_its_own_rows():
    cine = np.stack([speckle((256, 96), cell=(5, 2.5)), SPARSE[1], SPARSE[2], SPARSE[3]])
    labels = np.ones(cine.shape, np.uint8)
    labels[1] = 0
    table = measure(cine, labels, M, per_frame=True)
    assert list(table.frame) == [0, 2, 3] and table.low[0] > 0.9 > table.high[1:].max()


def test_what_has_no_echo_is_left_out_and_counted():
    signal = SPARSE[0].copy()
    signal[192:] = np.nan
    labels = np.zeros(signal.shape, np.uint8)
    labels[128:, :48], labels[200:, 48:] = 1, 2
    half, empty = measure(signal, labels, M).itertuples()
    assert half.left_out == pytest.approx(0.5) and np.isfinite(half.value)
    assert empty.left_out == 1 and np.isnan(empty.value) and "too few" in empty.method


def test_every_mapped_quantity_can_be_measured():
    """NIG takes the path of the other laws, for many seconds."""
    names = [*(name for name in catalogue() if not name.startswith("nig")), "signal_to_noise", "p_fds"]
    table = measure(SPARSE[0, :90, :48], None, names).set_index("quantity")
    assert list(table.index) == names and table[["value", "low", "high"]].notna().all(axis=None)
    assert (table.low <= table.value).all() and (table.value <= table.high).all()
    assert table.value["hk_alpha"] == pytest.approx(10 ** table.value[ALPHA])
    maps = qusnet.parametric_maps(Scan(SPARSE[0, :90, :48]), "entropy")
    assert table.value["entropy"] == pytest.approx(np.nanmean(maps["entropy"]), rel=1e-5)


def test_a_models_quantities_are_the_means_of_its_maps():
    mask = tiles(SPARSE.shape[1:], (200, 60), gap=99)
    maps = qusnet.load_model("maps").predict(SPARSE[:2], mask)
    row = one(SPARSE[:2], ALPHA, mask, model="maps")
    wanted = [np.nanmean(maps[ALPHA + ending]) for ending in ("", "_low", "_high")]
    assert [row.value, row.low, row.high] == pytest.approx(wanted, abs=1e-5)


@pytest.mark.parametrize("gain", [1e-20, 1e9])
def test_gain_changes_only_scale_parameters(gain):
    names = [M, "nakagami_omega"]
    plain, scaled = (measure(torch.from_numpy(SPARSE[:2]) * each, None, names) for each in (1, gain))
    np.testing.assert_allclose(scaled[["value", "high"]] / plain[["value", "high"]], [[1, 1], [gain**2] * 2], rtol=0.01)


def test_the_corrected_envelope_is_what_is_measured():
    scan = Scan(rf_of(SPARSE[0] * np.logspace(0, -1, 256)[:, None]))
    envelope = qusnet.corrected_envelope(scan)
    assert exact_m(envelope[np.isfinite(envelope)]) == pytest.approx(one(scan, M).value, rel=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"names": "nakagami"}, "unknown parameter"),
        ({"names": "flags"}, "left_out"),
        ({"estimator": "mle"}, "unknown estimator"),
        ({"names": "snr", "model": "maps"}, "gives none of"),
        ({"mask": np.zeros((256, 96))}, "mask is empty"),
    ],
)
def test_bad_requests_are_named(options, message):
    with pytest.raises(InputError, match=message):
        measure(SPARSE[0], **options)


@pytest.fixture
def cohort(tmp_path):
    for name, frame in zip("abc", SPARSE, strict=False):
        np.save(tmp_path / f"{name}.npy", frame)
    (tmp_path / "broken.npy").write_text("not a scan")
    rows = [
        "a.npy;P1;-1,5;007;=1+1",
        "gone.npy;P2;2;8;x",
        "b.npy;p-1;3;9;",
        "broken.npy;P3;4;1;x",
        "c.npy;P4;NA;10;left",
    ]
    (tmp_path / "cohort.csv").write_text("\n".join(["Scan;Patient;Fat %;Code;Region", *rows]))
    return tmp_path / "cohort.csv"


def test_a_cohort_carries_its_columns_past_bad_rows_and_resumes(tmp_path, qusnet_command, cohort, monkeypatch):
    command = ["measure", cohort, "--parameters", M, "--cache", tmp_path / "cache", "--out"]
    status, _, error = qusnet_command(*command, tmp_path / "first")
    assert status == 1 and "row 3" in error and "row 5" in error and "2 of 5 rows failed" in error
    table = pd.read_csv(tmp_path / "first/measurements.csv", dtype={"Code": str})
    assert list(table.patient) == ["P1", "P1", "P4"] and list(table.Code) == ["007", "9", "10"]
    assert list(table["Fat %"].fillna(0)) == [-1.5, 3, 0] and table.table_Region[0] == "'=1+1"
    assert table.value[2] == pytest.approx(one(SPARSE[2], M).value)
    assert len(json.loads((tmp_path / "first/settings.json").read_text())["failures"]) == 2
    assert "gone.npy" in (tmp_path / "first/report.html").read_text()

    measured, original = [], MeasurePlan.readings
    monkeypatch.setattr(MeasurePlan, "readings", lambda *arguments: measured.append(1) or original(*arguments))
    np.save(tmp_path / "b.npy", SPARSE[5])
    qusnet_command(*command, tmp_path / "second")
    again = pd.read_csv(tmp_path / "second/measurements.csv")
    assert len(measured) == 1 and list(again.value == table.value) == [True, False, True]
    with pytest.warns(UserWarning, match="2 rows are left out"):
        assert list(measure(cohort, names=M).value) == pytest.approx(list(again.value))


def test_map_takes_a_cohort_and_gives_the_same_numbers(tmp_path, qusnet_command, cohort):
    command = ["map", cohort, "--box", "top=0:96,0:100samples", "--stride", 4, "--out", tmp_path / "out"]
    assert qusnet_command(*command)[0] == 1
    table = pd.read_csv(tmp_path / "out/summary/regions.csv")
    assert list(table.folder[::2]) == ["a", "b", "c"] and table["Fat %"][0] == -1.5
    top = {"unit": "samples", "box": {"lateral": [0, 96], "depth": [0, 100]}}
    wanted = measure(SPARSE[2], top)[["value", "low", "high"]]
    np.testing.assert_allclose(table[["value", "low", "high"]][4:], wanted)

    written = (tmp_path / "out/a/maps.npz").stat().st_mtime_ns
    np.save(tmp_path / "gone.npy", SPARSE[6])
    np.save(tmp_path / "b.npy", SPARSE[7])
    error = qusnet_command(*command)[2]
    assert (tmp_path / "out/a/maps.npz").stat().st_mtime_ns == written and error.count("holds an earlier result") == 1
    assert list(pd.read_csv(tmp_path / "out/summary/regions.csv").folder[::2]) == ["a", "gone", "c"]


@needs_scans
def test_the_real_phantoms_developed_and_sparse_regions():
    scan = qusnet.load_scan(SHARED / "scans/bk-phantom/BkCurvilinearRfData.igs.mhd")
    labels = np.zeros(scan.shape, np.uint8)
    labels[0, 290:370, 150:210], labels[0, 480:680, 130:230] = 1, 2
    cap, inclusion = measure(scan, labels, ALPHA).itertuples()
    assert cap.low > 0.6 and inclusion.high < 0.2
