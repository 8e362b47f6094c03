format: 1
name: maps
seed: 0
stages: null
init: null
resume: null
objective: val/loss
direction: minimize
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
    _target_: qusnet.simulate.scenes.MixedScenes
    _partial_: true
    shape:
    - 32
    - 32
    independent: 0.45
    envelope: 0.25
    wide: 0.2
    coherent: 0.1
    group: 4
  train: 8
  val: 4
  test: 4
  batch_size: 4
  reuse: 1
  seed: 0
model:
  network:
    _target_: qusnet.nets.speckle.SpeckleNet
    widths:
    - 4
    - 4
    residuals: 1
    filters: 2
  optimizer:
    _target_: timm.optim.Muon
    _partial_: true
    lr: 0.005
    weight_decay: 0.05
    nesterov: true
  scheduler:
    _target_: qusnet.training.schedules.cosine
    _partial_: true
augment:
  _target_: qusnet.training.augment.DeviceAugment
  flips: true
  depth_flips: true
  noise: 0.02
  shift: 3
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
  patience: 130
  channels_last: true
  compile: false
logger:
  _target_: qusnet.training.tracking.CSVTracker
