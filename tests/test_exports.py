"""Exported maps lie on their source, and say where their values are."""

import numpy as np
import pytest
import SimpleITK as sitk
from helpers import SHARED, needs_scans, rf_of, speckle, write_itk, write_nrrd
from scipy.io import loadmat, savemat

from qusnet import load_mask, load_scan

LESION = np.zeros((4, 240, 48), bool)
LESION[1:3, 30:110, 6:22] = True
IQ = speckle(LESION.shape, (4, 2)) * (1 + 29 * LESION)
RF = rf_of(IQ).astype(np.float32)
TURNED = [[0, 0.6, 0.8], [0, 0.8, -0.6], [-1, 0, 0]]


@pytest.fixture
def export(tmp_path, qusnet_command):
    def run(path, *options):
        plain = ["--parameters", "nakagami_omega", "--window", "7x3", "--no-compensate", "--export", "mat,nii"]
        status, _, error = qusnet_command("map", path, *plain, *options, "--out", tmp_path / "out")
        assert status == 0, error
        return next((tmp_path / "out").iterdir())

    return run


def centre(image, threshold):
    """Of what is brighter than the threshold, in the image's own space."""
    bright = np.argwhere(np.abs(sitk.GetArrayFromImage(image)) > threshold).mean(0)
    return np.array(image.TransformContinuousIndexToPhysicalPoint(bright[::-1].tolist()))


def sources(folder):
    far_first = IQ[:, ::-1].swapaxes(1, 2)
    interleaved = np.stack([far_first.real, far_first.imag], 3).reshape(4, 48, 480)
    plus = {"UltrasoundImageType": "RF_IQ_LINE", "UltrasoundImageOrientation": "NM"}
    centimetres = ["space dimension: 2", "space directions: (0.002,0) (0,0.02)", 'space units: "cm" "cm"']
    return {
        "turned": lambda: write_itk(folder / "a.nii.gz", RF.swapaxes(1, 2), (0.02, 0.2, 0.5), (3, -7, 20), TURNED),
        "lines first": lambda: write_itk(folder / "a.mha", RF.transpose(1, 0, 2), (0.2, 0.5, 0.02), (1, 2, 3)),
        "cine": lambda: write_itk(folder / "a.nii", RF[:, None], (0.2, 0.02, 1, 0.04), (1, 2, 3, 0)),
        "interleaved": lambda: write_itk(folder / "a.mha", interleaved, (1, 1, 1), **plus),
        "flat": lambda: write_nrrd(folder / "a.nrrd", RF[1].T, *centimetres),
    }


@pytest.mark.parametrize("options", [[], ["--stride", "7x2", "--frames", "1:4"]], ids=["dense", "strided"])
@pytest.mark.parametrize("source", sources(None))
def test_nifti_maps_lie_on_their_source(tmp_path, export, source, options):
    path = sources(tmp_path)[source]()
    exported = sitk.ReadImage(export(path, *options[: 2 if source == "flat" else 4]) / "nakagami_omega.nii.gz")
    original = sitk.ReadImage(path)
    found, wanted = (
        np.array(original.TransformPhysicalPointToContinuousIndex(centre(*each).tolist()))
        for each in ((exported, 300), (original, 6))
    )
    assert (np.abs(found - wanted) <= 0.015 * np.array(original.GetSize())).all()


def test_an_average_spans_the_volume(tmp_path, export):
    path = sources(tmp_path)["turned"]()
    exported = sitk.ReadImage(export(path, "--average") / "nakagami_omega.nii.gz")
    placed = sitk.Resample(exported, sitk.ReadImage(path), sitk.Transform(), sitk.sitkNearestNeighbor)
    assert exported.GetSize()[2] == 1 and (sitk.GetArrayFromImage(placed) > 0).all()


@pytest.mark.parametrize("order", [(1, 2, 0), (2, 1, 0)])
def test_matlab_maps_index_as_their_source_does(tmp_path, export, order):
    across, down = 0.01 - np.arange(48) * 2e-4, 0.02 - np.arange(240) * 5e-5
    savemat(tmp_path / "a.mat", {"iq": IQ.transpose(order), "x": across, "z": down})
    folder = export(tmp_path / "a.mat")
    found = loadmat(folder / "maps.mat")
    assert ((found["nakagami_omega"] > 300) == LESION.transpose(order)).mean() > 0.98
    for name, mesh in zip("xz", np.meshgrid(across, down), strict=True):
        np.testing.assert_allclose(found[name], mesh if order[0] == 1 else mesh.T)

    # Without a header to follow, NIfTI has depth, lateral position and slices; a mask drawn there comes back.
    image = sitk.ReadImage(folder / "nakagami_omega.nii.gz")
    np.testing.assert_allclose(centre(image, 300)[:2], [1e3 * down[70], 1e3 * across[6:22].mean()], atol=0.12)
    sitk.WriteImage(sitk.Flip(image > 300, [True, True, False]), tmp_path / "drawn.nii")
    assert (load_mask(tmp_path / "drawn.nii", load_scan(tmp_path / "a.mat")).labels == LESION[:, ::-1]).mean() > 0.98


def test_a_fan_has_its_true_coordinates(tmp_path, export):
    np.save(tmp_path / "a.npy", RF)
    facts = ["--depth-step", "0.1mm", "--start-depth", "5mm", "--radius", "40mm", "--angle-step", "0.01"]
    folder = export(tmp_path / "a.npy", *facts, "--stride", "3x2")
    reach, angles = 0.045 + np.arange(0, 240, 3)[:, None] * 1e-4, (np.arange(0, 48, 2) - 23.5) * 0.01
    for name, wanted in {"x": reach * np.sin(angles), "z": reach * np.cos(angles) - 0.04}.items():
        np.testing.assert_allclose(loadmat(folder / "maps.mat")[name], wanted, atol=1e-12)
        millimetres = sitk.GetArrayFromImage(sitk.ReadImage(folder / f"{name}.nii.gz"))
        np.testing.assert_allclose(millimetres[0].T, 1e3 * wanted, atol=1e-4)


def test_no_file_is_mapped_while_it_is_exported(tmp_path, export, monkeypatch):
    """Windows refuses to delete such a file."""
    np.savez(tmp_path / "a.npz", rf=RF)
    monkeypatch.setattr("mmap.mmap", None)
    assert {path.suffix for path in export(tmp_path / "a.npz").iterdir()} >= {".npz", ".mat", ".gz"}


@needs_scans
def test_the_mouse_livers_map_lies_on_its_label(export):
    label = SHARED / "scans/mouse-liver/MouseLiverRF-label.mha"
    exported = sitk.ReadImage(export(label.with_name("MouseLiverRF.mha"), "--mask", label) / "flags.nii.gz")
    placed = sitk.Resample(exported, sitk.ReadImage(label), sitk.Transform(), sitk.sitkNearestNeighbor, 1)
    inside = sitk.GetArrayFromImage(placed) & 1 == 0
    assert (inside == (sitk.GetArrayFromImage(sitk.ReadImage(label)) > 0)).mean() > 0.999
