import numpy as np
import pytest
import pywt
import torch
from helpers import REFERENCE, window_at
from scipy import ndimage

from qusnet import InputError, texture
from qusnet.stats.batching import AtOnce
from qusnet.texture.harmonics import harmonic_bands, radial_profile

NOISE = np.random.default_rng(0).normal(size=(96, 96))


@pytest.mark.parametrize("sample", REFERENCE["samples"].values())
def test_reference_values(sample):
    values = np.array(sample["values"])
    assert texture.fractal_dimension(values[:49].reshape(7, 7), 7, clip=False)[3, 3] == pytest.approx(
        sample["fractal"]["fd"], rel=1e-9
    )
    assert texture.lacunarity(values.reshape(8, 8)) == pytest.approx(sample["fractal"]["lacunarity"], rel=1e-9)


@pytest.mark.parametrize("hurst", [0.2, 0.5, 0.8])
def test_dimension_of_exact_fractional_brownian_motion(hurst):
    points = np.mgrid[1:16, 1:16].reshape(2, -1).T
    power = np.linalg.norm(points, axis=1) ** (2 * hurst)
    covariance = power[:, None] + power - np.linalg.norm(points[:, None] - points, axis=2) ** (2 * hurst)
    surfaces = (np.random.default_rng(0).normal(size=(600, 225)) @ np.linalg.cholesky(covariance).T).reshape(-1, 15, 15)
    assert texture.fractal_dimension(surfaces, 15)[:, 7, 7].mean() == pytest.approx(3 - hurst, abs=0.045)


def test_planes_noise_and_large_images(monkeypatch):
    assert texture.fractal_dimension(np.add.outer(np.arange(30.0), 2 * np.arange(30)))[10:20, 10:20] == pytest.approx(2)
    assert (texture.fractal_dimension(np.ones((9, 9))) == 2).all()
    whole = texture.fractal_dimension(NOISE)
    assert whole.mean() == pytest.approx(2.97, abs=0.02)
    monkeypatch.setattr("qusnet.texture.fractal._PIXELS", AtOnce(1, times_on_gpu=1))
    np.testing.assert_allclose(texture.fractal_dimension(np.stack([NOISE, 1e9 * NOISE + 5])), [whole, whole])


def test_lacunarity_map_and_mask():
    values = 2.5 + 0.1 * NOISE
    samples = window_at(values, (1, 50), (7, 7))
    assert texture.lacunarity_map(values, 7)[1, 50] == pytest.approx(samples.var() / samples.mean() ** 2)
    assert texture.lacunarity(values, NOISE > 0) == pytest.approx(
        values[NOISE > 0].var() / values[NOISE > 0].mean() ** 2
    )


@pytest.mark.parametrize("shape", [(72, 80), (75, 93)])
def test_packets_match_pywavelets(shape):
    image = NOISE[: shape[0], : shape[1]]
    tree, bands = pywt.WaveletPacket2D(image, "db4", "periodization", 3), texture.wavelet_packets(image)
    assert len(bands) == 84
    for path, band in bands.items():
        np.testing.assert_allclose(band, tree[path].data, atol=1e-12)


def test_path_descends_into_the_highest_signature():
    path = texture.fractal_path(lambda subband: {"v": 1, "vd": 1}.get(subband, 0))
    assert path == ["a", "h", "v", "d", "va", "vh", "vv", "vd", "vda", "vdh", "vdv", "vdd"]


def test_harmonics_are_a_tight_frame_on_their_annulus():
    rho = torch.linspace(torch.pi / 2**6, torch.pi / 2, 500, dtype=torch.float64)
    torch.testing.assert_close(sum(radial_profile(rho * 2**scale) ** 2 for scale in range(6)), torch.ones_like(rho))
    wave = np.cos(np.pi * 13 / 96 * (np.arange(96) + 0.5)) * np.ones((96, 1))
    np.testing.assert_allclose((texture.circular_harmonics(wave, 3, 6) ** 2).mean((2, 3)).sum(1), 0.5)


def test_harmonics_follow_their_definition():
    image = NOISE[:20, :15]
    mirrored = np.pad(image, ((0, 20), (0, 15)), "symmetric")
    down, across = np.meshgrid(*(2 * np.pi * np.fft.fftfreq(size) for size in mirrored.shape), indexing="ij")
    rho, phi = np.hypot(down, across), np.arctan2(down, across)
    bands = texture.circular_harmonics(image, order=2, scales=3)
    for order, scale in np.ndindex(3, 3):
        profile = radial_profile(torch.from_numpy(rho * 2**scale)).numpy()
        wanted = np.abs(np.fft.ifft2(np.fft.fft2(mirrored) * profile * np.exp(1j * order * phi)))
        np.testing.assert_allclose(bands[order, scale], wanted[:20, :15], atol=1e-12)

    boxed = list(harmonic_bands(torch.from_numpy(image), order=2, scales=3, box=(slice(3, 11), slice(5, None))))
    np.testing.assert_allclose(np.stack(boxed), bands[..., 3:11, 5:].reshape(9, 8, 10), atol=1e-12)


@pytest.mark.parametrize(
    ("function", "option", "accepted", "refused"),
    [
        (texture.fractal_dimension, "window", [5, 63], [3, 8, 65, 9.0]),
        (texture.wavelet_packets, "levels", [1, 6], [0, 7]),
        (texture.circular_harmonics, "order", [0, 16], [-1, 17]),
        (texture.circular_harmonics, "scales", [1, 12], [0, 13]),
    ],
)
def test_options_are_accepted_up_to_their_limits(function, option, accepted, refused):
    image = NOISE[:16, :16]
    for value in accepted:
        function(image, **{option: value})
    for value in refused:
        with pytest.raises(InputError, match=str(value)):
            function(image, **{option: value})
    with pytest.raises(InputError, match="finite"):
        function(np.where(image > 0, image, np.nan))


def test_harmonics_turn_with_the_image_and_ignore_constants():
    bands = texture.circular_harmonics(NOISE[:, :71])
    np.testing.assert_allclose(
        texture.circular_harmonics(np.rot90(NOISE[:, :71]) + 7), np.rot90(bands, axes=(2, 3)), atol=1e-12
    )
    assert texture.circular_harmonics(NOISE[:32, :32])[:, 7].max() == 0

    blob = ndimage.gaussian_filter(NOISE, 2) * np.exp(-((np.mgrid[:96, :96] - 47.5) ** 2).sum(0) / 300)
    band = texture.circular_harmonics(blob)[2, 2]
    turned = texture.circular_harmonics(ndimage.rotate(blob, 33, reshape=False, order=5))[2, 2]
    assert np.linalg.norm(turned - ndimage.rotate(band, 33, reshape=False, order=5)) < 0.04 * np.linalg.norm(band)


@pytest.mark.gpu
def test_texture_on_the_gpu():
    for function in (
        texture.fractal_dimension,
        texture.circular_harmonics,
        lambda image: texture.wavelet_packets(image)["ahd"],
    ):
        torch.testing.assert_close(function(torch.tensor(NOISE).cuda()).cpu(), function(torch.tensor(NOISE)))
