# Patches of independent homodyned-K samples, labelled by their alpha.
_target_: qusnet.training.data.SimulatedData
source:
  _target_: qusnet.simulate.hk.HKPatches
  _partial_: true
  sparse: [1, 4]
  dense: [10, 40]
  k: [0, 0]
train: 4096
val: 1024
test: 1024
batch_size: 64
reuse: 1
seed: ${seed}
