# RF patches from random probes, depths, sampling, gain slopes and noise.
_target_: qusnet.training.data.SimulatedData
source:
  _target_: qusnet.simulate.patches.RandomProbePatches
  _partial_: true
  sparse: [1, 3.5]  # scatterers per focal resolution cell
  dense: [10, 24]
  group: 16  # patches per probe
train: 32768
val: 8192
test: 8192
batch_size: 128
reuse: 1
seed: ${seed}
