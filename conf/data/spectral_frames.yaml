# Spectra of frames over a reference's, with true maps of attenuation and backscatter.
_target_: qusnet.training.data.SimulatedData
source:
  _target_: qusnet.simulate.spectral_frames.SpectralFrames
  _partial_: true
  shape: [48, 32]  # blocks of 4 x 4 wavelengths
  group: 16
train: 6400
val: 256
test: 512
batch_size: 32
reuse: 1
seed: ${seed}
