"""A reference's files, and attenuation through the commands."""

import json

import numpy as np
import pandas as pd
import pytest
from attenuating import Scanner
from scipy import io

import qusnet

SCANNER = Scanner(shape=(700, 64))
SHEET = "scan: phantom.npz\nattenuation: 0.5\nbackscatter: {2MHz: 2.56e-5, 5MHz: 1e-3, 8MHz: 6.55e-3}\n"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Two scanners' references, the second with 6 dB more gain; and a cohort that was scanned on both."""
    folder = tmp_path_factory.mktemp("references")
    phantom = SCANNER.rf(0, 0.5, frames=3)
    for name, gain in (("phantom", 1), ("louder", 2)):
        np.savez(folder / f"{name}.npz", rf=gain * phantom, **SCANNER.facts)
        (folder / f"{name}.yaml").write_text(SHEET.replace("phantom", name))
    rows = ["scan,Reference,patient,fat"]
    for number, attenuation in enumerate((0.45, 0.6, 0.8, 0.95)):
        rf = SCANNER.rf(number + 1, attenuation, backscatter=3) * (1 + number % 2)
        np.savez(folder / f"liver{number}.npz", rf=rf, **SCANNER.facts)
        rows.append(f"liver{number}.npz,{('phantom', 'louder')[number % 2]}.yaml,{number},{attenuation}")
    (folder / "cohort.csv").write_text("\n".join(rows))
    return folder


@pytest.mark.parametrize(
    ("sheet", "table"),
    [
        (
            "Scan: [phantom.npz]\nAttenuation: 0,5 dB/cm/MHz\nBackscatter: table.csv\n",
            "2e6,2.56e-5\n5e6,1e-3\n8e6,6.55e-3",
        ),
        (
            "format: 1\nscan: phantom.npz\nattenuation: .5\nmembrane-loss:\nbackscatter: table.csv\n",
            "\ufeffPhantom 12\n\nFrequency (MHz);BSC (1/cm/sr)\n8;6,55e-3\n\n5;0,001\n2;2,56E-05\n",
        ),
        (
            "scan: phantom.npz\nattenuation: 0.5\nbackscatter: table.csv\n",
            "BSC,attenuation,frequency\n1/(cm sr),dB/cm,MHz\n2.56e-5,1,2\n1e-3,2.5,5\n6.55e-3,4,8",
        ),
        ("scan: phantom.npz\nattenuation: 0.5\nbackscatter: [[2 mhz, 2.56e-5], [5e6, 0.001], [8MHz, 6.55e-3]]\n", ""),
    ],
)
def test_a_sheet_reads_the_same_however_it_is_typed(folder, sheet, table):
    (folder / "typed.yml").write_text(sheet)
    (folder / "table.csv").write_text(table, "utf-8")
    assert qusnet.Reference(folder / "typed.yml").digest == qusnet.Reference(folder / "phantom.yaml").digest


@pytest.mark.parametrize(
    ("sheet", "cause"),
    [
        ("attenuation: 0.5", "names no scan"),
        (f"{SHEET}atenuation_exponent: 1.1", "did you mean 'attenuation_exponent'"),
        (f"{SHEET}Attenuation: 0.7", "attenuation is given twice"),
        ("scan: phantom.npz\nattenuation: 50", "attenuation must be from 0 to 5"),
        ("scan: phantom.npz\nbackscatter: {2: 1e-4, 5: 1e-3}", "frequency must be .* with its unit"),
        ("scan: phantom.npz\nbackscatter: {2MHz: -40, 5MHz: -30}", "backscatter must be from"),
        ("scan: phantom.npz\nbackscatter: 1e-3", "must be a table"),
        ("scan: phantom.npz\nbackscatter: absent.csv", "absent.csv"),
        ("scan: phantom.npz\nbackscatter: metres.csv", "must be in 1/.cm sr"),
        (f"{SHEET}format: 2", "newer qusnet"),
        ("scan: !!python/object/apply:os.getcwd []", "names no scan"),
    ],
)
def test_a_wrong_sheet_is_refused_by_name(folder, sheet, cause):
    (folder / "metres.csv").write_text("f (MHz),BSC (1/m/sr)\n2,0.01\n4,0.1")
    (folder / "wrong.yaml").write_text(sheet)
    with pytest.raises(qusnet.InputError, match=f"wrong.yaml.*{cause}"):
        qusnet.Reference(folder / "wrong.yaml")


def test_an_argument_outranks_the_file_and_several_scans_join(folder):
    assert qusnet.Reference(folder / "phantom.yaml", 0.7).sheet.attenuation == 0.7
    whole = qusnet.load_scan(folder / "phantom.npz")
    joined = qusnet.Reference([whole.frames(0, 1), whole.frames(1, 3)], 0.5)
    assert joined.digest == qusnet.Reference(whole, 0.5).digest
    with pytest.raises(qusnet.InputError, match="differs in pitch"):
        qusnet.Reference([whole, qusnet.load_scan(folder / "phantom.npz", pitch=1e-4)], 0.5)


def test_one_reference_serves_envelopes_too(folder):
    scan, phantom = (qusnet.load_scan(folder / name) for name in ("liver0.npz", "phantom.npz"))
    of_scan, of_file = (
        qusnet.parametric_maps(scan, "nakagami_omega", reference=each) for each in (phantom, folder / "phantom.yaml")
    )
    np.testing.assert_array_equal(of_scan["nakagami_omega"], of_file["nakagami_omega"])


def test_map_adds_attenuation_draws_the_spectra_and_agrees_with_measure(folder, tmp_path, qusnet_command):
    options = ["--reference", folder / "phantom.yaml", "--box", "<b>=-6:6,10:25", "--export", "mat"]
    assert not qusnet_command("map", folder / "liver2.npz", *options, "--out", tmp_path)[0]
    out = tmp_path / "liver2"
    assert np.nanmean(io.loadmat(out / "maps.mat")["attenuation"]) == pytest.approx(0.8, abs=0.03)
    assert (out / "spectra.png").exists() and "<b>" not in (out / "report.html").read_text("utf-8")
    record = json.loads((out / "settings.json").read_text())
    assert record["reference"]["attenuation"] == 0.5 and "spectral" in record["models"]

    mapped = pd.read_csv(out / "regions.csv").set_index("map")
    box = {"name": "a", "box": {"lateral": [-6, 6], "depth": [10, 25]}}
    measured = qusnet.measure(folder / "liver2.npz", [box], reference=folder / "phantom.yaml").set_index("quantity")
    assert list(measured.index) == ["nakagami_m", "hk_log10_alpha", "attenuation", "backscatter_db"]
    assert mapped.value[measured.index].tolist() == pytest.approx(measured.value.tolist(), abs=1e-4)
    assert measured.unit["backscatter_db"] == "dB over 1/(cm sr) at 5 MHz"
    assert measured.low["backscatter_db"] < -27 < measured.high["backscatter_db"]


def test_each_row_of_a_cohort_has_its_own_reference(folder, tmp_path, qusnet_command):
    names = ["--parameters", "attenuation,backscatter_db"]
    assert not qusnet_command("measure", folder / "cohort.csv", *names, "--out", tmp_path / "measured")[0]
    table = pd.read_csv(tmp_path / "measured/measurements.csv").set_index("quantity")
    assert table.value["attenuation"].tolist() == pytest.approx(table.fat["attenuation"].tolist(), abs=0.03)
    assert table.value["backscatter_db"].tolist() == pytest.approx([-27] * 4, abs=1)
    assert (tmp_path / "measured/spectra_4.png").exists()

    features = ["features", folder / "cohort.csv", "--laws", "", "--scales", "0", "--measured", names[1]]
    assert "needs its frequency" in qusnet_command(*features, "--out", tmp_path / "features")[2]
    assert not qusnet_command(*features, "--frequency", "5MHz", "--out", tmp_path / "features")[0]
    found = pd.read_csv(tmp_path / "features/features.csv").measured_backscatter_db
    assert found.tolist() == pytest.approx(table.value["backscatter_db"].tolist(), abs=1e-3)


def test_rows_that_cannot_be_compared_are_refused(folder):
    (folder / "relative.yaml").write_text("scan: phantom.npz\nattenuation: 0.5")
    (folder / "mixed.csv").write_text("scan,reference\nliver0.npz,phantom.yaml\nliver2.npz,relative.yaml\nliver1.npz,")
    with pytest.raises(qusnet.InputError, match="backscatter_db cannot be compared"):
        qusnet.measure(folder / "mixed.csv", names="backscatter_db")
    with pytest.warns(UserWarning, match="row 4: its reference names no"):
        assert len(qusnet.measure(folder / "mixed.csv", names="attenuation")) == 2


def test_without_a_reference_it_says_what_one_is(folder, tmp_path, qusnet_command):
    (folder / "standard.csv").write_text("scan,reference\nliver0.npz,biopsy")
    for command, source in (("map", "liver0.npz"), ("measure", "standard.csv")):
        status, _, error = qusnet_command(command, folder / source, "--parameters", "attenuation", "--out", tmp_path)
        assert status and "uniform phantom of known attenuation" in error
    assert not any(tmp_path.iterdir())


def test_simulated_phantoms_have_the_attenuation_and_size_that_they_are_given(tmp_path, qusnet_command):
    sizes = ["simulate", "phantom", "--probe", "linear", "--width", "16mm", "--density", "8", "--frames", "2"]
    assert not qusnet_command(*sizes, "--attenuation", "0.4", "--out", tmp_path / "reference")[0]
    tissue = ["--attenuation", "0.9", "--scatterer-size", "60um", "--seed", "1"]
    assert not qusnet_command(*sizes, *tissue, "--out", tmp_path / "tissue")[0]
    names, reference = ["attenuation", "scatterer_diameter"], tmp_path / "reference/reference.yaml"
    found = qusnet.measure(tmp_path / "tissue/phantom.npz", names=names, reference=reference).value
    assert found[0] == pytest.approx(0.9, abs=0.03) and found[1] == pytest.approx(60e-6, rel=0.15)
