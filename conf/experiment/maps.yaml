# @package _global_
# The first step of the shipped `maps` model; maps_refine is the second.
defaults:
  - override /data: mixed_scenes
  - override /model: speckle

name: maps
objective: val/loss
direction: minimize
data:
  val: 256
  batch_size: 32
  reuse: 10
augment:
  depth_flips: true
  shift: 3
trainer:
  max_epochs: 130
  patience: 130
