"""Power spectra against a reference phantom's, and what they say of attenuation and backscatter.

Tensors over blocks are (frames, rows, bins, columns), or broadcast against that. A relative frequency is over the
grid's own, which is near the middle of the reference's band. Levels are in dB, and attenuation is in dB/cm/MHz.
"""
