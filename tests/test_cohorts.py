"""Cohort tables as people type them, and the checks that keep patients apart."""

import json
import unicodedata

import numpy as np
import pandas as pd
import pytest
from helpers import hk, rf_of, speckle, train
from PIL import Image
from scipy.io import savemat

from qusnet import InputError
from qusnet.scan.cohort import read_cohort
from qusnet.scan.leaks import check_no_shared_frames, check_spellings, copies, fingerprint

RF = rf_of(speckle((6, 200, 40))) * 1000
QUICK = [
    "model.validation.permutations=0",
    "model.features.laws=[nakagami]",
    "model.validation.repeats=0",
    "model.validation.bootstrap=10",
]


@pytest.fixture
def table(tmp_path):
    """Writes a table beside a.npy, b.npy and mask.npy, and reads it."""
    np.save(tmp_path / "a.npy", RF[:3])
    np.save(tmp_path / "b.npy", RF[3:])
    np.save(tmp_path / "mask.npy", np.pad(np.ones((100, 20), bool), ((50, 50), (10, 10))))

    def read(*lines):
        (tmp_path / "cohort.csv").write_text("\n".join(lines), "utf-8")
        return read_cohort(tmp_path / "cohort.csv")

    return read


@pytest.mark.parametrize(
    "text",
    [
        "scan,patient,label,fs\nsub/a.npy,P1,yes,40e6\nsub/a.npy,P1,yes,40e6\n",
        "\ufeffMy study;;;\r\n;;;\r\n Scan ;PATIENT;Label;FS\r\nsub\\a.npy;P1;yes;40,0 MHz\r\n\r\nsub/a.npy;p1 "
        ";Yes;4e7\r\n;;;\r\n",
        'notes\tlabel\tscan\tpatient\tfs\n"a, b"\tyes\tsub/a.npy\tP1\t40MHz\n\tyes\tsub/a.npy\tP1\t40000000',
    ],
)
def test_cohort_tables_as_people_save_them(tmp_path, text):
    (tmp_path / "sub").mkdir()
    np.save(tmp_path / "sub/a.npy", RF)
    (tmp_path / "cohort.csv").write_text(text, "utf-8")
    entries = read_cohort(tmp_path / "cohort.csv")
    assert [(entry.scan, entry.patient, entry.label, entry.facts) for entry in entries] == [
        (tmp_path / "sub/a.npy", "P1", "yes", {"fs": 40e6})
    ] * 2


@pytest.mark.parametrize(
    "heading", ["Mask File", "masks", "mask_path", "ROI", "segmentation", "maks", "label", "truth", ""]
)
def test_masks_under_another_heading_are_never_ignored(table, heading):
    with pytest.raises(InputError, match="seems to hold masks"):
        table(f"scan,{heading},patient", "a.npy,mask.npy,1")
    with pytest.raises(InputError, match="its mask is empty"):
        table(f"scan,{heading},patient,mask", "a.npy,mask.npy,1,#N/A")
    assert table(f"scan,{heading},patient,mask", "a.npy,mask.npy,1,whole")[0].mask is None


@pytest.mark.parametrize("cells", [("a.roi", "b.roi"), ("mask", "mask")])
def test_regions_that_cannot_be_read_are_not_ignored_either(table, cells):
    with pytest.raises(InputError, match="roi seems to hold masks"):
        table("scan,roi", f"a.npy,{cells[0]}", f"b.npy,{cells[1]}")


def test_an_excel_table(tmp_path, table):
    rows = [["My study", *[None] * 5], [None] * 6, ["Patient", "Scan", "Mask", "Label", "Frame", "fs"]]
    rows += [[7, "a.npy", "mask.npy", 1, 2, 4e7], ["007", "b.npy", "whole", 0.0, None, "40 MHz"]]
    pd.DataFrame(rows).to_excel(tmp_path / "cohort.xlsx", header=False, index=False)
    entries = read_cohort(tmp_path / "cohort.xlsx")
    assert [(entry.patient, entry.label, entry.frame, entry.facts) for entry in entries] == [
        ("7", "1", 2, {"fs": 4e7}),
        ("7", "0", None, {"fs": 4e7}),
    ]
    scan, mask = entries[0].open()
    np.testing.assert_array_equal(scan.data, RF[2:3])
    assert mask.labels.sum() == 2000 and entries[1].where.endswith("row 5")


def test_other_columns_do_not_matter(table):
    assert (
        len(table("scan,roi,mask_area,liver segment,earlier scan,reader_masked", "a.npy,left lobe,12.5,IV,b.npy,yes"))
        == 1
    )


@pytest.mark.parametrize("blank", [",", ",NA", ", - ", ""])
def test_one_blank_mask_is_not_the_whole_frame(table, blank):
    with pytest.raises(InputError, match=r"row 3: its mask is empty.*write whole"):
        table("scan,mask", "a.npy,mask.npy", f"b.npy{blank}")
    assert [entry.mask is None for entry in table("scan,mask", "a.npy,mask.npy", "b.npy,Whole")] == [False, True]


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ("Müller", unicodedata.normalize("NFD", "MÜLLER"), True),
        ("P07", "p-7", True),
        ("7", "007.0", True),
        ("P 1", "\uff301\u200b", True),
        ("Anne Lee", "anne_lee", True),
        ("# 4", "4", True),
        ("1-11", "11-1", False),
        ("1.1", "1.10", False),
        ("P1a", "P1b", False),
        ("P10", "P1", False),
    ],
)
def test_spellings_of_a_patient(table, first, second, same):
    entries = table("patient,scan", f"{first},a.npy", "# a remark", f"{second},b.npy")
    assert len(entries) == 2 and (entries[0].patient == entries[1].patient) == same


def test_patients_who_differ_only_in_accents_are_asked_about(table):
    with pytest.raises(InputError, match="Zoe and Zoë may be the same"):
        check_spellings(table("patient,scan", "Zoë,a.npy", "Zoe,b.npy"))


@pytest.mark.parametrize(
    "copy",
    [RF[2], RF[2:5], RF[1].astype(np.float32) * 1e-9, (RF[0] + 2048).round().astype(np.int16), -RF[0].T],
    ids=["one frame", "overlapping frames", "another gain", "rounded", "transposed"],
)
def test_copied_frames_are_found_in_any_file(tmp_path, table, copy):
    np.savez(tmp_path / "copy.npz", rf=copy)
    with pytest.raises(InputError, match=r"row 3: frame 0 of copy.npz is the same as frame . of a.npy"):
        check_no_shared_frames(table("scan,patient", "a.npy,1", "copy.npz,2"))
    check_no_shared_frames(table("scan,patient", "a.npy,1", "copy.npz,1"))


def test_rows_that_share_a_file_but_no_frame(table):
    check_no_shared_frames(table("scan,patient,frame", "a.npy,1,0", "a.npy,2,1"))
    with pytest.raises(InputError, match=r"frame 1 of a.npy is the same as frame 1"):
        check_no_shared_frames(table("scan,patient,frame", "a.npy,1,", "a.npy,2,1"))


def test_frames_that_only_look_alike_are_no_copies(monkeypatch):
    """They share their padding, their gain and a bright interface."""
    monkeypatch.setattr("qusnet.scan.leaks._COMPARED_AT_ONCE", 5000)
    frames = hk((400, 120, 30), 3) * np.logspace(0, -2, 120)[:, None]
    frames[:, :20], frames[:, 70:], frames[:3] = 50 + np.sin(np.arange(20))[:, None], 0, 0
    frames[391] = frames[17]
    assert list(copies(np.stack([fingerprint(frame) for frame in frames]))) == [(17, 391)]


@pytest.fixture
def outcomes(tmp_path, qusnet_command):
    qusnet_command("simulate", "cohort", "--patients", 8, "--slices", 1, "--shape", "48x40", "--out", tmp_path / "data")
    path = tmp_path / "data/cohort.csv"
    path.write_text(path.read_text().replace("non-responder", "metastatic").replace("responder", "normal"))
    return path


def test_no_leak_between_tables(tmp_path, outcomes):
    np.savez(outcomes.with_name("other.npz"), hk((48, 40), 3))
    for row, message in [("other.npz,Patient-3", "in the training cohort too"), ("patient003.npz,new", "the same as")]:
        outcomes.with_name("test.csv").write_text(f"scan,patient,label\n{row},normal")
        with pytest.raises(SystemExit, match=message):
            tables = [f"data.cohort={outcomes}", f"data.test_cohort={outcomes.with_name('test.csv')}"]
            train(tmp_path / "run", "experiment=fractal", *tables)


def test_without_a_positive_class_each_is_reported_by_name(tmp_path, outcomes):
    common = ["experiment=fractal", f"data.cohort={outcomes}", *QUICK]
    by_name = train(tmp_path / "none", *common, "model.validation.repeats=1", "model.validation.folds=[4]")
    assert "test/sensitivity" not in by_name and "positive class is" not in (tmp_path / "none/report.html").read_text()
    tumours = pd.read_csv(tmp_path / "none/out_of_fold_tumours.csv")
    assert ((tumours.prediction == tumours.score_for) == (tumours.score > 0)).all()
    for label, own in tumours.groupby("label"):
        assert by_name[f"test/sensitivity/{label}"] == (own.prediction == label).mean()
        assert by_name[f"test/precision/{label}"] == (tumours.label[tumours.prediction == label] == label).mean()

    given = train(tmp_path / "given", *common, "data.positive=Metastatic")
    tumours = pd.read_csv(tmp_path / "given/out_of_fold_tumours.csv")
    assert set(tumours.score_for) == {"metastatic"}
    assert given["test/sensitivity"] == (tumours.prediction[tumours.label == "metastatic"] == "metastatic").mean()


def test_fit_takes_oasbud(tmp_path, qusnet_command):
    fields = ("id", "rf1", "rf2", "roi1", "roi2", "birads", "class")
    roi = np.pad(np.ones((150, 30)), ((25, 25), (5, 5)))
    lesions = [(f"p{index}", RF[2 * index], RF[2 * index + 1], roi, roi, "4a", index) for index in range(2)]
    savemat(tmp_path / "OASBUD.mat", {"data": np.array([lesions], [(field, "O") for field in fields])})
    command = ["fit", tmp_path / "OASBUD.mat", "--size", "whole", "--families", "rayleigh", "--out"]
    assert qusnet_command(*command, tmp_path / "all")[0] == 0
    regions = pd.read_csv(tmp_path / "all/regions.csv")
    assert list(regions.diagnosis) == ["benign"] * 2 + ["malignant"] * 2 and set(regions.samples) == {150 * 30}
    assert qusnet_command(*command, tmp_path / "one", "--variable", "data.rf2[1]")[0] == 0
    assert json.loads((tmp_path / "one/settings.json").read_text())["options"]["variable"] == "data.rf2[1]"


def test_fit_names_colours_and_refuses_a_number_that_changes_meaning(tmp_path, table, qusnet_command):
    canvas = np.zeros((200, 40, 3), np.uint8)
    for name, rows, colour in (("red", np.s_[:90], (255, 0, 0)), ("both", np.s_[100:], (0, 255, 0))):
        canvas[rows] = colour
        Image.fromarray(canvas).save(tmp_path / f"{name}.png")
    table("scan,mask", "a.npy,red.png", "b.npy,both.png")
    command = ["fit", tmp_path / "cohort.csv", "--size", "whole", "--families", "rayleigh", "--out", tmp_path / "out"]
    assert "label 1 is green in this mask and red in another" in qusnet_command(*command, "--labels", "1=liver")[2]
    assert qusnet_command(*command, "--labels", "Red=liver")[0] == 0
    regions = pd.read_csv(tmp_path / "out/regions.csv")
    assert list(regions.medium) == ["liver", "green", "liver"] and list(regions.first_sample) == [0, 100, 0]
