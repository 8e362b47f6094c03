# @package _global_
# The last step of the shipped `maps` model, on whole frames.
defaults:
  - override /data: whole_frames
  - override /model: speckle
  - override /augment: reflect_shift

name: maps
objective: val/loss
direction: minimize
seed: 2
data:
  val: 384
  reuse: 5
model:
  optimizer: {lr: 1.5e-3, weight_decay: 0.02}
trainer:
  max_epochs: 22
  patience: 22
