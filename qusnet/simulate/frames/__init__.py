"""Whole frames as scanners record them, with exact truth.

Settings are drawn on the host, a record for each frame, and then become tensors. So one short run of operations on
fixed shapes makes a batch in which every frame has a scanner of its own. Lengths are in wavelengths and frequencies
are over the centre frequency, since nothing else shapes speckle.
"""
