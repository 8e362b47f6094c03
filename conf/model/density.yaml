network:
  _target_: qusnet.nets.density.DensityNet
  filters: 24
  width: 32
  equalise: true
optimizer:
  _target_: qusnet.training.muon.Muon  # orthogonalised updates: several times fewer steps than AdamW
  _partial_: true
  lr: 4.0e-3
  weight_decay: 0.03
  nesterov: true
scheduler:
  _target_: qusnet.training.schedules.cosine
  _partial_: true
