# @package _global_
# The classification paper's CNN 4: A ln A, fused with the patch statistics.
defaults:
  - cnn6

name: cnn4
published: {auc: 0.924, youden: 0.71, phantom_auc: 0.845, phantom_youden: 0.49}
model:
  network: {channels: [AlnA], statistics: true}
