# @package _global_
# The classification paper's CNN 1: the envelope A.
defaults:
  - cnn6

name: cnn1
published: {auc: 0.957, youden: 0.79, phantom_auc: 0.791, phantom_youden: 0.51}
model:
  network: {channels: [A], statistics: false}
