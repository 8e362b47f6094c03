"""Texture of parametric images: fractal dimension, lacunarity, wavelet packets and circular harmonic wavelets.

Images are (..., depth, lines) arrays or tensors; leading axes are a batch.
"""

from qusnet.texture.fractal import fractal_dimension, lacunarity, lacunarity_map
from qusnet.texture.harmonics import circular_harmonics
from qusnet.texture.packets import fractal_path, wavelet_packets

__all__ = ["circular_harmonics", "fractal_dimension", "fractal_path", "lacunarity", "lacunarity_map", "wavelet_packets"]
