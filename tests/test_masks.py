"""Masks stay on their tissue, and mean the same in every file."""

import numpy as np
import pytest
import SimpleITK as sitk
from helpers import cells, rf_of, speckle, write_itk, write_nrrd
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageFilter
from scipy import ndimage
from scipy.io import savemat

from qusnet import InputError, load_mask, load_scan

RF = rf_of(speckle((3, 200, 40)) * 1000).astype(np.int16)
LABELS = np.zeros(RF.shape, np.uint8)
LABELS[:2, 10:50, 5:20], LABELS[1:, 100:180, 25:36] = 1, 2
FLAT = LABELS[1]
SQUARE = rf_of(speckle((1, 96, 96)))
CORNER = np.zeros((96, 96), np.uint8)
CORNER[5:20, 50:90] = 1
SPACING, ORIGIN = (0.02, 0.2, 0.5), (10.0, -4.0, 30.0)
DEPTH, LINE = np.ogrid[:160, :120]
DISC, BAR = np.hypot(DEPTH - 50, LINE - 50) < 30, (abs(DEPTH - 125) < 15) & (abs(LINE - 60) < 45)


def write(path, values):
    """In the format that the suffix names, with the axes as they are given."""
    if path.suffix in (".png", ".tif", ".bmp"):
        first, *others = (Image.fromarray(page) for page in values.reshape(-1, *values.shape[-2:]))
        first.save(path, **{"save_all": True, "append_images": others} if others else {})
    elif path.suffix == ".npy":
        np.save(path, values)
    elif path.suffix == ".mat":
        savemat(path, {"values": values})
    else:
        write_itk(path, values, (1, 1, 1))
    return path


def picture(tmp_path, image, name="mask.png", **options):
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(tmp_path / name, **options)
    mask = load_mask(tmp_path / name, (1, 160, 120))
    return {name: mask.labels[0] == label for label, name in mask.names.items()}


def painted(*regions):
    canvas = np.zeros((160, 120, 3), np.uint8)
    for region, colour in regions:
        canvas[region] = colour
    return canvas


@pytest.fixture(scope="module")
def volume(tmp_path_factory):
    return write_itk(tmp_path_factory.mktemp("scan") / "scan.nii.gz", RF.swapaxes(1, 2), SPACING, ORIGIN)


@pytest.mark.parametrize("suffix", [".png", ".tif", ".bmp", ".npy", ".mat", ".nii.gz", ".nrrd", ".mha"])
@pytest.mark.parametrize("transposed", [False, True])
def test_a_flat_mask_in_any_format_and_order(tmp_path, volume, suffix, transposed):
    path = write(tmp_path / f"mask{suffix}", FLAT.T if transposed else FLAT)
    for scan in (load_scan(volume), RF.shape):
        mask = load_mask(path, scan)
        np.testing.assert_array_equal(mask.labels, FLAT[None])
        assert mask.names == {1: "label 1", 2: "label 2"}
    with pytest.raises(InputError, match="does not fit"):
        load_mask(path, shape=(3, 100, 40))


@pytest.mark.parametrize(("suffix", "order"), [(".tif", (0, 1, 2)), (".tif", (0, 2, 1)), (".mat", (1, 2, 0))])
def test_a_stack_has_a_page_for_each_frame(tmp_path, volume, suffix, order):
    path, scan = write(tmp_path / f"mask{suffix}", LABELS.transpose(order)), load_scan(volume)
    np.testing.assert_array_equal(load_mask(path, scan).labels, LABELS)
    assert load_mask(path, scan.frames(1, 3).frames(1, 2)).names == {2: "label 2"}


def test_masks_in_a_matlab_file_beside_the_scan(tmp_path):
    savemat(tmp_path / "a.mat", {"rf": cells(*RF), "roi": cells(*LABELS)})
    np.testing.assert_array_equal(load_mask(tmp_path / "a.mat", load_scan(tmp_path / "a.mat")).labels, LABELS)
    savemat(tmp_path / "one.mat", {"roi": cells(np.zeros((0, 0)), FLAT, np.zeros((0, 0)))})
    np.testing.assert_array_equal(load_mask(tmp_path / "one.mat", RF.shape).labels.any((1, 2)), [False, True, False])
    savemat(tmp_path / "b.mat", {"rf": RF[0], "cyst": FLAT == 1, "liver": FLAT == 2})
    assert load_mask(tmp_path / "b.mat", load_scan(tmp_path / "b.mat")).names == {1: "cyst", 2: "liver"}


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(
    ("scan", "mask"), [(".npy", ".npy"), (".npy", ".png"), (".mat", ".mat"), (".npy", ".mat"), (".mha", ".nrrd")]
)
def test_a_square_mask_is_stored_as_its_scan_is(tmp_path, scan, mask, transposed):
    scan = load_scan(write(tmp_path / f"scan{scan}", SQUARE[0].T if transposed else SQUARE[0]))
    path = write(tmp_path / f"mask{mask}", CORNER.T if transposed else CORNER)
    np.testing.assert_array_equal(load_mask(path, scan).labels[0], CORNER)
    np.testing.assert_array_equal(load_mask(path, scan, depth_axis=int(not transposed)).labels[0], CORNER.T)


def test_a_square_mask_of_a_format_with_another_custom_is_asked_about(tmp_path):
    scan, path = load_scan(write(tmp_path / "scan.mat", SQUARE[0])), write(tmp_path / "mask.nii", CORNER.T)
    with pytest.raises(InputError, match="--mask-depth-axis"):
        load_mask(path, scan)
    np.testing.assert_array_equal(load_mask(path, scan, depth_axis=1).labels[0], CORNER)


@pytest.mark.parametrize("suffix", [".mha", ".npy"])
def test_a_mask_on_iq_stored_far_end_first(tmp_path, suffix):
    iq = speckle((3, 200, 40))[:, ::-1].swapaxes(1, 2)
    stored = np.stack([iq.real, iq.imag], 3).reshape(3, 40, 400)
    fields = {"UltrasoundImageType": "RF_IQ_LINE", "UltrasoundImageOrientation": "NM"}
    scan = load_scan(write_itk(tmp_path / "scan.mha", stored, (1, 1, 1), **fields))
    path = write(tmp_path / f"mask{suffix}", LABELS[:, ::-1].swapaxes(1, 2).repeat(2, 2))
    np.testing.assert_array_equal(load_mask(path, scan).labels, LABELS)
    np.testing.assert_array_equal(load_mask(write(tmp_path / "upright.npy", LABELS), scan).labels, LABELS)


@given(st.permutations(range(3)), st.lists(st.booleans(), min_size=3, max_size=3), st.booleans())
def test_headers_place_a_mask_however_it_is_stored(volume, order, flips, cropped):
    image = sitk.GetImageFromArray(LABELS.swapaxes(1, 2))
    image.CopyInformation(sitk.ReadImage(volume))
    image = sitk.PermuteAxes(sitk.Flip(image[7:190, 3:38] if cropped else image, flips), order)
    sitk.WriteImage(image, path := volume.with_name("mask.nrrd"))
    np.testing.assert_array_equal(load_mask(path, load_scan(volume)).labels, LABELS)


def test_a_coarser_mask_a_single_slice_and_one_that_lies_elsewhere(tmp_path, volume):
    scan, stored = load_scan(volume), LABELS.swapaxes(1, 2)
    coarse = write_itk(tmp_path / "coarse.nii", stored[..., ::10], (0.2, 0.2, 0.5), (10.09, -4, 30))
    np.testing.assert_array_equal(load_mask(coarse, scan).labels, LABELS)
    single = write_itk(tmp_path / "single.nii", stored[1:2], SPACING, (10, -4, 30.5))
    np.testing.assert_array_equal(load_mask(single, scan).labels, LABELS * np.array([0, 1, 0])[:, None, None])
    np.testing.assert_array_equal(load_mask(write_itk(tmp_path / "bare.nii", stored, SPACING), scan).labels, LABELS)
    with pytest.raises(InputError, match="reaches outside"):
        load_mask(write_itk(tmp_path / "moved.nii", stored, SPACING, (10, 0, 30)), scan)
    with pytest.raises(InputError, match="tilted"):
        turned = [[0.8, -0.6, 0], [0.6, 0.8, 0], [0, 0, 1]]
        load_mask(write_itk(tmp_path / "turned.nii", stored, SPACING, ORIGIN, turned), scan)


def test_a_picture_of_another_size_is_not_a_crop(tmp_path):
    scan = load_scan(write(tmp_path / "scan.mha", RF.swapaxes(1, 2)))
    with pytest.raises(InputError, match="does not fit"):
        load_mask(write(tmp_path / "mask.mha", np.ones((3, 30, 100), np.uint8)), scan)


def test_a_mask_that_copies_the_numbers_of_a_scan_in_centimetres(tmp_path):
    header = [
        "space dimension: 2",
        "space directions: (0.002,0) (0,0.02)",
        "space origin: (1,2)",
        'space units: "cm" "cm"',
    ]
    scan = load_scan(write_nrrd(tmp_path / "scan.nrrd", RF[0].T, *header))
    for scale in (1, 10):
        path = write_itk(tmp_path / "mask.nii", FLAT.T, (0.002 * scale, 0.02 * scale), (scale, 2 * scale))
        np.testing.assert_array_equal(load_mask(path, scan).labels[0], FLAT)


def slicer(path, layers, *segments):
    """Cropped to depth 10-180 and lines 5-36, in the RAS space of older files."""
    cropped = np.stack(layers, 3)[:, 10:180, 5:36].swapaxes(1, 2)
    layered = len(layers) > 1
    header = [
        f"kinds: {'list ' * layered}domain domain domain",
        "space: right-anterior-superior",
        f"space directions: {'none ' * layered}(-0.02,0,0) (0,-0.2,0) (0,0,0.5)",
        "space origin: (-10.2,3,30)",
    ]
    for number, (name, layer, value) in enumerate(segments):
        header += [f"Segment{number}_Name:={name}", f"Segment{number}_Layer:={layer}"]
        header += [f"Segment{number}_LabelValue:={value}"]
    return write_nrrd(path, cropped if layered else cropped[..., 0], *header)


def test_slicer_segments(tmp_path, volume):
    scan, path = load_scan(volume), tmp_path / "a.seg.nrrd"
    first, second = ((label == LABELS).astype(np.uint8) for label in (1, 2))
    for layers, places in (([LABELS], [(0, 1), (0, 2)]), ([first, second], [(0, 1), (1, 1)])):
        mask = load_mask(slicer(path, layers, ("cyst", *places[0]), ("liver", *places[1])), scan)
        np.testing.assert_array_equal(mask.labels, LABELS)
        assert mask.names == {1: "cyst", 2: "liver"}
    slicer(path, [first, first | second], ("cyst", 0, 1), ("organ", 1, 1))
    with pytest.raises(InputError, match="'cyst' and 'organ' overlap"):
        load_mask(path, scan)
    np.testing.assert_array_equal(load_mask(path, scan, "Organ").labels, LABELS > 0)


@pytest.mark.parametrize(
    ("colour", "name"),
    [((255, 255, 255), "label 1"), ((128, 128, 128), "label 128"), ((255, 0, 0), "red"), ((18, 99, 200), "#1263c8")],
)
@pytest.mark.parametrize("other", [(0, 0, 0), (60, 60, 60), (0, 255, 0)])
def test_a_colour_keeps_its_name_whatever_else_is_drawn(tmp_path, colour, name, other):
    image = Image.fromarray(painted((DISC, colour), (BAR, other)))
    for form in (image, image.convert("RGBA"), image.quantize(3), image.quantize(3).remap_palette([2, 0, 1])):
        regions = picture(tmp_path, form)
        np.testing.assert_array_equal(regions[name], DISC)
        assert len(regions) == 1 + any(other)


def test_other_ways_to_store_inside(tmp_path):
    transparent = np.dstack([np.full((160, 120, 3), 255), DISC * 120]).astype(np.uint8)
    numbered = Image.fromarray(DISC.astype(np.uint8)).convert("P")
    numbered.putpalette([68, 1, 84, 253, 231, 37])  # no black
    for image in (DISC, DISC * np.uint16(65535), transparent, transparent * np.uint8([0, 0, 0, 1]), numbered):
        regions = picture(tmp_path, image)
        assert list(regions) == ["label 1"] and (regions["label 1"] == DISC).all()


def test_pictures_that_could_mean_either_are_refused(tmp_path):
    inverted = Image.fromarray(DISC * np.uint8(255)).convert("P")
    inverted.putpalette(np.repeat(np.arange(255, -1, -1), 3).tolist())
    with pytest.raises(InputError, match="black on white"):
        picture(tmp_path, inverted)
    with pytest.raises(InputError, match="black on white"):
        picture(tmp_path, ~DISC)
    yellow_on_purple = Image.fromarray(painted((DISC, (253, 231, 37)), (~DISC, (68, 1, 84))))
    background_last = yellow_on_purple.quantize(2)
    background_last = (
        background_last.remap_palette([1, 0]) if background_last.getpixel((0, 0)) == 0 else background_last
    )
    for image in (yellow_on_purple, background_last, 255 - painted((DISC, (0, 255, 255))), DISC * np.uint8(200) + 30):
        with pytest.raises(InputError, match="no black or transparent background"):
            picture(tmp_path, image)
    b_mode = (np.abs(speckle((160, 120))) * 100 * DISC).clip(0, 255).astype(np.uint8)
    for path in (write(tmp_path / "b_mode.png", b_mode), write(tmp_path / "b_mode.npy", b_mode)):
        with pytest.raises(InputError, match="shades"):
            load_mask(path, (1, 160, 120))


@pytest.mark.parametrize("harm", ["jpeg 95", "jpeg 60", "blur 1", "blur 3", "bilinear", "lanczos"])
@pytest.mark.parametrize(
    "colours",
    [{"label 1": (255, 255, 255)}, {"red": (255, 0, 0), "green": (0, 255, 0)}, {"label 1": 255, "label 128": 128}],
    ids=["white", "colours", "greys"],
)
def test_lossy_and_smoothed_edges(tmp_path, harm, colours):
    wanted = dict(zip(colours, (DISC, BAR), strict=False))
    image = Image.fromarray(painted(*zip(wanted.values(), colours.values(), strict=True)))
    kind, _, amount = harm.partition(" ")
    if kind == "blur":
        image = image.filter(ImageFilter.GaussianBlur(int(amount)))
    elif kind != "jpeg":
        image = image.resize((60, 80), Image.Resampling.NEAREST).resize((120, 160), Image.Resampling[kind.upper()])
    regions = picture(tmp_path, image, "mask.jpg", quality=int(amount)) if kind == "jpeg" else picture(tmp_path, image)
    assert regions.keys() == wanted.keys()
    for name, region in wanted.items():
        assert (regions[name] >= ndimage.binary_erosion(region, iterations=3)).all()
        assert (regions[name] <= ndimage.binary_dilation(region, iterations=3)).all()
        assert regions[name].sum() == pytest.approx(region.sum(), rel=0.05)


def test_smoothed_arrays_thin_labels_and_atlases(tmp_path):
    smooth = ndimage.gaussian_filter(DISC.astype(float), 1.5)
    for values in (smooth, (smooth * 255).round().astype(np.uint8)):
        mask = load_mask(write(tmp_path / "smooth.npy", values), (1, 160, 120))
        assert len(mask.names) == 1 and ((mask.labels[0] > 0) != DISC).sum() < 20

    thin = DISC * np.uint8(200)
    thin[120, 10:100] = 90
    assert {name: region.sum() for name, region in picture(tmp_path, thin).items()} == {
        "label 90": 90,
        "label 200": DISC.sum(),
    }
    atlas = (DEPTH // 16 * 12 + LINE // 10).astype(np.uint8)
    np.testing.assert_array_equal(load_mask(write(tmp_path / "atlas.nii", atlas), (1, 160, 120)).labels[0], atlas)
