# @package _global_
# The mapping paper at full scale, for a GPU.
defaults:
  - override /data: hk_scenes
  - override /model: deeplab

name: deeplab
objective: val/loss
direction: minimize
published: {rrmse_log10_alpha: 0.131, rrmse_m: 0.0863, window_rrmse_log10_alpha: 0.340, window_rrmse_m: 0.145}
trainer: {max_epochs: 50}
