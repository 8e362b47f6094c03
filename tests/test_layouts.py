"""What a file states about its axes and geometry is used, and what the user states outranks it."""

import h5py
import hdf5plugin
import numpy as np
import pytest
import pyuff_ustb
from helpers import SHARED, cells, needs_scans, rf_of, speckle, write_itk, write_nrrd
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import savemat

from qusnet import InputError, load_scan
from qusnet.scan.layout import Layout
from qusnet.scan.stored import Stored

IQ = (speckle((4, 96, 120), (4, 3)) * 1000).round()
"""With more lines than depth samples, so that no guess from the shape is right."""
RF = rf_of(speckle((4, 200, 40)) * 1000).astype(np.int16)
X, Z = -0.011 + np.arange(120) * 2e-4, 0.012 + np.arange(96) * 5e-5
LINEAR = {"depth_step": 5e-5, "pitch": 2e-4, "start_depth": 0.012}


def save(path, variables):
    """In the container that the suffix names. Nested dictionaries become structs or groups."""
    flat = {}
    for name, value in variables.items():
        flat |= {f"{name}/{key}": item for key, item in value.items()} if isinstance(value, dict) else {name: value}
    if path.name.endswith("73.mat"):
        write_matlab_7_3(path, variables)
    elif path.suffix == ".mat":
        savemat(path, variables)
    elif path.suffix == ".npz":
        np.savez(path, **{name.replace("/", "."): value for name, value in flat.items()})
    else:
        with h5py.File(path, "w") as file:
            file.update(flat)
    return path


def write_matlab_7_3(path, variables):
    def put(group, name, value):
        if isinstance(value, dict):
            node, kind = group.create_group(name), "struct"
            for key, item in value.items():
                put(node, key, item)
        elif np.asarray(value).dtype == object:
            pool = group.file.require_group("#refs#")
            references = [[put(pool, f"r{len(pool)}", item).ref] for item in value.ravel()]
            node, kind = group.create_dataset(name, data=references, dtype=h5py.ref_dtype), "cell"
        else:
            values = np.atleast_2d(value).T.copy()
            values = values.view([("real", "<f8"), ("imag", "<f8")]) if values.dtype.kind == "c" else values
            node, kind = group.create_dataset(name, data=values), "double"
        node.attrs["MATLAB_class"] = np.bytes_(kind)
        return node

    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            put(file, name, value)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


CONTAINERS = pytest.mark.parametrize("name", ["a.mat", "a73.mat", "a.npz", "a.h5"])
MATLAB = pytest.mark.parametrize("name", ["a.mat", "a73.mat"])


def assert_geometry(scan, **wanted):
    for name, value in wanted.items():
        assert getattr(scan.geometry, name) == (value and pytest.approx(value, rel=1e-4)), name


@given(st.permutations(range(3)), st.sampled_from([None, 0, 1, 2]), st.booleans(), st.data())
def test_a_layout_takes_any_part_of_a_stored_array(axes, iq_axis, far_first, data):
    stored = np.arange(4 * 6 * 8.0).reshape(4, 6, 8)
    layout = Layout(stored.shape, tuple(axes), iq_axis, far_first)
    scan = layout.to_scan(Stored.of(stored))
    matrix, offset = layout.stored_index()
    index = np.tensordot(matrix, np.indices(layout.shape), 1) + offset[:, None, None, None]
    np.testing.assert_array_equal(scan[:].real, stored[tuple(index)])
    part = tuple(slice(data.draw(st.integers(0, size - 1)), None, data.draw(st.integers(1, 2))) for size in scan.shape)
    np.testing.assert_array_equal(scan[part], scan[:][part])
    if iq_axis is None:
        np.testing.assert_array_equal(layout.in_stored_order(scan[:]), stored)


@CONTAINERS
@pytest.mark.parametrize("order", [(0, 1, 2), (0, 2, 1), (1, 2, 0), (2, 1, 0), (1, 0, 2)])
def test_coordinates_give_the_axes_and_the_geometry(tmp_path, name, order):
    grid = {"x_axis": X, "z_axis": Z}
    scan = load_scan(save(tmp_path / name, {"iq": IQ.transpose(order), "scan": grid, "fs": 31.25e6, "radius": 0.05}))
    np.testing.assert_array_equal(scan.data, IQ)
    assert_geometry(scan, **LINEAR, angle_step=None)
    assert scan.fs == pytest.approx(770 / 5e-5)


@pytest.mark.parametrize("transposed", [False, True])
def test_meshes_settle_a_square_frame(tmp_path, transposed):
    arrays = dict(zip(("x", "z", "env"), (*np.meshgrid(X[:96], Z), np.abs(IQ[0, :, :96])), strict=True))
    scan = load_scan(save(tmp_path / "a.h5", {key: value.T if transposed else value for key, value in arrays.items()}))
    np.testing.assert_array_equal(scan.data[0], arrays["env"])
    assert_geometry(scan, **LINEAR)


def test_direction_units_and_the_users_word(tmp_path):
    scan = load_scan(path := save(tmp_path / "a.mat", {"iq": IQ[0, ::-1], "x_mm": X * 1e3, "z_mm": Z[::-1] * 1e3}))
    np.testing.assert_array_equal(scan.data[0], IQ[0])
    assert_geometry(scan, **LINEAR)
    assert_geometry(load_scan(path, pitch=1e-4, fs=7.7e6), pitch=1e-4, depth_step=1e-4)
    assert load_scan(path, depth_axis=1).shape == (1, 120, 96)


def test_a_grid_that_names_no_unit(tmp_path):
    millimetres = {"iq": IQ[0], "x": X * 1e3, "z": Z * 1e3}
    assert_geometry(load_scan(save(tmp_path / "rate.mat", millimetres | {"fs": 15.4e6})), **LINEAR)
    assert_geometry(load_scan(save(tmp_path / "pitch.mat", millimetres | {"pitch": 2e-4})), **LINEAR)
    counted = {"iq": IQ[0], "x": np.arange(120), "z": np.arange(96), "fs": 15.4e6, "pitch": 2e-4}
    assert_geometry(load_scan(save(tmp_path / "counted.mat", counted)), depth_step=5e-5, pitch=2e-4)
    with h5py.File(save(tmp_path / "a.h5", millimetres), "a") as file:
        file["x"].attrs["units"] = file["z"].attrs["units"] = "millimetres"
        file["iq"].attrs["class"] = "bénin"
    assert_geometry(load_scan(tmp_path / "a.h5"), **LINEAR)

    # Millimetres or wavelengths? Nothing says, and the rate is not the grid's either.
    scan = load_scan(save(tmp_path / "unknown.mat", millimetres | {"fs": 20e6}))
    assert_geometry(scan, depth_step=None, pitch=None)
    assert "no known unit" in " ".join(scan.notes)


def test_depths_alone_interleaved_iq_and_other_radii(tmp_path):
    others = {"fs": 40e6, "pitch": 3e-4, "lesion": {"radius": 4e-3}}
    scan = load_scan(save(tmp_path / "a.mat", {"iq": IQ[0].T, "depth_axis": Z} | others))
    np.testing.assert_array_equal(scan.data[0], IQ[0])
    assert_geometry(scan, depth_step=5e-5, start_depth=0.012, pitch=3e-4, angle_step=None)
    interleaved = np.stack([IQ[0].real, IQ[0].imag], 1).reshape(192, 120)
    scan = load_scan(save(tmp_path / "b.mat", {"data": interleaved, "x": X, "z": Z, "fs": 40e6}), signal="iq")
    np.testing.assert_array_equal(scan.data[0], IQ[0])
    assert_geometry(scan, **LINEAR)


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 2, 0)])
def test_a_longer_cine_in_matlab(tmp_path, order):
    cine = np.tile(RF, (3, 1, 1))
    np.testing.assert_array_equal(load_scan(save(tmp_path / "a.mat", {"rf": cine.transpose(order)})).data, cine)


def test_the_time_of_the_echoes_is_no_length_and_no_cine(tmp_path):
    scan = load_scan(write_nrrd(tmp_path / "a.nrrd", RF[0].T, "kinds: time space", "spacings: 0.025 0.2"))
    assert scan.shape == (1, 200, 40)
    assert_geometry(scan, depth_step=None, pitch=2e-4)


def test_nifti_that_scales_its_integers(tmp_path):
    content = bytearray(write_itk(tmp_path / "a.nii", RF.swapaxes(1, 2)).read_bytes())
    content[112:116] = np.float32(0.5).tobytes()  # scl_slope
    (tmp_path / "a.nii").write_bytes(content)
    np.testing.assert_array_equal(load_scan(tmp_path / "a.nii").data, RF / 2)


def test_a_fan_from_its_pixels(tmp_path):
    reach, angles = 0.04 + Z[:, None], np.linspace(-0.2, 0.5, 120)
    across, down = reach * np.sin(angles), reach * np.cos(angles) - 0.04
    scan = load_scan(save(tmp_path / "a.mat", {"iq": IQ[0], "x": across, "z": down}))
    assert_geometry(scan, radius=0.04, start_depth=0.012, angle_step=0.7 / 119, depth_step=5e-5)
    np.testing.assert_array_equal(scan.positions, (across, down))


def test_unclear_axes_are_asked_for(tmp_path):
    envelope = np.abs(IQ[0]).T
    for path in (save(tmp_path / "a.h5", {"env": envelope}), write_itk(tmp_path / "a.mha", envelope, (0.1, 0.1))):
        with pytest.raises(InputError, match="give depth_axis"):
            load_scan(path)
        assert load_scan(path, depth_axis=1).shape == (1, 96, 120)
    assert load_scan(write_itk(tmp_path / "b.mha", envelope, (0.05, 0.2))).shape == (1, 96, 120)
    assert load_scan(write_itk(tmp_path / "c.mha", envelope.T, (0.2, 0.05))).shape == (1, 96, 120)


@pytest.mark.parametrize(
    "header",
    [
        ["kinds: domain domain time", "spacings: 0.002 0.02 0.03", 'units: "cm" "cm" "s"'],
        ["spacings: 0.02 0.2 0.03", 'units: "mm" "mm" "s"'],
        ["kinds: domain domain list", "spacings: 20 200 nan", 'units: "um" "um" ""'],
        ["kinds: space space time", "space dimension: 3", "space directions: (0.02,0,0) (0,0.2,0) (0,0,0.03)"],
        ["kinds: domain domain list", "space dimension: 2", "space directions: (2e-5,0) (0,2e-4) none"],
    ],
)
def test_nrrd_units_and_time(tmp_path, header):
    scan = load_scan(write_nrrd(tmp_path / "a.nrrd", RF.swapaxes(1, 2), *header))
    np.testing.assert_array_equal(scan.data, RF)
    assert_geometry(scan, depth_step=2e-5, pitch=2e-4, slice_pitch=None)


def test_time_is_not_a_slice_and_a_slice_is(tmp_path):
    stored = RF.swapaxes(1, 2)
    cine = load_scan(write_itk(tmp_path / "a.nii.gz", stored[:, None], (0.02, 0.2, 0.5, 0.03)))
    np.testing.assert_array_equal(cine.data, RF)
    assert cine.slice_pitch is None
    assert (
        load_scan(write_itk(tmp_path / "a.mha", stored, (0.02, 0.2, 0.03), Kinds="domain domain list")).slice_pitch
        is None
    )
    assert load_scan(write_itk(tmp_path / "b.nii", stored, (0.02, 0.2, 0.5))).slice_pitch == pytest.approx(5e-4)


@MATLAB
def test_verasonics(tmp_path, name):
    wavelength = 1500 / 5e6
    settings = {"Trans": {"frequency": 5.0, "radius": 150.0}, "Resource": {"Parameters": {"speedOfSound": 1500.0}}}
    buffers = {"IData": cells(IQ[0].real), "QData": cells(IQ[0].imag), "RcvData": cells(RF[0], RF[1])}
    scan = load_scan(save(tmp_path / name, settings | buffers))
    np.testing.assert_array_equal(scan.data[0], IQ[0])
    assert (scan.fc, scan.geometry.radius) == pytest.approx((5e6, 150 * wavelength))

    pixels = {"PData": {"Size": [96, 120, 1], "PDelta": [1, 0, 0.5], "Origin": [-60, 0, 10.0]}}
    buffers = {"IData": cells(IQ[0].real, IQ[1].real), "QData": cells(IQ[0].imag, IQ[1].imag)}
    with pytest.raises(InputError, match=r"IData\[0\]\+QData\[0\].*--variable"):
        load_scan(path := save(tmp_path / f"b{name}", settings | pixels | buffers))
    scan = load_scan(path, variable="IData[1]")
    np.testing.assert_array_equal(scan.data[0], IQ[1])
    assert_geometry(scan, depth_step=wavelength / 2, pitch=wavelength, start_depth=10 * wavelength, angle_step=None)


def test_siemens_line_positions(tmp_path):
    angles = np.linspace(-0.3, 0.3, 40)
    for lines, wanted in [
        ({"PositionX": 3 + np.arange(40) * 0.12}, {"pitch": 0.12e-3, "angle_step": None}),
        (
            {"PositionX": 50 * np.sin(angles), "PositionZ": 50 * np.cos(angles), "ThetaRad": angles},
            {"radius": 0.05, "angle_step": 0.6 / 39},
        ),
    ]:
        header = {"strf": {"SamplingRate": 40e6}, "rfbd": lines}
        savemat(tmp_path / f"{len(lines)}.mat", {"RfDataDouble": RF[0], "FileHeader": header})
        assert_geometry(load_scan(tmp_path / f"{len(lines)}.mat"), **wanted)


@CONTAINERS
@pytest.mark.parametrize(
    "parts", [("I", "Q"), ("iq_real", "iq_imag"), ("dataRe", "dataIm"), ("I_data", "Q_data"), ("iqreal", "iqimag")]
)
def test_iq_in_two_parts(tmp_path, name, parts):
    path = save(tmp_path / name, dict(zip(parts, (IQ[0].real, IQ[0].imag), strict=True)))
    for variable in (None, parts[0]):
        np.testing.assert_array_equal(load_scan(path, variable=variable, depth_axis=0).data[0], IQ[0])


def test_rf_with_an_empty_imaginary_part(tmp_path):
    scan = load_scan(save(tmp_path / "a.h5", {"data": {"real": RF.swapaxes(1, 2), "imag": 0 * RF.swapaxes(1, 2)}}))
    assert (scan.signal, scan.shape) == ("rf", RF.shape)


@pytest.mark.parametrize("form", ["depth", "lines", "first axis", "last axis"])
def test_iq_interleaved(tmp_path, form):
    iq = speckle((300, 40), (6, 3))
    pairs = np.stack([iq.real, iq.imag], {"depth": 1, "first axis": 0}.get(form, 2))
    np.save(tmp_path / "a.npy", pairs.reshape({"depth": (600, 40), "lines": (300, 80)}.get(form, pairs.shape)))
    np.testing.assert_array_equal(load_scan(tmp_path / "a.npy", signal="iq").data[0], iq)
    with pytest.raises(InputError, match="signal=iq"):
        load_scan(tmp_path / "a.npy")


def test_iq_that_the_samples_do_not_show_is_asked_for(tmp_path):
    np.save(tmp_path / "rf.npy", RF[0])
    with pytest.raises(InputError, match="give iq_axis"):
        load_scan(tmp_path / "rf.npy", signal="iq")
    np.testing.assert_array_equal(load_scan(tmp_path / "rf.npy", iq_axis=0).data[0], RF[0, ::2] + 1j * RF[0, 1::2])


@pytest.mark.parametrize("kind", ["RF_I_LINE_Q_LINE", "RF_IQ_LINE", "BRIGHTNESS"])
def test_the_user_outranks_a_header_that_mislabels_rf(tmp_path, kind):
    path = write_itk(tmp_path / "a.mha", RF.swapaxes(1, 2), UltrasoundImageType=kind)
    with pytest.raises(InputError, match=r"BRIGHTNESS picture|signal=rf or signal=iq"):
        load_scan(path)
    np.testing.assert_array_equal(load_scan(path, signal="rf").data, RF)


@needs_scans
def test_real_geometry():
    scan = load_scan(SHARED / "scans/verasonics-phantom/phantom.mat")
    assert_geometry(scan, radius=0.04957, start_depth=0.00095571, depth_step=1452 / 2 / 4464285.7)


@MATLAB
def test_cines_in_cells(tmp_path, name):
    scan = load_scan(save(tmp_path / name, {"s": {"frames": cells(*IQ), "fs": 5e6}, "roi": np.ones((96, 120))}))
    np.testing.assert_array_equal(scan.data, IQ)
    np.testing.assert_array_equal(load_scan(tmp_path / name, variable="frames[2]").data[0], IQ[2])
    savemat(tmp_path / "dropped.mat", {"rf": cells(RF[0], np.zeros((0, 0)), RF[2])})
    np.testing.assert_array_equal(load_scan(tmp_path / "dropped.mat").data, [RF[0], 0 * RF[1], RF[2]])
    with pytest.raises(InputError, match="choose one with variable"):
        load_scan(save(tmp_path / f"b{name}", {"rf": cells(RF[0], RF[1, :150])}))


def test_a_struct_array_is_a_cine_only_by_name(tmp_path):
    savemat(tmp_path / "a.mat", {"patients": np.array([[(frame,) for frame in RF]], [("rf", "O")])})
    with pytest.raises(InputError, match=r"patients.rf\[0\]"):
        load_scan(tmp_path / "a.mat")
    np.testing.assert_array_equal(load_scan(tmp_path / "a.mat", variable="patients.rf").data, RF)


@CONTAINERS
@pytest.mark.parametrize(
    "variables",
    [
        {"RcvData": RF.transpose(1, 2, 0), "ImgDataP": np.log(np.abs(IQ[0]) + 1)},
        {"data": {"raw_data": RF}},
        {"ChannelData": {"samples": RF[0]}},
        {"RF": RF[0], "param": {"Nelements": 40, "TXdelay": np.zeros(40)}},
        {"echoes": RF[0], "TX": {"Delay": np.zeros(40)}, "Trans": {"numelements": 40}},
        {"real": RF[0], "probe_geometry": np.zeros((3, 40))},
        {"sig": RF, "tx_delays": np.random.default_rng(0).random((11, 40))},
    ],
    ids=lambda variables: next(iter(variables)),
)
def test_channel_data_that_say_so(tmp_path, name, variables):
    path = save(tmp_path / name, variables)
    with pytest.raises(InputError, match=r"channel data.*--beamformed"):
        load_scan(path)
    assert load_scan(path, beamformed=True).shape[1:] == (200, 40)


def test_channel_data_in_cells_by_variable_and_by_file_name(tmp_path):
    large = np.tile(RF[0], (8, 2))  # stays on disk
    for name in ("a.mat", "a73.mat"):
        for variable in (None, "RcvData[1]"):
            with pytest.raises(InputError, match="channel data"):
                load_scan(save(tmp_path / name, {"RcvData": cells(large, large)}), variable=variable)
    with pytest.raises(InputError, match="channel data"):
        load_scan((tmp_path / "a73.mat").rename(tmp_path / "renamed.h5"))
    np.save(tmp_path / "p1_channel_data.npy", RF)
    with pytest.raises(InputError, match="channel data"):
        load_scan(tmp_path / "p1_channel_data.npy")

    param = {"Nelements": 40, "TXdelay": np.zeros(40)}
    assert load_scan(save(tmp_path / "b.mat", {"RF": RF[0], "param": param, "x": X[:40], "z": np.arange(200) * 1e-4}))
    assert load_scan(save(tmp_path / "c.mat", {"RFmig": RF[0], "param": param}))


def test_zea_with_its_compression(tmp_path):
    with h5py.File(tmp_path / "zea.hdf5", "w") as file:
        values = np.stack([IQ.real, IQ.imag], 3).astype(np.float32)
        file.create_dataset("data/beamformed_data/values", data=values, **hdf5plugin.Blosc())
    np.testing.assert_array_equal(load_scan(tmp_path / "zea.hdf5").data, IQ)


def write_uff(path, grid, data):
    pyuff_ustb.BeamformedData(scan=grid, data=data).write(str(path), "b_data", ignore_missing_compulsory_fields=True)
    return path


@pytest.mark.parametrize("origins", ["apex", "one per line"])
def test_uff_sectors(tmp_path, origins):
    angles = np.linspace(-0.4, 0.4, 120)

    def point(across, down):
        return pyuff_ustb.Point(distance=np.hypot(across, down), azimuth=np.arctan2(across, down), elevation=0.0)

    face = [point(0.05 * np.sin(angle), 0.05 * np.cos(angle) - 0.05) for angle in angles]
    ranges, origin = (Z + 0.05, point(0, -0.05)) if origins == "apex" else (Z, face)
    across, down = ((Z + 0.05) * np.sin(angles[:, None])).ravel(), ((Z + 0.05) * np.cos(angles[:, None])).ravel() - 0.05
    grid = pyuff_ustb.SectorScan(azimuth_axis=angles, depth_axis=ranges, origin=origin, x=across, y=0 * across, z=down)
    scan = load_scan(write_uff(tmp_path / "a.uff", grid, IQ[0].T.reshape(-1, 1)))
    np.testing.assert_array_equal(scan.data[0], IQ[0])
    assert_geometry(scan, radius=0.05, start_depth=0.012, angle_step=0.8 / 119)


@pytest.mark.parametrize("suffix", [".uff", ".h5"])
@pytest.mark.parametrize("shape", [(-1, 4), (-1, 1, 4)])
def test_uff_channels_and_waves_are_not_frames(tmp_path, shape, suffix):
    path = write_uff(tmp_path / f"a{suffix}", pyuff_ustb.LinearScan(x_axis=X, z_axis=Z), IQ.T.reshape(shape))
    with pytest.raises(InputError, match="not summed"):
        load_scan(path)
