"""Regions that are not drawn on the samples: written down, from ImageJ, or traced on the B-mode."""

import json

import numpy as np
import pytest
import roifile
from helpers import speckle
from PIL import Image, ImageDraw
from roifile import ROI_TYPE, ImagejRoi
from scipy import ndimage

from qusnet import InputError, Scan, load_mask, load_scan
from qusnet.cli.main import main

LINEAR = Scan(speckle((3, 300, 101)), depth_step=1e-4, pitch=2e-4, start_depth=0.01)
FAN = {"depth_step": 2e-4, "radius": 0.03, "angle_step": 0.008}
BOX = {"lateral": [-4.1, 2.1], "depth": [19.95, 29.95]}


def overlap(found, wanted):
    return (found & wanted).sum() / (found | wanted).sum()


def test_a_box_takes_the_samples_within_it():
    mask = load_mask({"name": "liver", "box": BOX}, LINEAR)
    wanted = np.zeros((1, 300, 101), bool)
    wanted[0, 100:200, 30:61] = True
    assert mask.names == {1: "liver"} and np.array_equal(mask.labels, wanted)
    in_samples = {"unit": "samples", "box": {"lateral": [30, 61], "depth": [100, 200]}}
    np.testing.assert_array_equal(load_mask(in_samples, LINEAR).labels, wanted)


def test_a_polygon_on_a_fan_is_straight_in_the_picture():
    scan = Scan(speckle((300, 121)), **FAN)
    mask = load_mask([{"polygon": [[0, 20], [20, 20], [0, 50]]}], scan)
    reach, angle = 30 + 0.2 * np.arange(300)[:, None], 0.008 * (np.arange(121) - 60)
    x, z = reach * np.sin(angle), reach * np.cos(angle) - 30
    assert overlap(mask.labels[0] > 0, (x >= 0) & (z >= 20) & (x / 20 + (z - 20) / 30 < 1)) > 0.995


def test_a_file_of_regions_with_frames_and_one_within_another(tmp_path):
    lesion = {"Name": "lesion", "box": {"lateral": [-1.1, 1.1], "depth": [22.05, 24.05]}, "frames": [1, 2]}
    (tmp_path / "r.json").write_text(
        "\ufeff" + json.dumps({"regions": [lesion, {"name": "liver", "box": BOX}]}), "utf-8"
    )
    mask = load_mask(tmp_path / "r.json", LINEAR)
    assert mask.names == {1: "lesion", 2: "liver"}
    assert [np.bincount(frame.ravel()).tolist()[1:] for frame in mask.labels] == [[0, 3100], [220, 2880], [220, 2880]]
    np.testing.assert_array_equal(load_mask(tmp_path / "r.json", LINEAR.frames(1, 3)).labels, mask.labels[1:])


@pytest.mark.parametrize(
    ("regions", "message"),
    [
        ({"box": {"lateral": [-0.004, 0.002], "depth": [0.02, 0.03]}}, "outside the scan, which spans -10 to 10"),
        ({"box": {"lateral": [0, 100], "depth": [20, 30]}}, "mostly outside"),
        ({"box": [0, 20, 5, 30]}, "write it like"),
        ({"box": BOX, "frame": 1}, "did you mean 'frames'"),
        ({"box": BOX, "frames": [3]}, "the scan has 3"),
        ({"polygon": [[0, 20], [1, 30]]}, "from 3 to"),
        ({"regions": [{"box": BOX}], "format": 2}, "newer qusnet"),
        ([{"box": BOX}, {"box": {"lateral": [0, 5], "depth": [25, 35]}}], "overlap"),
        ([{"box": BOX}, {"box": BOX}], "overlap"),
    ],
)
def test_faulty_regions_are_named(regions, message):
    with pytest.raises(InputError, match=message):
        load_mask(regions, LINEAR)


def test_millimetres_need_the_geometry():
    with pytest.raises(InputError, match="fs and pitch"):
        load_mask({"box": BOX}, Scan(LINEAR.data))


def test_shapes_on_the_command_line(tmp_path, qusnet_command):
    np.save(tmp_path / "scan.npy", LINEAR.data[0])
    facts = ["--depth-step", "0.1mm", "--pitch", "0.2mm", "--start-depth", "10mm", "--parameters", "snr"]
    shapes = ["--box", "-4.1:2.1,19.95:29.95", "--polygon", "Node=-5,32 5,32 5, 38"]
    assert qusnet_command("measure", tmp_path / "scan.npy", *facts, *shapes, "--out", tmp_path / "out")[0] == 0
    table = np.genfromtxt(tmp_path / "out/measurements.csv", delimiter=",", names=True, dtype=None, encoding="utf-8")
    assert list(table["region"]) == ["label 1", "Node"] and list(table["samples"]) == pytest.approx(
        [3100, 1500], rel=0.04
    )


def imagej_box(left, top, right, bottom, kind=ROI_TYPE.RECT, **fields):
    return ImagejRoi(roitype=kind, left=left, top=top, right=right, bottom=bottom, **fields)


def test_imagej_regions_on_the_samples(tmp_path):
    triangle = ImagejRoi.frompoints([[60, 200], [100, 200], [60, 280]], name="0002-0240-0080", position=1)
    rois = [
        imagej_box(10, 20, 50, 120, name="liver"),
        imagej_box(60, 20, 100, 120, ROI_TYPE.OVAL, name="cyst"),
        triangle,
    ]
    roifile.roiwrite(tmp_path / "RoiSet.zip", rois)
    mask = load_mask(tmp_path / "RoiSet.zip", LINEAR)
    assert mask.names == {1: "liver", 2: "cyst", 3: "label 1"} and (mask.labels[:, 20:120, 10:50] == 1).all()
    assert np.bincount(mask.labels[1].ravel())[1:] == pytest.approx([4000, 1000 * np.pi, 1600], rel=0.01)
    assert [3 in frame for frame in mask.labels] == [False, True, False]

    imagej_box(10, 20, 50, 120, ROI_TYPE.LINE).tofile(tmp_path / "line.roi")
    with pytest.raises(InputError, match="encloses no area"):
        load_mask(tmp_path / "line.roi", LINEAR)


def test_imagej_regions_that_fit_twice_are_asked_about(tmp_path):
    scan = Scan(speckle((300, 200)), depth_step=1e-4, pitch=2e-4)
    imagej_box(100, 100, 150, 200, name="p01").tofile(tmp_path / "p01.roi")
    with pytest.raises(InputError, match="--drawn-on"):
        load_mask(tmp_path / "p01.roi", scan)
    mask = load_mask(tmp_path / "p01.roi", scan, drawn_on="samples")
    assert mask.names == {1: "label 1"} and mask.labels[0, 100:200, 100:150].sum() == mask.labels.sum() == 5000


@pytest.fixture(scope="module")
def pictured(tmp_path_factory):
    """A fan with a bright round lesion, its B-mode, the lesion's samples, and the box that shows them."""
    folder = tmp_path_factory.mktemp("traced")
    across, down = Scan(speckle((300, 121)), **FAN).positions
    lesion = np.hypot(across - 0.012, down - 0.035) < 0.008
    np.savez(folder / "scan.npz", iq=speckle((300, 121), cell=(3, 2)) * (1 + 99 * lesion), **FAN)
    assert main(["map", str(folder / "scan.npz"), "--parameters", "snr", "--out", str(folder / "out")]) == 0
    picture = Image.open(folder / "out/scan/b_mode.png").convert("RGB")

    grey = ndimage.median_filter(np.asarray(picture)[..., 0], 7)
    blobs, _ = ndimage.label(ndimage.binary_opening((grey > 130) & (grey < 255), iterations=12))
    rows, columns = ndimage.find_objects(blobs)[0]
    return load_scan(folder / "scan.npz"), picture, lesion, (columns.start, rows.start, columns.stop, rows.stop)


@pytest.mark.parametrize("how", ["mask.png", "outline.png", "painted.jpg", "oval.roi"])
def test_what_is_traced_on_the_b_mode_selects_the_lesion(tmp_path, pictured, how):
    scan, picture, lesion, box = pictured
    drawn = Image.new("L", picture.size) if how == "mask.png" else picture.copy()
    style = {"mask.png": {"fill": 255}, "outline.png": {"outline": (237, 28, 36), "width": 2}}
    if how == "oval.roi":
        imagej_box(*box, ROI_TYPE.OVAL).tofile(tmp_path / how)
    else:
        ImageDraw.Draw(drawn).ellipse(box, **style.get(how, {"fill": "yellow"}))
        drawn.save(tmp_path / how)
    mask = load_mask(tmp_path / how, scan)
    assert overlap(mask.labels[0] > 0, lesion) > 0.88
    assert list(mask.names.values()) == [{"outline.png": "red", "painted.jpg": "yellow"}.get(how, "label 1")]


def test_faulty_tracings_are_named(tmp_path, pictured):
    scan, picture, _, box = pictured
    picture.save(tmp_path / "plain.png")
    opened = picture.copy()
    ImageDraw.Draw(opened).arc(box, 0, 300, "red", 2)
    opened.save(tmp_path / "open.png")
    Image.new("L", (400, 300), 255).save(tmp_path / "resized.png")
    for name, message in {"plain": "nothing on it", "open": "not closed", "resized": "at its own size"}.items():
        with pytest.raises(InputError, match=message):
            load_mask(tmp_path / f"{name}.png", scan)
