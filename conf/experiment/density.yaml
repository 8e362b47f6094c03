# @package _global_
# The recipe of the shipped `density` model.
defaults:
  - override /data: random_patches
  - override /model: density

name: density
data:
  train: 65536
  val: 4096
  reuse: 3
augment:
  depth_flips: true
trainer:
  precision: bf16-mixed
  max_epochs: 50
  patience: 50
