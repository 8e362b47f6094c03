# Frames with true maps, from random probes and from independent samples.
_target_: qusnet.training.data.SimulatedData
source:
  _target_: qusnet.simulate.scenes.MixedScenes
  _partial_: true
  shape: [192, 128]
  independent: 0.45
  envelope: 0.25
  wide: 0.2
  coherent: 0.1
  group: 4  # frames per probe
train: 6400
val: 512
test: 256
batch_size: 16
reuse: 1
seed: ${seed}
