# Labelled patches of frames as random scanners record them.
_target_: qusnet.training.data.SimulatedData
source:
  _target_: qusnet.simulate.frames.labelled.FramePatches
  _partial_: true
  probe: ${oc.select:probe,null}  # random scanners by default
  size: [36, 28]
  sparse: [1, 3.5]  # scatterers per focal resolution cell
  dense: [10, 24]
  group: 8  # patches per frame
train: 32768
val: 4096
test: 4096
batch_size: 64
reuse: 1
seed: ${seed}
