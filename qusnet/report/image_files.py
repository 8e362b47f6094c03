"""Maps as MATLAB and NIfTI files, laid out as their scan is, so that they lie on it."""

import gzip
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from qusnet.scan.layout import Space
from qusnet.scan.scan import Scan


@dataclass(frozen=True)
class MapGrid:
    """Which of a scan's samples its maps are centred on.

    Attributes:
        stride: Samples between map values along (frames, depth, lines).
        averaged: Whether the maps have one frame, which stands for all.
    """

    scan: Scan
    stride: tuple[int, int, int]
    averaged: bool = False

    @property
    def spacing(self) -> tuple[float | None, ...]:
        """Metres along (frames, rows, columns), with a fan's columns as they are at mid-depth."""
        steps = self.scan.geometry.spacing(self.scan.shape[1] / 2)
        return tuple(step and step * times for step, times in zip(steps, self.stride, strict=True))

    @property
    def positions(self) -> dict[str, NDArray]:
        """Lateral position `x` and depth `z` in metres, each (1, rows, columns); empty if the geometry is unknown."""
        if self.scan.positions is None:
            return {}
        _, rows, columns = self.stride
        return {name: values[None, ::rows, ::columns] for name, values in zip("xz", self.scan.positions, strict=True)}

    def space(self, all_frames_as_one: bool) -> Space:
        """The header of a map that has the axes of `Scan.image_layout`."""
        layout, (frames, depth, _) = self.scan.image_layout, self.scan.shape
        assert layout.space
        stride = np.array(self.stride, float)
        corner = np.array([layout.first_frame, 0, 0], float)  # the (frame, depth, line) of the first stored value
        if all_frames_as_one:
            stride[0] = frames
            corner[0] += (frames - 1) / 2
        if layout.far_first:
            corner[1] = (depth - 1) // self.stride[1] * self.stride[1]
        to_stored, offset = layout.stored_index()
        first = to_stored @ corner + offset
        widening = np.maximum(np.abs(to_stored) @ stride, 1)  # stored samples per map value, along each stored axis
        if layout.iq_axis is not None:  # a value lies between its I and its Q
            first[layout.iq_axis] += 0.5
            widening[layout.iq_axis] = max(widening[layout.iq_axis], 2)
        space = layout.space
        return Space(space.origin + space.steps @ first, space.spacing * widening[::-1], space.direction)


def write_mat(path: Path, maps: Mapping[str, NDArray], grid: MapGrid) -> None:
    """With the axes of a MATLAB source, and otherwise as (depth, lines, frames)."""
    from scipy.io import savemat

    layout = grid.scan.layout

    def arranged(values: NDArray) -> NDArray:
        if layout.container != "matlab":
            return np.moveaxis(values, 0, 2)
        stored = layout.in_stored_order(values)
        stored = stored.squeeze(tuple(axis for axis in range(stored.ndim) if axis not in layout.axes))
        return stored if stored.ndim == 3 else stored[..., None]

    variables = {name: arranged(values) for name, values in maps.items()}
    for name, values in grid.positions.items():
        frames_at = [axis for axis, size in enumerate(arranged(values[:, :2, :2]).shape) if size == 1]
        variables[name] = arranged(values).squeeze(frames_at[0])
    steps = zip(("slice_pitch", "depth_step", "pitch"), grid.spacing, strict=True)
    savemat(path, variables | {name: step or np.nan for name, step in steps})


def write_nifti(folder: Path, maps: Mapping[str, NDArray], grid: MapGrid) -> None:
    """One file a map. No header can describe a fan, so that also gets `x` and `z`: each value's true place in mm."""
    for name, values in maps.items():
        _write_image(folder / f"{name}.nii.gz", values, grid, grid.averaged)
    if grid.scan.geometry.angle_step:
        for name, metres in grid.positions.items():
            _write_image(folder / f"{name}.nii.gz", (1e3 * metres).astype(np.float32), grid, all_frames_as_one=True)


def _write_image(path: Path, values: NDArray, grid: MapGrid, all_frames_as_one: bool) -> None:
    import SimpleITK as sitk

    from qusnet.scan.readers.itk_files import NIFTI_HEADER_BYTES, quiet

    stored = grid.scan.image_layout.in_stored_order(values.view(np.uint8) if values.dtype == bool else values)
    image = sitk.GetImageFromArray(stored, isVector=False)
    space = grid.space(all_frames_as_one)
    image.SetOrigin(space.origin.tolist())
    image.SetSpacing(space.spacing.tolist())
    image.SetDirection(space.direction.ravel().tolist())
    # ITK does not notice a full disk, so its plain file is checked, and compressed here.
    plain = path.with_suffix("")
    with quiet():
        sitk.WriteImage(image, plain)
    if not plain.exists() or plain.stat().st_size < NIFTI_HEADER_BYTES + values.nbytes:
        raise OSError(f"{path.name} was cut short; the disk may be full")
    with plain.open("rb") as source, gzip.open(path, "wb", compresslevel=1) as packed:
        shutil.copyfileobj(source, packed)
    plain.unlink()
