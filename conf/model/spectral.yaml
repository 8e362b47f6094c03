network:
  _target_: qusnet.nets.spectral.SpectralNet
  widths: [32, 48, 64]
  passes: 3
  head: 24
optimizer:
  _target_: qusnet.training.muon.Muon  # orthogonalised updates: several times fewer steps than AdamW
  _partial_: true
  lr: 3.0e-3
  weight_decay: 0.05
  nesterov: true
scheduler:
  _target_: qusnet.training.schedules.cosine
  _partial_: true
