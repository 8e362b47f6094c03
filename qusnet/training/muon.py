"""timm's Muon, at full speed on any processor."""

from functools import partial
from typing import Any
from unittest.mock import patch

import torch
from timm.optim import muon


class Muon(muon.Muon):
    """On a CPU it orthogonalises in float32. timm fixes bfloat16, which most CPUs emulate at a tenth of the speed."""

    def step(self, closure: Any = None) -> Any:
        is_on_cpu = self.param_groups[0]["params"][0].is_cpu
        orthogonalise = partial(muon.zeropower_via_newtonschulz, dtype=torch.float32 if is_on_cpu else torch.bfloat16)
        with patch.object(muon, "zeropower_via_newtonschulz", orthogonalise):
            return super().step(closure)
