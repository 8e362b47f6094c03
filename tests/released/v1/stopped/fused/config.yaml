format: 1
name: hk
seed: 0
stages: null
init: null
resume: null
objective: val/auc
direction: maximize
published: null
paper_cnn:
  widths:
  - 16
  - 32
  - 64
  - 64
  stem_stride: 1
sweep_group: null
data:
  _target_: qusnet.training.data.SimulatedData
  source:
    _target_: qusnet.simulate.hk.HKPatches
    _partial_: true
    sparse:
    - 1
    - 4
    dense:
    - 10
    - 40
    k:
    - 0
    - 0
  train: 64
  val: 32
  test: 32
  batch_size: 32
  reuse: 1
  seed: 0
model:
  network:
    _target_: qusnet.nets.fused.FusedClassifier
    channels:
    - A
    - AlnA
    statistics: true
    exponent: 0.5
    widths:
    - 2
    - 2
    stem_stride: 1
    dropout: 0.3
    patch:
    - 32
    - 16
    cell:
    - 1
    - 1
  optimizer:
    _target_: torch.optim.Adam
    _partial_: true
    lr: 0.001
  scheduler:
    _target_: qusnet.training.schedules.cyclic
    _partial_: true
    period: 8
    floor: 0.1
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
  max_epochs: 2
  gradient_clip_val: null
  log_every_n_steps: 10
  enable_progress_bar: false
  patience: 20
  channels_last: true
  compile: false
logger:
  _target_: qusnet.training.tracking.CSVTracker
