# @package _global_
# The recipe of the shipped `density` model.
defaults:
  - override /data: random_patches
  - override /model: density
  - override /augment: reflect

name: density
data:
  train: 65536
  val: 8192
  reuse: 3
trainer:
  max_epochs: 15
  patience: 15
