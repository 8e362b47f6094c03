"""A scan's result folder: maps, overlays, region table and report."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from qusnet.analysis.describe import describe, size_text
from qusnet.analysis.maps import Mapping, MapSettings
from qusnet.analysis.models import Model
from qusnet.analysis.summary import RegionSummary
from qusnet.errors import InputError
from qusnet.report.export import MapFiles, write_csv
from qusnet.report.image_files import MapGrid
from qusnet.report.overlay import Canvas, label_of
from qusnet.report.page import Page
from qusnet.scan.masks.mask import Mask
from qusnet.scan.scan import Scan
from qusnet.stats.maps import FLAGS, Average, Flag
from qusnet.stats.sums import Estimates


@dataclass(frozen=True)
class MapJob:
    """What to make of each scan. A parameter that the model also gives is stored with the prefix ``window_``."""

    parameters: Sequence[str]
    settings: MapSettings
    model: Model | None
    device: torch.device
    overlap: float = 0.75
    average: bool = False
    exports: Sequence[str] = ()

    def _chunks(self, scan: Scan, mask: Mask | None, mapping: Mapping) -> Iterator[Estimates]:
        if self.model is None:
            return iter(mapping)
        taken, stride = self.model.outputs, mapping.plan.stride
        if stride[0] > 1:
            raise InputError("a model maps every frame, so the stride across frames must be 1")
        frames = (
            {name: values[index, :: stride[1], :: stride[2]] for name, values in maps.items()}
            for maps in self.model.chunks(scan, mask, self.overlap, self.device)
            for index in range(len(maps[taken[0]]))
        )

        def joined(maps: Estimates) -> Estimates:
            predicted = [next(frames) for _ in maps[FLAGS]]
            windows = {f"window_{name}" if name in taken else name: values for name, values in maps.items()}
            return {name: torch.stack([frame[name] for frame in predicted]) for name in taken} | windows

        return map(joined, mapping)

    def write(self, scan: Scan, mask: Mask | None, folder: Path, title: str) -> dict[str, Any]:
        """Returns what the folder's record should say of the scan and its maps."""
        mapping = Mapping(scan, [*self.parameters, FLAGS], self.settings, mask, self.device)
        chunks = self._chunks(scan, mask, mapping)
        stride = mapping.plan.stride
        shape = mapping.shape
        labels = None if mask is None else mask.labels[:: stride[0], :: stride[1], :: stride[2]]
        shown = (
            int(np.count_nonzero(labels, (1, 2)).argmax())
            if labels is not None and len(labels) > 1
            else shape[0] // 2 * bool(scan.slice_pitch)
        )
        if self.average:
            mean = Average()
            for maps in chunks:
                mean.add(maps)
            chunks = iter([{name: values[None] for name, values in mean.result().items()}])
            shape = (1, *shape[1:])
            labels = None if labels is None else labels.max(0, keepdims=True)

        files = MapFiles(folder, shape, self.exports)
        summary = RegionSummary(labels, mask.names if mask else {1: "whole scan"}, shape)
        for maps in chunks:
            arrays = {name: values.cpu().numpy() for name, values in maps.items()}
            files.add(arrays)
            summary.add(arrays)

        page = Page(title)
        self._draw(
            page,
            scan,
            mask,
            shown * stride[0],
            {name: files.frame(name, min(shown, shape[0] - 1)) for name in files},
            stride[1:],
            folder,
        )
        page.add_table("Regions", records := summary.records(), "Over all frames.")
        used = self._used(scan, mapping)
        page.add_table("Scan", [{"fact": name, "value": text} for name, text in describe(scan).items()])
        page.add_table("Settings", [{"setting": name, "value": text} for name, text in used.items()])
        page.write(folder / "report.html")
        write_csv(folder / "regions.csv", records)
        grid = MapGrid(scan, stride, self.average)
        files.finish(grid)
        facts = {
            "signal": scan.signal,
            "shape": scan.shape,
            **scan.facts,
            "cell": scan.cell.size,
            "assumed": scan.notes,
        }
        return {
            "facts": facts,
            "regions": mask.names if mask else {},
            "models": {self.model.name: self.model.digest} if self.model else {},
            "windows": mapping.plan.windows,
            "stride": stride,
            "spacing": grid.spacing,
        }

    def _used(self, scan: Scan, mapping: Mapping) -> dict[str, str]:
        settings, window = self.settings, mapping.plan.windows[-1]
        used = {}
        if self.model:
            used["model"] = repr(self.model)
            used["model file's SHA-256"] = self.model.digest
            used["depth gain, for the model"] = "removed"
        if self.parameters:
            slices = f"{window[0]} slices x " if window[0] > 1 else ""
            largest = f", the largest of {settings.compound}" if settings.compound > 1 else ""
            gain = "removed" if settings.compensate else "left in"
            used["window"] = slices + size_text(scan, *window[1:]) + largest
            used["depth gain, for windows"] = "divided by the reference phantom's" if settings.reference else gain
        return used

    def _draw(
        self,
        page: Page,
        scan: Scan,
        mask: Mask | None,
        frame: int,
        maps: dict[str, np.ndarray],
        stride: tuple[int, int],
        folder: Path,
    ) -> None:
        canvas = Canvas(scan, frame)
        figure, axis = canvas.b_mode()
        if mask:
            labels = canvas.convert(mask.labels[min(frame, len(mask.labels) - 1)])
            for label in mask.names:
                canvas.outline(axis, labels == label, f"C{label % 10}")
        which = f"Frame {frame} of {scan.shape[0]}, counted from 0." if scan.shape[0] > 1 else ""
        (folder / "b_mode.png").write_bytes(page.add_figure("B-mode", figure, which).png)

        clipped = maps.pop(FLAGS) & Flag.CLIPPED > 0
        for name, values in maps.items():
            learned = self.model is not None and name in self.model.outputs
            caption = f"From {'the model' if learned else 'sliding windows'}{', averaged over frames' * self.average}."
            figure = canvas.overlay(
                name, canvas.convert(values, stride), canvas.convert(clipped, stride) if clipped.any() else None
            )
            (folder / f"{name}.png").write_bytes(page.add_figure(label_of(name), figure, caption).png)
        if clipped.any():
            page.notes.append(
                f"Red hatching marks the {clipped.mean():.1%} of windows that hold clipped samples; "
                "their values are biased."
            )
        if not canvas.physical:
            page.notes.append(
                "The scan's geometry is unknown, so axes count samples. "
                "Give --fs and --pitch (and --radius) for millimetres."
            )
