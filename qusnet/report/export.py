"""Writing maps and tables."""

import csv
import math
import platform
import zipfile
from collections.abc import Iterable, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qusnet import __version__
from qusnet.errors import InputError
from qusnet.files import SETTINGS, new_file, write_json

FORMAT = 1
"""Of result folders: their maps, tables and record."""
EXPORTS = ("mat", "nii")
_MAX_EXPORT = 1 << 28


def write_settings(folder: Path, settings: Mapping[str, Any]) -> None:
    versions = {
        "qusnet": __version__,
        "python": platform.python_version(),
        **{name: version(name) for name in ("torch", "numpy", "numba")},
    }
    write_json(folder / SETTINGS, {"format": FORMAT, **settings, "versions": versions})


def _inert(value: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    if isinstance(value, float) and math.isnan(value):
        return ""
    return f"'{value}" if isinstance(value, str) and value[:1] in tuple("=+-@\t\r") else value


def write_csv(path: Path, records: Iterable[Mapping[Any, Any]]) -> None:
    rows = list(records)
    columns = list(dict.fromkeys(key for row in rows for key in row))
    with new_file(path) as scratch, scratch.open("w", newline="", encoding="utf-8", errors="replace") as file:
        csv.writer(file).writerows(
            [_inert(value) for value in row]
            for row in [columns, *([row.get(key, "") for key in columns] for row in rows)]
        )


class MapFiles:
    """Maps of a known (frames, rows, columns) shape, written as their frames arrive."""

    def __init__(self, folder: Path, shape: tuple[int, ...], exports: Iterable[str]) -> None:
        self.folder, self.shape, self.exports = folder, shape, list(exports)
        self.paths: dict[str, Path] = {}
        if self.exports and math.prod(shape) > _MAX_EXPORT:
            raise InputError(
                f".mat and NIfTI maps are limited to {_MAX_EXPORT:,} values; use --stride, --frames or maps.npz"
            )

    def add(self, maps: Mapping[str, NDArray]) -> None:
        for name, values in maps.items():
            with self.paths.setdefault(name, self.folder / f"{len(self.paths)}.npy").open("ab") as file:
                if file.tell() == 0:
                    np.lib.format.write_array_header_1_0(
                        file, {"descr": values.dtype.str, "fortran_order": False, "shape": self.shape}
                    )
                np.ascontiguousarray(values).tofile(file)

    def __getitem__(self, name: str) -> NDArray:
        return np.load(self.paths[name], "r")

    def finish(self, spacing: tuple[float | None, ...]) -> None:
        """Write `maps.npz` and the other formats. `spacing` is along (frames, rows, columns) in metres."""
        if "mat" in self.exports:
            from scipy.io import savemat

            spacings = {
                name: step or np.nan for name, step in zip(("slice_pitch", "depth_step", "pitch"), spacing, strict=True)
            }
            savemat(self.folder / "maps.mat", {name: np.moveaxis(self[name], 0, 2) for name in self.paths} | spacings)
        if "nii" in self.exports:
            import SimpleITK as sitk

            for name in self.paths:
                values = self[name].swapaxes(1, 2)
                image = sitk.GetImageFromArray(values.astype(np.uint8) if values.dtype == bool else values)
                image.SetSpacing([1e3 * (spacing[axis] or 1e-3) for axis in (1, 2, 0)])
                sitk.WriteImage(image, self.folder / f"{name}.nii.gz")
        with zipfile.ZipFile(self.folder / "maps.npz", "w") as archive:
            for name, path in self.paths.items():
                archive.write(path, f"{name}.npy")
                path.unlink()
