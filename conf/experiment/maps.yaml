# @package _global_
# The recipe of the shipped `maps` model.
defaults:
  - override /data: mixed_scenes
  - override /model: speckle

name: maps
objective: val/loss
direction: minimize
data:
  val: 256
  reuse: 8
augment:
  depth_flips: true
  shift: 3
trainer:
  precision: bf16-mixed
  max_epochs: 48
  patience: 48
