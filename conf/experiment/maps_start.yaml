# @package _global_
# The first step of the shipped `maps` model; maps_refine is the second, and maps the last.
defaults:
  - override /data: mixed_scenes
  - override /model: speckle
  - override /augment: reflect_shift

name: maps_start
objective: val/loss
direction: minimize
data:
  val: 256
  batch_size: 32
  reuse: 10
trainer:
  max_epochs: 130
  patience: 130
