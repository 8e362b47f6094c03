# @package _global_
# The mapping paper with a backbone and a schedule for CPUs.
defaults:
  - deeplab

name: deeplab_small
data: {train: 2000, val: 96, batch_size: 8}
model:
  network: {backbone: mobilenet_v3_large}
  optimizer: {lr: 1.0e-3}
  scheduler: {_target_: qusnet.training.schedules.cosine, _partial_: true}
trainer: {max_epochs: 10}
