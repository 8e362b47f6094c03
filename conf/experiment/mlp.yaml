# @package _global_
# The classification paper's MLP on the patch statistics.
defaults:
  - cnn6

name: mlp
published: {auc: 0.894, youden: 0.61, phantom_auc: 0.894, phantom_youden: 0.72}
model:
  network: {channels: [], statistics: true}
