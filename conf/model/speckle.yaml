network:
  _target_: qusnet.nets.speckle.SpeckleNet
  widths: [48, 64, 80, 96]
  residuals: 2  # blocks after each step down
  filters: 4
optimizer:
  _target_: qusnet.training.muon.Muon  # orthogonalised updates: several times fewer steps than AdamW
  _partial_: true
  lr: 5.0e-3
  weight_decay: 0.05
  nesterov: true
scheduler:
  _target_: qusnet.training.schedules.cosine
  _partial_: true
