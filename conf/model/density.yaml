network:
  _target_: qusnet.nets.density.DensityNet
  filters: 24
  width: 32
optimizer:
  _target_: torch.optim.AdamW
  _partial_: true
  lr: 3.0e-3
  weight_decay: 0.03
  fused: true
scheduler:
  _target_: qusnet.training.schedules.cosine
  _partial_: true
