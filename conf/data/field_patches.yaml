# Field-style RF patches from one probe. The defaults are the classification paper's.
_target_: qusnet.training.data.SimulatedData
source:
  _target_: qusnet.simulate.patches.FieldPatches
  _partial_: true
  probe: ${oc.select:probe,paper}
  depths: null  # in metres; by default a probe file's own, and otherwise [0.012, 0.042]
  slab: 0.001
  densities: [2, 16]  # scatterers per focal resolution cell: sparse, dense
  snr: null  # dB
tests:
  test: {variation: 0.1}
  shifted: {variation: 0.1, probe: shifted, depths: [0.008, 0.035], slab: null, snr: 25}
train: 4992
val: 1024
test: 512
batch_size: 64
reuse: 1
seed: ${seed}
