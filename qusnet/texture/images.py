"""What every texture measure asks of its images."""

from torch import Tensor

from qusnet.arrays import Array, as_tensor
from qusnet.errors import InputError


def image_tensor(images: Array) -> Tensor:
    """`as_tensor`, refusing anything but real, finite (..., depth, lines) images."""
    values = as_tensor(images)
    if values.is_complex() or values.ndim < 2 or values.numel() == 0 or not values.isfinite().all():
        raise InputError(
            "texture needs real, finite images of shape (..., depth, lines); "
            f"got {values.dtype} of shape {tuple(values.shape)}"
        )
    return values
