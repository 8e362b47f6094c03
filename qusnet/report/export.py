"""Writing maps."""

import math
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from qusnet.errors import InputError
from qusnet.report.image_files import MapGrid, write_mat, write_nifti

EXPORTS = ("mat", "nii")
_MAX_EXPORT = 1 << 28


class MapFiles(Mapping[str, NDArray]):
    """Maps of a known (frames, rows, columns) shape, written as their frames arrive, and read back by name.

    Nothing is memory-mapped, since Windows refuses to delete a file while a map of it is alive.
    """

    def __init__(self, folder: Path, shape: tuple[int, ...], exports: Iterable[str]) -> None:
        self.folder, self.shape, self.exports = folder, shape, list(exports)
        self.paths: dict[str, Path] = {}
        self._types: dict[str, np.dtype] = {}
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
                file.write(np.ascontiguousarray(values).data)
            self._types[name] = values.dtype

    def __iter__(self) -> Iterator[str]:
        return iter(self.paths)

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, name: str) -> NDArray:
        return np.load(self.paths[name])

    def frame(self, name: str, index: int) -> NDArray:
        """One (rows, columns) frame of a finished map."""
        path, dtype = self.paths[name], self._types[name]
        count = math.prod(self.shape[1:])
        offset = path.stat().st_size - (self.shape[0] - index) * count * dtype.itemsize
        return np.fromfile(path, dtype, count, offset=offset).reshape(self.shape[1:])

    def finish(self, grid: MapGrid) -> None:
        """Write `maps.npz` and the other formats."""
        if "mat" in self.exports:
            write_mat(self.folder / "maps.mat", self, grid)
        if "nii" in self.exports:
            write_nifti(self.folder, self, grid)
        with zipfile.ZipFile(self.folder / "maps.npz", "w") as archive:
            for name, path in self.paths.items():
                archive.write(path, f"{name}.npy")
                path.unlink()
