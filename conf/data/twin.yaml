# Frames from the simulated twin of the probe in probe=. Sizes count frames; a classifier gets 8 patches from each.
_target_: qusnet.training.twin.TwinData
probe: ${oc.select:probe,null}
train: 768
val: 32
test: 320
batch_size: 8
reuse: 2
seed: ${seed}
