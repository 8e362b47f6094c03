"""The parametric-map network of "Deep Estimation of Speckle Statistics Parametric Images": torchvision's DeepLabV3."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from qusnet.batch import Batch
from qusnet.errors import unknown
from qusnet.nets.base import Mapper
from qusnet.quantities import ALPHA
from qusnet.scan.grid import Grid
from qusnet.scan.signal import magnitude

TARGETS = (ALPHA, "nakagami_m", "hk_k", "hk_sigma")
_PAPER_TARGETS = (ALPHA, "nakagami_m")
_FIRST_LAYER = {"resnet50": "conv1", "resnet101": "conv1", "mobilenet_v3_large": "0.0"}
"""Each backbone's name for the convolution that reads the image."""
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


class DeepLab(Mapper):
    """DeepLabV3 from scratch, with one input channel and a linear output for each of `targets`.

    It sees about one sample per resolution cell, divided by the frame's mean, and predicts `hk_sigma` in that unit.
    """

    grid = Grid((1.0, 1.0))

    def __init__(self, backbone: str = "resnet50", targets: Sequence[str] = _PAPER_TARGETS) -> None:
        from torchvision.models import segmentation  # slow to import

        super().__init__()
        if backbone not in _FIRST_LAYER:
            raise unknown("backbone", backbone, _FIRST_LAYER)
        for name in targets:
            if name not in TARGETS:
                raise unknown("target", name, TARGETS)
        self.outputs = tuple(targets)
        build = getattr(segmentation, f"deeplabv3_{backbone}")
        self.model = build(weights=None, weights_backbone=None, num_classes=len(targets))

        colour = self.model.backbone.get_submodule(_FIRST_LAYER[backbone])
        grey = nn.Conv2d(
            1, colour.out_channels, colour.kernel_size, stride=colour.stride, padding=colour.padding, bias=False
        )
        self.model.backbone.set_submodule(_FIRST_LAYER[backbone], grey)
        for layer in self.model.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.momentum = _MOMENTUM

    def prepare(self, batch: Batch) -> Batch:
        envelope = magnitude(batch["signal"])
        if "valid" in batch:
            envelope = _filled(envelope, batch["valid"])
        unit = envelope.mean((1, 2), keepdim=True)
        return Batch(image=envelope / unit, unit=unit)

    def forward(self, inputs: Batch, stage: str | None = None) -> Tensor:
        """(batch, targets, depth, lines)."""
        return self.model(inputs["image"][:, None])["out"].float()
