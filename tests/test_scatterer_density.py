"""Scatterers per cubic millimetre, in maps, regions and cohorts."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch

import qusnet
from qusnet.mapping.flags import Flag
from qusnet.simulate.phantom import Phantom
from qusnet.simulate.random import Streams

DENSITY = "scatterer_density"
VIEWS = {"l11-5v": (0.02, 0.014, 0.026, 0.014), "c5-2v": (0.05, 0.03, 0.06, 0.04)}  # focus, top, height and width


@cache
def scanned(name, scatterers):
    focus, top, height, width = VIEWS[name]
    probe = replace(qusnet.load_probe(name), foci=(focus,), bandwidth=0.55).probe
    phantom = Phantom(probe, top, height, width, slab=None, scatterers=scatterers, snr=35, gain_control=True)
    rf, _ = phantom.scan(Streams([1], torch.device("cpu")))
    return qusnet.Scan(rf.numpy(), "rf", fs=probe.fs, start_depth=top, transmit_focus=focus, **probe.line_facts)


@pytest.mark.parametrize("name", VIEWS)
def test_a_uniform_medium_reads_alike_at_every_depth_and_on_either_probe(name):
    scan = scanned(name, 2.5)
    maps = qusnet.load_model("maps").predict(scan, probe=name)
    by_depth = [np.nanmedian(band) for band in np.array_split(maps[DENSITY][0], 4)]
    alphas = [np.nanmedian(band) for band in np.array_split(maps["hk_log10_alpha"][0], 4)]
    assert np.ptp(alphas) > 0.3
    assert np.log10(by_depth) == pytest.approx(np.log10(2.5), abs=0.15)
    (row,) = qusnet.measure(scan, names=DENSITY, probe=name).itertuples()
    assert row.low < 2.5 < row.high < 3 * row.low and row.unit == "1/mm³"


@pytest.mark.parametrize(("scatterers", "method"), [(1500, "lower bound"), (0.2, "upper bound")])
def test_what_cannot_be_counted_gets_a_true_bound(scatterers, method):
    scan = scanned("l11-5v", scatterers)
    (row,) = qusnet.measure(scan, names=DENSITY, probe="l11-5v").itertuples()
    assert row.method.startswith(method) and row.low <= scatterers <= row.high and row.value in (row.low, row.high)
    maps = qusnet.load_model("maps").predict(scan, probe="l11-5v", flags=True)
    is_bound = np.isinf(maps[DENSITY + "_high"]) | (maps[DENSITY + "_low"] == 0)
    assert is_bound[np.isfinite(maps[DENSITY])].mean() > 0.6
    assert np.array_equal(maps["flags"] & Flag.UNCOUNTED > 0, is_bound)


@pytest.mark.parametrize(
    ("probe", "facts", "cause"),
    [
        ({}, {"transmit_focus": None}, "give --transmit-focus"),
        ({"foci": (0.035,)}, {}, "leave foci out"),
        ({}, {"pitch": None}, "geometry"),
        ({}, {"pitch": 1e-3}, "mm wide"),
        ({"frequency": 15e6}, {}, "check the probe"),
        ({"transmit_f_number": 8, "receive_f_number": 8}, {}, "times as wide"),
        ({"array": "curved", "radius": 0.05}, {}, "radius"),
    ],
)
def test_a_probe_that_cannot_have_made_the_scan_is_refused(probe, facts, cause):
    scan = scanned("l11-5v", 2.5)
    with pytest.raises(qusnet.InputError, match=cause):
        qusnet.measure(
            qusnet.Scan(scan.data, "rf", **scan.facts | facts), probe=replace(qusnet.load_probe("l11-5v"), **probe)
        )


def test_a_cohort_names_each_rows_probe_and_its_bounds_outlast_the_cache(tmp_path, qusnet_command):
    rows = []
    for name, scatterers in (("c5-2v", 2.5), ("l11-5v", 1500)):
        scan = scanned(name, scatterers)
        np.savez(tmp_path / f"{name}.npz", rf=scan.data, **scan.facts)
        rows.append({"scan": f"{name}.npz", "probe": name})
    pd.DataFrame(rows).to_csv(tmp_path / "cohort.csv", index=False)
    for command in ("measure", "map"):
        assert not qusnet_command(
            command, tmp_path / "cohort.csv", "--parameters", DENSITY, "--out", tmp_path / command
        )[0]

    measured, mapped = (
        pd.read_csv(tmp_path / "measure/measurements.csv"),
        pd.read_csv(tmp_path / "map/summary/regions.csv"),
    )
    assert measured.value[0] == pytest.approx(2.5, rel=0.3) and np.isinf(measured.high[1])
    assert list(mapped.value.dropna()) == pytest.approx(list(measured.value))
    assert "too developed" in (tmp_path / "map/l11-5v/report.html").read_text("utf-8")


def test_a_study_does_not_compare_bounds():
    values = np.arange(1.0, 13)
    table = pd.DataFrame({"patient": values, "region": "a", "quantity": DENSITY, "value": values, "fat": values**2})
    counted = table.assign(low=values / 2, high=values * 2)
    assert qusnet.against(counted, "fat").analyses[0].patients == 12
    with pytest.raises(qusnet.InputError, match="4 of its 12 values are only bounds"):
        qusnet.against(counted.assign(high=np.where(values > 8, np.inf, values * 2)), "fat")
