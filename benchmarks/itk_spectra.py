"""Block spectra by itk-ultrasound: python itk_spectra.py RF.npy SPECTRA.npy.

It runs in an environment of its own, with Python 3.11 and itk==5.4.0. If itk-bsplinegradient crashes on import, take it
out of the imports of `UltrasoundPython.py` and `UltrasoundConfig.py`; spectra do not use it.
"""

import sys

import itk
import numpy as np

SIZE, STEP, SIDE_LINES = 256, 16, 5  # it averages three transforms of half that size

itk.MultiThreaderBase.SetGlobalDefaultNumberOfThreads(1)  # with more, its results change from run to run
rf = np.load(sys.argv[1])
spectra = []
for frame in rf:
    image = itk.image_from_array(np.ascontiguousarray(frame.T, np.float32))
    sides = itk.image_from_array(np.full(frame.T.shape, SIDE_LINES, np.int16))
    windows = itk.Spectra1DSupportWindowImageFilter[type(sides)].New(sides, FFT1DSize=SIZE, Step=STEP)
    windows.UpdateLargestPossibleRegion()
    kinds = (type(image), type(windows.GetOutput()), itk.VectorImage[itk.F, 2])
    transform = itk.Spectra1DImageFilter[kinds].New(image, SupportWindowImage=windows.GetOutput())
    transform.UpdateLargestPossibleRegion()
    spectra.append(itk.array_from_image(transform.GetOutput()).swapaxes(0, 1))
np.save(sys.argv[2], spectra)  # (frames, rows, lines, bins), from the first bin above zero
