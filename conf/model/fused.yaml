# The paper's CNN and MLP with their fusion head, narrowed to train in minutes on a CPU. experiment=cnn6 has its full size.
network:
  _target_: qusnet.nets.fused.FusedClassifier
  channels: [A, AlnA]
  statistics: true
  exponent: 0.5
  widths: [16, 16, 32]
  stem_stride: 4
  dropout: 0.3
  patch: [256, 32]
  cell: [16.4, 3.0]  # samples per resolution cell
optimizer:
  _target_: torch.optim.Adam
  _partial_: true
  lr: 1.0e-3
scheduler:
  _target_: qusnet.training.schedules.cyclic
  _partial_: true
  period: 8
  floor: 0.1
