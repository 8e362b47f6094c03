# @package _global_
# The last step of the shipped `spectral` model, with init= a run of spectral_start.
# Batch norm then keeps its statistics, which a batch of two scanners would make uneven.
defaults:
  - override /data: spectral_frames
  - override /model: spectral
  - override /augment: device

name: spectral
objective: val/loss
direction: minimize
seed: 1
data:
  reuse: 2
model:
  optimizer: {lr: 5.0e-4, weight_decay: 0.02}
trainer:
  max_epochs: 8
  gradient_clip_val: 5.0
