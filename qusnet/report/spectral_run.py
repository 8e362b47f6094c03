"""The part of a run's report that shows a spectral network."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from numpy.typing import NDArray

from qusnet.quantities import quantity_of
from qusnet.report.overlay import Colouring
from qusnet.report.page import Page
from qusnet.report.plots import draw_image, panels


class SpectralScore(NamedTuple):
    """Of one quantity on one test set. `coverage` and `width` are those of its 90% interval."""

    test_set: str
    quantity: str
    rmse: float
    coverage: float
    width: float


class SpectralExample(NamedTuple):
    """One frame's (rows, columns) maps by name."""

    truth: Mapping[str, NDArray]
    estimate: Mapping[str, NDArray]


def draw_spectral_run(page: Page, scores: Sequence[SpectralScore], examples: Sequence[SpectralExample]) -> None:
    caption = "Attenuation is in dB/cm/MHz, and backscatter in dB. The last two are of the 90% intervals."
    page.add_table("Scores", [score._asdict() for score in scores], caption)
    for name in examples[0].truth:
        quantity = quantity_of(name)
        figure, axes = panels(2 * len(examples), columns=len(examples), size=(2.1, 2.4))
        for column, example in enumerate(examples):
            scale = Colouring().scale(quantity, example.truth[name])
            for row, (title, maps) in enumerate(example._asdict().items()):
                draw_image(figure, axes[row * len(examples) + column], maps[name], title, norm=scale)
        page.add_figure(quantity.heading, figure, "Frames of the first test set. Fluid and noise are blank.")
