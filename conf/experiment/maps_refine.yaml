# @package _global_
# The second step of the shipped `maps` model. It trains on new frames with batch norm frozen, which frees the
# estimate of alpha from each batch's mix of sources and densities.
defaults:
  - maps_start

name: maps_refine
init: maps  # or a run of experiment=maps_start
seed: 1
data:
  source: {independent: 0.7}
  train: 16000
  val: 512
  reuse: 4
model:
  optimizer: {lr: 1.2e-3, weight_decay: 0.02}
trainer:
  max_epochs: 52
