# @package _global_
# Tune the model in init= on the simulated twin of the probe in probe=, with no labels.
defaults:
  - override /data: twin
  - override /model: speckle  # for its optimiser; the network is that of init=
  - override /augment: device

name: probe
objective: tuning/error_after
direction: minimize
finetune:
  rate: 0.1  # times model.optimizer.lr
  only_if_better: true  # otherwise the original weights are kept
model:
  optimizer: {weight_decay: 0}
trainer:
  max_epochs: 4
  check_val_every_n_epoch: ${.max_epochs}  # so the last epoch is judged; a few frames would pick one by chance
