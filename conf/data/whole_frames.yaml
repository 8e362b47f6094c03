# Frames as random scanners record them, with true maps, and some of independent samples.
_target_: qusnet.training.data.SimulatedData
source:
  _target_: qusnet.simulate.frames.source.WholeFrames
  _partial_: true
  probe: ${oc.select:probe,null}  # random scanners by default
  shape: [192, 128]
  independent: 0.25
  envelope: 0.18
  wide: 0.5
  wide_independent: 0.2
  coherent: 0.08
  group: 4
train: 6400
val: 512
test: 256
batch_size: 16
reuse: 1
seed: ${seed}
