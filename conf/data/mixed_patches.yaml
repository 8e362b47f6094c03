# Half of random_patches, and half of frame_patches.
_target_: qusnet.training.data.SimulatedData
source:
  _target_: qusnet.simulate.mixed_patches.MixedPatches
  _partial_: true
  size: [36, 28]
  group: 32  # half of these share a probe
train: 32768
val: 4096
test: 4096
batch_size: 64
reuse: 1
seed: ${seed}
