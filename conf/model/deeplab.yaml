network:
  _target_: qusnet.nets.deeplab.DeepLab
  backbone: resnet50  # or resnet101, mobilenet_v3_large, narrow
  contrasts: false  # true reads ln A and the local contrast in place of A
  targets: [hk_log10_alpha, nakagami_m]  # hk_k and hk_sigma can be added
optimizer:
  _target_: torch.optim.Adam
  _partial_: true
  lr: 1.0e-4
scheduler: null
