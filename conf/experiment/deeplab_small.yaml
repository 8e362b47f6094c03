# @package _global_
# The mapping paper's data and loss, with a network and a schedule for CPUs. experiment=deeplab is its literal recipe.
defaults:
  - deeplab
  - override /augment: reflect

name: deeplab_small
data: {train: 2000, val: 96, reuse: 4}
model:
  network: {backbone: narrow, contrasts: true}
  optimizer: {_target_: qusnet.training.muon.Muon, lr: 5.0e-3, weight_decay: 0.05, nesterov: true}
  scheduler: {_target_: qusnet.training.schedules.cosine, _partial_: true}
trainer: {max_epochs: 64, patience: 64}
