# @package _global_
# The fused classifier on independent HK samples.
defaults:
  - override /data: hk_patches

name: hk
model:
  network: {patch: [32, 16], cell: [1, 1], stem_stride: 1}
