# @package _global_
# The classification paper's CNN 6 at full scale: A and A ln A, fused with the patch statistics.
defaults:
  - override /augment: paper

name: cnn6
published: {auc: 0.964, youden: 0.82, phantom_auc: 0.955, phantom_youden: 0.79}
model:
  network:
    widths: ${paper_cnn.widths}
    stem_stride: ${paper_cnn.stem_stride}
trainer: {max_epochs: 200}
