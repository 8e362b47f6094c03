"""The parametric-map network of "Deep Estimation of Speckle Statistics Parametric Images": torchvision's DeepLabV3."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from qusnet.batch import Batch
from qusnet.errors import unknown
from qusnet.nets.base import Mapper
from qusnet.scan.grid import Grid
from qusnet.scan.signal import magnitude

TARGETS = ("hk_log10_alpha", "nakagami_m", "hk_k", "hk_sigma")
_FIRST_LAYER = {"resnet50": "conv1", "resnet101": "conv1", "mobilenet_v3_large": "0.0"}


class DeepLab(Mapper):
    """DeepLabV3 from scratch, with one input channel and a linear output for each of `targets`.

    It sees about one sample per resolution cell, divided by the frame's mean, and predicts `hk_sigma` in that unit.
    """

    grid = Grid((1.0, 1.0))

    def __init__(self, backbone: str = "resnet50", targets: Sequence[str] = TARGETS[:2]) -> None:
        from torchvision.models import segmentation  # slow to import

        super().__init__()
        if backbone not in _FIRST_LAYER:
            raise unknown("backbone", backbone, _FIRST_LAYER)
        for name in set(targets) - set(TARGETS):
            raise unknown("target", name, TARGETS)
        self.outputs = tuple(targets)
        self.model = getattr(segmentation, f"deeplabv3_{backbone}")(
            weights=None, weights_backbone=None, num_classes=len(targets)
        )
        first = self.model.backbone.get_submodule(_FIRST_LAYER[backbone])
        self.model.backbone.set_submodule(
            _FIRST_LAYER[backbone],
            nn.Conv2d(1, first.out_channels, first.kernel_size, first.stride, first.padding, bias=False),
        )
        for layer in self.model.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.momentum = 0.1  # MobileNet's 0.01 leaves short runs with stale statistics

    def prepare(self, batch: Batch) -> Batch:
        envelope = magnitude(batch["signal"])
        if "valid" in batch:  # gaps would read as sparse scattering, so the frame's own samples fill them
            flat, valid = envelope.flatten(1), batch["valid"].flatten(1)
            order = valid.byte().argsort(dim=1, descending=True, stable=True)
            donors = torch.arange(flat.shape[1], device=flat.device) * 7919 % valid.sum(1, keepdim=True).clamp(min=1)
            envelope = torch.where(valid, flat, flat.gather(1, order.gather(1, donors))).view_as(envelope)
        unit = envelope.mean((1, 2), keepdim=True)
        return {"image": envelope / unit, "unit": unit}

    def forward(self, inputs: Batch, stage: str | None = None) -> Tensor:
        return self.model(inputs["image"][:, None])["out"].float()
