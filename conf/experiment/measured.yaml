# @package _global_
# An outcome from the quantities that `qusnet measure` gives, without texture.
defaults:
  - override /data: cohort
  - override /model: outcome

name: measured
objective: test/auc  # test/spearman for grades or a number
model:
  family: measured
  features:
    laws: []
    measured: [nakagami_m, hk_log10_alpha]
