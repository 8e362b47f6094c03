network:
  _target_: qusnet.nets.local_density.LocalDensityNet
  filters: 24
  width: 32
optimizer:
  _target_: qusnet.training.muon.Muon  # orthogonalised updates: several times fewer steps than AdamW
  _partial_: true
  lr: 1.2e-3
  weight_decay: 0.02
  nesterov: true
scheduler:
  _target_: qusnet.training.schedules.cosine
  _partial_: true
