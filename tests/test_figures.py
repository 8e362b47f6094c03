"""Figures for a paper: on a user's own Axes, and from the commands."""

import numpy as np
import pytest
from helpers import speckle
from matplotlib import colormaps
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

import qusnet

SCAN = qusnet.Scan(speckle((2, 200, 100)), depth_step=1e-4, pitch=2e-4)
RAMP = np.broadcast_to(np.linspace(0, 2, 100), (200, 100))


def colour_at(axis, x, depth):
    canvas = FigureCanvasAgg(axis.figure)
    canvas.draw()
    column, row = axis.transData.transform((x, depth))
    return np.asarray(canvas.buffer_rgba())[::-1][int(row), int(column), :3] / 255


def test_an_overlay_has_the_colours_of_its_bar():
    left, right = Figure().subplots(1, 2)
    assert qusnet.plot(SCAN, RAMP, right, name="nakagami_m", cmap="magma", limits=(0, 2)) is right
    assert not left.images and right.get_xlim() == pytest.approx((-10, 10)) and right.get_ylabel() == "depth (mm)"
    for x in (-5, 0, 5):
        np.testing.assert_allclose(colour_at(right, x, 10), colormaps["magma"](0.5 + x / 20)[:3], atol=0.03)
    bar = right.images[-1].colorbar
    assert (bar.vmin, bar.vmax, bar.ax.get_ylabel()) == (0, 2, "Nakagami m")


def test_wide_intervals_fade_and_outlines_are_named():
    flat = np.zeros((200, 100))
    maps = {"hk_log10_alpha": flat + 1.7, "hk_log10_alpha_low": flat, "hk_log10_alpha_high": RAMP}
    region = {"name": "$liver", "box": {"lateral": [-3, 3], "depth": [2, 6]}}
    axis = qusnet.plot(SCAN, maps, Figure().subplots(), mask=region)
    assert np.ptp(colour_at(axis, -8, 15)) > 0.8 and np.ptp(colour_at(axis, 8, 15)) < 0.2
    assert [text.get_text() for text in axis.get_legend().get_texts()] == [r"\$liver"]


def test_the_chosen_frame_and_stride_are_drawn():
    values = np.stack([RAMP, 2 - RAMP])[:, ::4, ::2]
    axis = qusnet.plot(SCAN, values, Figure().subplots(), frame=1, stride=(4, 2), limits=(0, 2))
    np.testing.assert_allclose(colour_at(axis, -5, 10), colormaps["viridis"](0.75)[:3], atol=0.03)
    with pytest.raises(qusnet.InputError, match="stride"):
        qusnet.plot(SCAN, values, axis)


def test_the_command_takes_formats_colours_and_limits(tmp_path, qusnet_command):
    np.save(tmp_path / "scan.npy", SCAN.data[0])
    command = ["map", tmp_path / "scan.npy", "--parameters", "nakagami_m", "--out", tmp_path / "out"]
    assert "unknown colour map" in qusnet_command(*command, "--cmap", "virdis")[2]
    assert "unknown map in --limits" in qusnet_command(*command, "--limits", "snr=0:1")[2]
    assert "a lower and a higher" in qusnet_command(*command, "--limits", "2:1")[2]
    assert qusnet_command(*command, "--figures", "svg,pdf", "--cmap", "autumn", "--limits", "-9:-8")[0] == 0
    folder = tmp_path / "out/scan"
    assert Image.open(folder / "nakagami_m.png").getpixel((200, 200))[:3] == (255, 255, 0)
    assert ">Nakagami m<" in (folder / "nakagami_m.svg").read_text() and (folder / "b_mode.pdf").exists()
