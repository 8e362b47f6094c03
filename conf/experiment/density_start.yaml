# @package _global_
# The first step of the shipped `density` model: a classifier of plain patches, whose layers the next step borrows.
defaults:
  - override /data: random_patches
  - override /model: density
  - override /augment: reflect

name: density_start
data:
  train: 65536
  val: 8192
  reuse: 3
trainer:
  max_epochs: 15
  patience: 15
