format: 1
name: fractal
seed: 0
stages: null
init: null
resume: null
objective: test/auc
direction: maximize
published:
  accuracy: 0.856
  sensitivity: 0.94
  specificity: 0.73
paper_cnn:
  widths:
  - 16
  - 32
  - 64
  - 64
  stem_stride: 1
sweep_group: null
data:
  _target_: qusnet.training.cohort_job.CohortData
  cohort: null
  test_cohort: null
  positive: null
  cache: null
  simulation:
    patients: 6
    slices: 1
    shape:
    - 48
    - 40
    difference: 1.0
    variation: 1.0
    seed: 0
model:
  family: fractal
  law: nakagami
  head: bayes
  features:
    _target_: qusnet.analysis.features.FeatureSettings
    laws:
    - nakagami
    window: 15
    fractal_windows:
    - 9
    order: 2
    scales: 0
  validation:
    folds:
    - 10
    - 20
    repeats: 0
    bootstrap: 10
    compare: false
augment:
  _target_: qusnet.training.augment.DeviceAugment
  flips: true
  depth_flips: false
  noise: 0.02
  shift: 0
trainer:
  accelerator: cpu
  devices: 1
  num_nodes: 1
  strategy: auto
  precision: 32-true
  max_epochs: 8
  gradient_clip_val: null
  log_every_n_steps: 10
  enable_progress_bar: false
  patience: 20
  channels_last: true
  compile: false
logger:
  _target_: qusnet.training.tracking.CSVTracker
