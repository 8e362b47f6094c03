# @package _global_
# Circular harmonic wavelet features of the Nakagami m image, with an SVM.
defaults:
  - override /data: cohort
  - override /model: outcome

name: chw
objective: test/auc
published: {accuracy: 0.9791}  # per slice, on patients
model:
  family: chw
  head: svm
  features:
    laws: [nakagami]
    fractal_windows: [9, 5, 13]
    scales: 8
  validation:
    folds: [5, 10]
    repeats: 5
