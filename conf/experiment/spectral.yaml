# @package _global_
# The shipped `spectral` model.
defaults:
  - override /data: spectral_frames
  - override /model: spectral
  - override /augment: device

name: spectral
objective: val/loss
direction: minimize
data:
  reuse: 4
trainer:
  max_epochs: 44
  patience: 44
  gradient_clip_val: 5.0
