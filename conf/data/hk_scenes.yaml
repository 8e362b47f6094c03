# Images of independent HK samples whose alpha and sigma follow separate shapes. The defaults are the mapping paper's.
_target_: qusnet.training.data.SimulatedData
source:
  _target_: qusnet.simulate.hk.HKScenes
  _partial_: true
  shape: [256, 128]
  log10_alpha: [-0.3, 1.3]
  log10_sigma: [0, 0.602]
  k: [0, 0]
train: 14000
val: 1000
test: 200
batch_size: 16
reuse: 1
seed: ${seed}
