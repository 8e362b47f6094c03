# @package _global_
# The smallest whole run of the fused classifier.
defaults:
  - override /data: field_patches

name: smoke
data: {train: 256, val: 64, test: 64, batch_size: 32}
model:
  network: {widths: [8, 16]}
trainer: {max_epochs: 2}
