"""Synthetic livers whose scatterers grow denser with their fat, for trying a study from files to a figure.

The link is made up for that purpose, and says nothing of real livers.
"""

import random
from dataclasses import dataclass, replace

from torch import Tensor

from qusnet.simulate.phantom import Phantom
from qusnet.simulate.probe import PRESETS
from qusnet.simulate.random import Streams, key_of

_PHANTOM = Phantom(PRESETS["abdominal"], top=0.035, height=0.05, width=0.05, slab=None, snr=35, gain_control=True)
FACTS = {"fs": _PHANTOM.probe.fs, "fc": _PHANTOM.probe.fc, "pitch": _PHANTOM.probe.pitch, "start_depth": _PHANTOM.top}
REGION = {"name": "liver", "box": {"lateral": [-18, 18], "depth": [48, 72]}}
"""In millimetres about the focus, as a file of regions holds it."""

_FAT_PERCENT = (1, 30)
_GRADES_FROM = (6, 16, 22)  # percent of fat
_LEAN_LOG10_DENSITY = 0.15  # of scatterers in a focal cell
_RISE_PER_PERCENT = 0.02
_BETWEEN_PATIENTS, _BETWEEN_VISITS = 0.08, 0.03  # deviations of log10 density that fat does not explain


@dataclass(frozen=True)
class Liver:
    """One patient's. `fat` is in percent."""

    key: int
    fat: float
    log10_density: float

    @classmethod
    def drawn(cls, seed: int, patient: int) -> "Liver":
        key = key_of(seed, "liver", patient)
        draw = random.Random(key)
        fat = round(draw.uniform(*_FAT_PERCENT), 1)
        return cls(key, fat, draw.gauss(_LEAN_LOG10_DENSITY + _RISE_PER_PERCENT * fat, _BETWEEN_PATIENTS))

    @property
    def grade(self) -> int:
        return sum(self.fat >= least for least in _GRADES_FROM)

    def rf(self, visit: int) -> Tensor:
        """(1, depth, lines), sampled as `FACTS` says."""
        key = key_of(self.key, visit)
        density = 10 ** random.Random(key).gauss(self.log10_density, _BETWEEN_VISITS)
        rf, _ = replace(_PHANTOM, density=density).scan(Streams([key]))
        return rf
