# @package _global_
# The classification paper's CNN 5: A and A ln A.
defaults:
  - cnn6

name: cnn5
published: {auc: 0.963, youden: 0.82, phantom_auc: 0.949, phantom_youden: 0.79}
model:
  network: {channels: [A, AlnA], statistics: false}
