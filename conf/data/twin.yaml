# Frames from the simulated twin of the probe in probe=. Sizes count frames; a classifier gets 8 patches from each.
_target_: qusnet.training.twin.TwinData
probe: ${oc.select:probe,null}
train: 1024
val: 96
test: 192
batch_size: 8
reuse: 2
seed: ${seed}
