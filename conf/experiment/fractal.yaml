# @package _global_
# Wavelet-packet fractal features of five laws' parametric images, with naive Bayes.
defaults:
  - override /data: cohort
  - override /model: outcome

name: fractal
objective: test/auc
published: {accuracy: 0.856, sensitivity: 0.940, specificity: 0.730}  # Nakagami, per slice, on patients
