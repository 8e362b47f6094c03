# @package _global_
# The shipped `density` model. A small scan has no surroundings to read, so patches are cut to any size.
defaults:
  - override /data: mixed_patches
  - override /model: local_density
  - override /augment: reflect

name: density
data:
  reuse: 4
augment:
  crop: [15, 12]
trainer:
  max_epochs: 20
  patience: 20
