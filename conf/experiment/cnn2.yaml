# @package _global_
# The classification paper's CNN 2: A, fused with the patch statistics.
defaults:
  - cnn6

name: cnn2
published: {auc: 0.957, youden: 0.80, phantom_auc: 0.877, phantom_youden: 0.66}
model:
  network: {channels: [A], statistics: true}
