# @package _global_
# The recipe of the shipped `density` model.
defaults:
  - override /data: random_patches
  - override /model: density

name: density
data:
  train: 65536
  val: 8192
  reuse: 3
augment:
  depth_flips: true
trainer:
  max_epochs: 15
  patience: 15
