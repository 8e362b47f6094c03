# @package _global_
# The classification paper's random forest on the patch statistics.
defaults:
  - override /model: classical

name: forest
published: {auc: 0.894, youden: 0.62, phantom_auc: 0.895, phantom_youden: 0.71}
model:
  network: {head: forest}
