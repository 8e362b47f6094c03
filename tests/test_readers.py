import h5py
import numpy as np
import pytest
from helpers import SHARED, needs_scans, rf_of, speckle, write_itk
from scipy.io import savemat

from qusnet import InputError, load_scan
from qusnet.scan.cohort import read_cohort

IQ = (speckle((3, 200, 40)) * 1000).round()
RF = rf_of(IQ).astype(np.int16)
REAL = [
    ("mouse-liver/MouseLiverRF.mha", np.s_[450:750, 15:42], 1.54),
    ("ex-vivo/EyeRoundOverChuck_5.0MHz_20V.mha", np.s_[400:560, 100:150], 1.12),
    ("bk-phantom/BkCurvilinearRfData.igs.mhd", np.s_[290:370, 150:210], 1.82),
    ("bk-phantom/BkCurvilinearRfData.igs.mhd", np.s_[480:680, 130:230], 0.90),
    ("verasonics-phantom/phantom.mat", np.s_[200:260, 55:105], 1.88),
]


def write_ultrasonix(path, tagged=False, kind=16):
    header = np.array([kind, 3, 40, 200, 16, *[0] * 9, 10_000_000, 40_000_000, 0, 0, 0], "<i4")
    path.write_bytes(header.tobytes() + b"".join(b"tag!" * tagged + frame.T.tobytes() for frame in RF))
    return path


def write_clarius(path):
    path.write_bytes(
        np.array([0, 3, 40, 200, 2], "<u4").tobytes() + b"".join(bytes(8) + frame.T.tobytes() for frame in RF)
    )
    lines = "".join(f"  - {{rx element: {2 * line}, tx element: 0, angle: 0 °}}\n" for line in range(40))
    path.with_suffix(".yml").write_text(
        "probe:\n  pitch: 300 um\n  radius: 45 mm\ntype: RF\nsampling rate: 15 MHz\ndelay samples: "
        f"30\nlines:\n{lines}",
        "utf-8",
    )
    return path


@needs_scans
@pytest.mark.parametrize(("name", "region", "snr"), REAL)
def test_real_scans_give_their_snr(name, region, snr):
    envelope = load_scan(SHARED / "scans" / name).envelope[0][region]
    assert envelope.mean() / envelope.std() == pytest.approx(snr, abs=0.005)


@needs_scans
def test_real_doppler_and_pictures():
    doppler = load_scan(SHARED / "scans/clarius-carotid/carotid_iq.raw")
    assert (doppler.shape, doppler.fs) == ((12, 352, 104), 15e6)
    assert np.corrcoef(doppler.envelope[:2].reshape(2, -1))[0, 1] > 0.95
    for name, variable in [
        ("clarius-carotid/carotid_env.raw", None),
        ("verasonics-phantom/phantom.mat", "dtce"),
        ("verasonics-phantom/phantom.mat", "echo"),
    ]:
        with pytest.raises(InputError, match="log-compressed"):
            load_scan(SHARED / "scans" / name, variable=variable)


@pytest.mark.parametrize("order", [(0, 1, 2), (0, 2, 1), (1, 2, 0)])
@pytest.mark.parametrize("suffix", [".npy", ".NPZ", ".mat", ".h5", ".mha", ".mhd", ".nrrd", ".nii", ".nii.gz"])
def test_rf_in_any_container_and_axis_order(tmp_path, suffix, order):
    path, stored = tmp_path / f"scan{suffix}", RF.transpose(order)
    with path.open("wb") as file:
        if suffix == ".npy":
            np.save(file, stored)
        elif suffix == ".NPZ":
            np.savez(file, anything=stored, picture=np.log(np.abs(IQ[0]) + 1))
        elif suffix == ".mat":
            savemat(file, {"study": {"data": stored, "roi": np.ones((200, 40), np.uint8)}})
    if suffix == ".h5":
        with h5py.File(path, "w") as file:
            file["group/echoes"] = stored
    elif path.stat().st_size == 0:
        write_itk(path, stored)
    scan = load_scan(path)
    assert scan.signal == "rf"
    np.testing.assert_array_equal(scan.data, RF)


def test_facts_come_from_the_file_unless_given(tmp_path):
    savemat(
        tmp_path / "a.mat",
        {"RfDataDouble": RF[0], "FileHeader": {"strf": {"SamplingRate": np.uint8(40)}}, "param": {"pitch": 3e-4}},
    )
    scan = load_scan(tmp_path / "a.mat")
    assert (scan.fs, scan.pitch) == (40e6, None)  # a probe's pitch is not that of the lines
    path = write_itk(tmp_path / "b.mha", RF.swapaxes(1, 2))
    assert load_scan(path).geometry.spacing(0) == pytest.approx((None, 0.02e-3, 0.2e-3))
    assert load_scan(path, fs=77e6, pitch=1e-4).geometry.spacing(0) == pytest.approx((None, 0.01e-3, 0.1e-3))


def test_large_files_are_read_in_parts(tmp_path, monkeypatch):
    monkeypatch.setattr("qusnet.scan.readers.itk_files._STREAMED_BYTES", 0)
    monkeypatch.setattr("qusnet.scan.readers.numpy_files._EAGER_BYTES", 100)
    np.savez(tmp_path / "a.npz", fs=4e7, rf=RF)
    for path in (tmp_path / "a.npz", *(write_itk(tmp_path / name, RF.swapaxes(1, 2)) for name in ("a.mha", "a.nii"))):
        np.testing.assert_array_equal(load_scan(path).frames(1, 3).frames(1, 2).data, RF[2:])


@pytest.mark.parametrize("kind", ["RF_IQ_LINE", "RF_I_LINE_Q_LINE"])
def test_plus_iq(tmp_path, kind):
    lines = IQ[:, ::-1].swapaxes(1, 2)
    stored = (
        np.stack([lines.real, lines.imag], 3).reshape(3, 40, 400)
        if kind == "RF_IQ_LINE"
        else np.stack([lines.real, lines.imag], 2).reshape(3, 80, 200)
    )
    path = write_itk(
        tmp_path / "plus.mha", stored.astype(np.int16), UltrasoundImageType=kind, UltrasoundImageOrientation="NM"
    )
    np.testing.assert_array_equal(load_scan(path).data, IQ)


def test_vendor_formats(tmp_path):
    for tagged in (False, True):
        scan = load_scan(write_ultrasonix(tmp_path / "scan.rf", tagged))
        np.testing.assert_array_equal(scan.data, RF)
        assert scan.fs == 40e6
    with pytest.raises(InputError, match="B-mode"):
        load_scan(write_ultrasonix(tmp_path / "scan.rf", kind=4))
    scan = load_scan(write_clarius(tmp_path / "scan.raw"))
    np.testing.assert_array_equal(scan.data, RF)
    assert (scan.pitch, scan.geometry.radius, scan.geometry.start_depth) == pytest.approx(
        (0.6e-3, 0.045, 30 * 770 / 15e6)
    )


def test_field_ii_lines(tmp_path):
    for line in range(12):
        savemat(
            tmp_path / f"rf_ln{line + 1}.mat",
            {"rf_data": np.r_[np.ones(3), RF[0, :, line]][line:, None] * 1e-22, "tstart": (line - 3) / 100e6},
        )
    scan = load_scan(tmp_path)
    np.testing.assert_allclose(scan.data[0, 10:], RF[0, 10:, :12] * 1e-22)
    (tmp_path / "rf_ln5.mat").unlink()
    with pytest.raises(InputError, match="rf_ln5"):
        load_scan(tmp_path)


def test_zea(tmp_path):
    depth, line = np.mgrid[:200, :40]
    with h5py.File(tmp_path / "zea.hdf5", "w") as file:
        file["data/beamformed_data/values"] = np.stack([IQ.real, IQ.imag], 3).astype(np.float32)
        file["data/beamformed_data/coordinates"] = np.stack([line * 2e-4, 0 * line, 0.01 + depth * 5e-5], 2)
    scan = load_scan(tmp_path / "zea.hdf5")
    np.testing.assert_array_equal(scan.data, IQ)
    assert scan.geometry.spacing(0)[1:] == pytest.approx((5e-5, 2e-4))


def test_uff(tmp_path):
    import pyuff_ustb

    grid = pyuff_ustb.LinearScan(x_axis=np.arange(40) * 2e-4, z_axis=np.arange(200) * 5e-5)
    data = IQ.transpose(2, 1, 0).reshape(-1, 1, 1, 3)
    pyuff_ustb.BeamformedData(scan=grid, data=data).write(
        str(tmp_path / "a.uff"), "b_data", ignore_missing_compulsory_fields=True
    )
    scan = load_scan(tmp_path / "a.uff")
    np.testing.assert_array_equal(scan.data, IQ)
    assert scan.pitch == pytest.approx(2e-4)


def test_oasbud(tmp_path):
    fields = ("id", "rf1", "rf2", "roi1", "roi2", "birads", "class")
    lesions = [
        (name, RF[0, :rows], RF[1, :rows], np.ones((rows, 40)), np.ones((rows, 40)), "4a", label)
        for name, rows, label in (("ab", 200, 0), ("ab", 150, 1))
    ]
    savemat(tmp_path / "OASBUD.mat", {"data": np.array([lesions], [(field, "O") for field in fields])})
    with pytest.raises(InputError, match=r"data.rf1\[0\].*--variable"):
        load_scan(tmp_path / "OASBUD.mat")
    entries = read_cohort(tmp_path / "OASBUD.mat")
    assert [(entry.patient, entry.lesion, entry.label) for entry in entries[1:3]] == [
        ("ab", "0", "benign"),
        ("ab", "1", "malignant"),
    ]
    scan, mask = entries[3].open()
    np.testing.assert_array_equal(scan.data[0], RF[1, :150])
    assert (scan.fs, mask.labels.shape) == (40e6, (1, 150, 40))


@pytest.mark.parametrize("form", ["plain", "semicolons", "title", "indexed", "spaces"])
def test_csv(tmp_path, form):
    rows = [[f"{value / 4}" for value in row] for row in RF[0]]
    if form == "indexed":
        rows = [["", *map(str, range(40))], *([str(index), *row] for index, row in enumerate(rows))]
    text = "\n".join(",".join(row) for row in rows)
    text = {
        "semicolons": text.replace(",", ";").replace(".", ","),
        "title": f"\ufeffScan of Monday\r\n\r\n{text}\n,,\n",
        "spaces": text.replace(",", "  "),
    }.get(form, text)
    (tmp_path / "frame.csv").write_text(text, "utf-8")
    np.testing.assert_array_equal(load_scan(tmp_path / "frame.csv").data[0], RF[0] / 4)


def test_ambiguity_names_the_option(tmp_path):
    savemat(tmp_path / "two.mat", {"RfDataDouble": RF[0], "RfDataFilt": RF[1], "RcvData": RF[2]})
    with pytest.raises(
        InputError, match=r"RfDataDouble \(200 x 40\), RfDataFilt \(200 x 40\); choose one with variable"
    ):
        load_scan(tmp_path / "two.mat")
    np.testing.assert_array_equal(load_scan(tmp_path / "two.mat", variable="rfdatafilt").data[0], RF[1])
    savemat(tmp_path / "channels.mat", {"RcvData": RF[0]})
    with pytest.raises(InputError, match="channel data"):
        load_scan(tmp_path / "channels.mat")
    np.save(tmp_path / "wide.npy", np.abs(IQ[0, :30]))
    with pytest.raises(InputError, match="depth_axis"):
        load_scan(tmp_path / "wide.npy")
    assert load_scan(tmp_path / "wide.npy", depth_axis=1).shape == (1, 40, 30)


def test_pickles_are_not_run(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([{"rf": RF}]), allow_pickle=True)
    with pytest.raises(InputError, match="pickled"):
        load_scan(tmp_path / "objects.npy")


@pytest.mark.parametrize(
    "name",
    [
        "a.npy",
        "a.npz",
        "a.mat",
        "a.h5",
        "a.mha",
        "packed.mha",
        "a.nrrd",
        "packed.nrrd",
        "a.nii",
        "a.nii.gz",
        "a.rf",
        "a.raw",
    ],
)
def test_truncated_files_are_refused_in_one_line(tmp_path, capfd, name):
    path = tmp_path / name
    writers = {
        ".npy": lambda path: np.save(path, RF),
        ".npz": lambda path: np.savez(path, RF),
        ".mat": lambda path: savemat(path, {"rf": RF}),
    }
    writers |= {
        ".rf": write_ultrasonix,
        ".raw": write_clarius,
        ".h5": lambda path: h5py.File(path, "w").create_dataset("rf", data=RF).file.close(),
    }
    writers.get(path.suffix, lambda path: write_itk(path, RF))(path)
    whole = path.read_bytes()
    for length in (len(whole) - 100, len(whole) // 2, 30, 0):
        path.write_bytes(whole[:length])
        with pytest.raises(InputError, match=name) as raised:
            load_scan(path)
        assert "\n" not in str(raised.value)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("name", ["a.mha", "packed.mha"])
def test_a_header_that_claims_too_much_is_refused_at_once(tmp_path, name):
    path = write_itk(tmp_path / name, RF)
    path.write_bytes(path.read_bytes().replace(b"DimSize = 40 200 3", b"DimSize = 4000 20000 30000"))
    with pytest.raises(InputError, match="claims"):
        load_scan(path)
