"""The parametric-map network of "Deep Estimation of Speckle Statistics Parametric Images": torchvision's DeepLabV3."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from qusnet.batch import Batch
from qusnet.errors import unknown
from qusnet.nets.base import Mapper
from qusnet.nets.blocks import Residual, conv_block
from qusnet.quantities import ALPHA
from qusnet.scan.grid import Grid
from qusnet.scan.signal import magnitude

TARGETS = (ALPHA, "nakagami_m", "hk_k", "hk_sigma")
_PAPER_TARGETS = (ALPHA, "nakagami_m")
_FIRST_LAYER = {"resnet50": "conv1", "resnet101": "conv1", "mobilenet_v3_large": "0.0"}
"""Each backbone's name for the convolution that reads the image."""
_NARROW = "narrow"
_NARROW_WIDTHS = (16, 32, 48)  # channels after each halving, so the output stride is 8, as it is with a ResNet
_NARROW_RATES = (2, 4, 8)  # torchvision's 12, 24 and 36 reach beyond the 32 x 16 features of a frame
_CONTRAST_CHANNELS = 3
_LEVEL_WINDOW = 5  # samples each way: few enough that a step in brightness spoils only its own border
_LEAST_AMPLITUDE = 1e-3  # over the frame's mean; only the logarithm needs it
_MOMENTUM = 0.1  # of batch norms, as is torch's default; MobileNet's 0.01 leaves short runs with stale statistics
_DONOR_STRIDE = 7919  # a large prime, so that neighbours in a gap are filled from places far apart


def _filled(envelope: Tensor, valid: Tensor) -> Tensor:
    """(batch, depth, lines) frames whose own valid samples fill their gaps, which would read as sparseness."""
    samples, valid = envelope.flatten(1), valid.flatten(1)  # (batch, places)
    valid_first = valid.byte().argsort(dim=1, descending=True, stable=True)
    valid_count = valid.sum(1, keepdim=True).clamp(min=1)
    places = torch.arange(samples.shape[1], device=samples.device)
    donors = valid_first.gather(1, (places * _DONOR_STRIDE) % valid_count)
    return torch.where(valid, samples, samples.gather(1, donors)).view_as(envelope)


def _with_contrasts(image: Tensor) -> Tensor:
    """(batch, 1, depth, lines) amplitudes A -> (batch, 3, ...): ln A, and A over its local mean with its square.

    Brightness then only adds to one channel, and the moments that alpha follows are means of the others.
    """
    amplitude = image.clamp(min=_LEAST_AMPLITUDE)
    level = functional.avg_pool2d(amplitude, _LEVEL_WINDOW, 1, _LEVEL_WINDOW // 2, count_include_pad=False)
    contrast = amplitude / level
    return torch.cat([amplitude.log(), contrast, contrast.square()], 1).contiguous(memory_format=torch.channels_last)


def _narrow(channels: int, outputs: int) -> Any:
    """A residual backbone and an atrous pyramid, sized for the paper's frames and a CPU."""
    from torchvision.models._utils import IntermediateLayerGetter
    from torchvision.models.segmentation import deeplabv3

    first, second, width = _NARROW_WIDTHS
    features = nn.Sequential(
        conv_block(channels, first, stride=2),
        conv_block(first, second, stride=2),
        conv_block(second, second),
        conv_block(second, width, stride=2),
        Residual(width, width),
        Residual(width, width),
    )
    pyramid = deeplabv3.ASPP(width, _NARROW_RATES, out_channels=width)
    del pyramid.project[-1]  # its dropout: with endless scenes, it would only add noise to a regression
    head = nn.Sequential(pyramid, conv_block(width, width), nn.Conv2d(width, outputs, kernel_size=1))
    backbone = IntermediateLayerGetter(nn.ModuleDict({"features": features}), {"features": "out"})
    return deeplabv3.DeepLabV3(backbone, head)


def _from_torchvision(backbone: str, channels: int, outputs: int) -> Any:
    from torchvision.models import segmentation  # slow to import

    model = getattr(segmentation, f"deeplabv3_{backbone}")(weights=None, weights_backbone=None, num_classes=outputs)
    colour = model.backbone.get_submodule(_FIRST_LAYER[backbone])
    own = nn.Conv2d(
        channels, colour.out_channels, colour.kernel_size, stride=colour.stride, padding=colour.padding, bias=False
    )
    model.backbone.set_submodule(_FIRST_LAYER[backbone], own)
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = _MOMENTUM
    return model


class DeepLab(Mapper):
    """DeepLabV3 from scratch, with a linear output for each of `targets`.

    It sees about one sample per resolution cell, divided by the frame's mean, and predicts `hk_sigma` in that unit.

    Args:
        backbone: One of torchvision's, or ``narrow``.
        contrasts: Whether it reads the logarithm and the local contrast, in place of the paper's bare amplitude.
    """

    grid = Grid((1.0, 1.0))

    def __init__(
        self, backbone: str = "resnet50", targets: Sequence[str] = _PAPER_TARGETS, contrasts: bool = False
    ) -> None:
        super().__init__()
        if backbone not in (*_FIRST_LAYER, _NARROW):
            raise unknown("backbone", backbone, (*_FIRST_LAYER, _NARROW))
        for name in targets:
            if name not in TARGETS:
                raise unknown("target", name, TARGETS)
        self.outputs = tuple(targets)
        self.contrasts = contrasts
        channels = _CONTRAST_CHANNELS if contrasts else 1
        if backbone == _NARROW:
            self.model = _narrow(channels, len(targets))
        else:
            self.model = _from_torchvision(backbone, channels, len(targets))

    def prepare(self, batch: Batch) -> Batch:
        envelope = magnitude(batch["signal"])
        if "valid" in batch:
            envelope = _filled(envelope, batch["valid"])
        unit = envelope.mean((1, 2), keepdim=True)
        return Batch(image=envelope / unit, unit=unit)

    def forward(self, inputs: Batch, stage: str | None = None) -> Tensor:
        """(batch, targets, depth, lines)."""
        image = inputs["image"][:, None]
        features = self.model.backbone(_with_contrasts(image) if self.contrasts else image)["out"]
        coarse = self.model.classifier(features).float().contiguous()  # two channels, kept last, are slow to enlarge
        return functional.interpolate(coarse, image.shape[2:], mode="bilinear")
