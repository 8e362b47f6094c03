# @package _global_
# The classification paper's CNN 3: A ln A.
defaults:
  - cnn6

name: cnn3
published: {auc: 0.907, youden: 0.67, phantom_auc: 0.679, phantom_youden: 0.31}
model:
  network: {channels: [AlnA], statistics: false}
