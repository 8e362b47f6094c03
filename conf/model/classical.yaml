# A scikit-learn head on the patch statistics.
network:
  _target_: qusnet.nets.fused.ClassicalClassifier
  head: svm
  exponent: 0.5
  patch: [256, 32]
  cell: [16.4, 3.0]
optimizer: null
scheduler: null
