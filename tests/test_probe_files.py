"""Probe files, their beams, and what a phantom's scan says about them."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import SHARED, needs_scans

import qusnet
from qusnet.simulate.beam import Beam
from qusnet.simulate.probe import PRESETS
from qusnet.simulate.sheet_files import shipped_names, stated, write_probe
from qusnet.simulate.sheet_match import matched
from qusnet.simulate.volumes import beam_volumes

SHEET = """array: curved
elements: 128
pitch: 0.508mm
radius: 49.57mm
frequency: 3.57MHz
bandwidth: 79%
height: 13.5mm
lens_focus: 60mm
"""


def probe_of(tmp_path, text, encoding="utf-8"):
    (tmp_path / "probe.yaml").write_bytes(text.encode(encoding))
    return qusnet.load_probe(tmp_path / "probe.yaml")


@pytest.mark.parametrize(
    ("old", "new", "encoding"),
    [
        ("\n", "\r\n\r\n", "utf-8-sig"),
        ("array: curved", "# My probe\nArray: Convex", "utf-16"),
        ("0.508mm", "508 µm", "utf-8"),
        ("0.508mm", "0,508 mm", "utf-8"),
        ("3.57MHz", "3.57e6", "utf-8"),
        ("79%", "0.79", "utf-8"),
        ("lens_focus: 60mm", "Lens focus: 6 cm\nfoci:", "utf-8"),
    ],
)
def test_a_file_as_people_type_it_is_the_shipped_probe(tmp_path, old, new, encoding):
    typed = probe_of(tmp_path, SHEET.replace(old, new), encoding)
    assert stated(typed) == stated(qusnet.load_probe("C5-2v"))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("0.508mm", "0.508", "pitch must be from .* with its unit"),
        ("3.57MHz", "3.57mm", "frequency must be"),
        ("79%", "79", "bandwidth must be"),
        ("pitch", "pich", "did you mean 'pitch'"),
        ("radius: 49.57mm\n", "", "curved array needs a radius"),
        ("height: 13.5mm\n", "", "needs height"),
        ("lens_focus: 60mm", "lens_focus: 60mm\nPitch: 1mm", "pitch is given twice"),
        ("lens_focus: 60mm", "lens_focus: 60mm\nfoci: [12,5mm]", "foci must be"),
        ("array: curved", "format: 2\narray: curved", "newer qusnet"),
        ("array: curved", "array: [", "not valid YAML"),
        ("curved", "!!python/object/apply:os.getcwd []", "single value"),
    ],
)
def test_a_wrong_file_gets_its_cause(tmp_path, old, new, cause):
    with pytest.raises(qusnet.InputError, match=cause):
        probe_of(tmp_path, SHEET.replace(old, new))


@pytest.mark.parametrize("name", [*shipped_names(), *PRESETS])
def test_a_written_probe_reads_back_with_the_same_beam(tmp_path, name):
    sheet = qusnet.load_probe(name)
    write_probe(sheet, tmp_path / "probe.yaml")
    original, again = PRESETS.get(name, sheet.probe), qusnet.load_probe(tmp_path / "probe.yaml").probe
    assert Beam(again, 1.3 * again.focus).volume == pytest.approx(Beam(original, 1.3 * again.focus).volume, rel=0.03)


@pytest.mark.parametrize(
    ("name", "settings", "pulse", "volumes"),
    [  # By depth in mm, in cubic millimetres, from benchmarks/pymust_scanner.py. The pulses are fitted to PyMUST's.
        ("l11-5v", {"foci": (0.02,)}, (7.392e6, 0.716, 3.77), {8: 0.3105, 14: 0.1054, 20: 0.1258, 40: 0.7313}),
        ("c5-2v", {"foci": (0.06,)}, (3.469e6, 0.733, 3.80), {25: 4.710, 60: 1.818, 110: 9.393}),
        ("p4-2v", {"foci": (0.07,), "transmit_f_number": 2}, (2.65e6, 0.690, 3.72), {30: 6.384, 110: 24.68}),
    ],
)
def test_beam_volumes_are_pymusts(name, settings, pulse, volumes):
    settings = settings | dict(zip(("frequency", "bandwidth", "flatness"), pulse, strict=True))
    probe = replace(qusnet.load_probe(name), **settings).probe
    ours = beam_volumes(probe, np.array(list(volumes)) * 1e-3, lines=1)[:, 0]
    assert ours == pytest.approx(list(volumes.values()), rel=0.25)


def test_steering_widens_a_phased_arrays_beam_by_the_secant():
    probe = replace(qusnet.load_probe("p4-2v"), foci=(0.07,)).probe
    assert Beam(probe, 0.07, outward=0.7).volume / Beam(probe, 0.07).volume == pytest.approx(1 / np.cos(0.7), rel=0.05)


def test_refining_recovers_the_pulse_the_aperture_and_the_noise(tmp_path, qusnet_command):
    sheet = replace(qusnet.load_probe("l11-5v"), transmit="plane", depths=(0.01, 0.03))
    write_probe(sheet, tmp_path / "sheet.yaml")
    truth = replace(sheet, frequency=6.5e6, bandwidth=0.45, attenuation=0.8, receive_f_number=2.6)
    write_probe(truth, tmp_path / "truth.yaml")
    simulate = ["simulate", "phantom", "--scatterers", 4, "--snr", 20, "--gain-control", "--frames", 2]
    assert not qusnet_command(*simulate, "--probe", tmp_path / "truth.yaml", "--out", tmp_path / "data")[0]
    scan, out = tmp_path / "data/phantom.npz", tmp_path / "refined"
    status, printed, _ = qusnet_command("refine", scan, "--probe", tmp_path / "sheet.yaml", "--out", out)

    refined = qusnet.load_probe(out / "probe.yaml")
    assert not status and (out / "speckle.png").exists()
    assert float(printed.split()[3]) == pytest.approx(4, rel=0.3)
    assert Beam(refined.probe, 0.02).grain == pytest.approx(Beam(truth.probe, 0.02).grain, rel=0.08)
    assert refined.receive_f_number == pytest.approx(2.6, rel=0.12)
    assert refined.snr == pytest.approx([20] * len(refined.snr), abs=2)


@needs_scans
def test_a_real_curved_probe_predicts_its_phantoms_speckle():
    scan = qusnet.load_scan(SHARED / "scans/verasonics-phantom/phantom.mat")
    with pytest.raises(qusnet.InputError, match=r"2\.36 MHz and the probe's frequency 3\.57"):
        qusnet.measure(scan, probe="c5-2v")
    match = matched(replace(qusnet.load_probe("c5-2v"), frequency=scan.fc), scan)
    assert match.sheet.foci == pytest.approx([0.06])
    assert match.mismatch == pytest.approx([1, 1], abs=0.15)
