# @package _global_
# The first step of the shipped `spectral` model.
defaults:
  - override /data: spectral_frames
  - override /model: spectral
  - override /augment: device

name: spectral_start
objective: val/loss
direction: minimize
data:
  reuse: 4
trainer:
  max_epochs: 44
  check_val_every_n_epoch: ${.max_epochs}  # batch norm's statistics would pick an earlier epoch by chance
  gradient_clip_val: 5.0
