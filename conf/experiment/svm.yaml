# @package _global_
# The classification paper's SVM on the patch statistics.
defaults:
  - override /model: classical

name: svm
published: {auc: 0.892, youden: 0.62, phantom_auc: 0.646, phantom_youden: 0.35}
model:
  network: {head: svm}
