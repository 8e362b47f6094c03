# @package _global_
# The last step of the shipped `density` model, on patches of whole frames.
defaults:
  - override /data: frame_patches
  - override /model: local_density
  - override /augment: reflect

name: density
data:
  reuse: 3
trainer:
  max_epochs: 15
  patience: 15
