"""Draws the README's picture: python docs/picture.py."""

from pathlib import Path

import torch

import qusnet
from qusnet.report.plots import decibels, panels
from qusnet.simulate import scanner
from qusnet.simulate.field import Field
from qusnet.simulate.probe import PRESETS
from qusnet.simulate.random import Streams

probe, top, streams = PRESETS["linear"], torch.tensor([0.008]), Streams([1])
field = Field(probe, (1350, 174), (0.008, 0.008))
down, across = torch.meshgrid(torch.linspace(8, 34, 1350), torch.linspace(-13, 13, 174), indexing="ij")
alpha = torch.full_like(down, 12.0)
alpha[torch.hypot(down - 17, across + 5) < 5] = 0.8
alpha[(down - 28.5 + across / 5).abs() < 1.6] = 2.0
brightness = torch.where(torch.hypot(down - 17, across - 6.5) < 4, 3.0, 1.0)  # brighter, but no denser
echoes = field.echoes(streams, top, (alpha / field.alpha_per_density(top, 1350))[:, ::5], brightness[None, ::5])
scan = qusnet.Scan(scanner.record(echoes, streams, snr=35).numpy(), fs=probe.fs, pitch=probe.pitch)

name = "hk_log10_alpha"
maps = {
    "true log10 alpha": alpha.log10(),
    "sliding window (XU, 3 mm)": qusnet.parametric_maps(scan, name, "3mm")[name][0],
    "qusnet's maps model": qusnet.load_model("maps").predict(scan)[name][0],
}
figure, axes = panels(4, size=(2.8, 3.0), sharey=True)
axes[0].imshow(decibels(scan.envelope[0]), "gray", vmin=-45, vmax=0, extent=(-13, 13, 34, 8))
axes[0].set(title="simulated B-mode", ylabel="depth (mm)")
for axis, (title, values) in zip(axes[1:], maps.items(), strict=True):
    image = axis.imshow(values, vmin=-0.4, vmax=1.5, extent=(-13, 13, 34, 8))
    axis.set_title(title)
figure.colorbar(image, ax=axes, shrink=0.75, pad=0.01)
figure.savefig(Path(__file__).with_name("maps.png"), dpi=110)
