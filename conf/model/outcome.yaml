# A classical head on texture features or measured quantities.
family: fractal  # or chw, plain, measured
law: nakagami
head: bayes  # or svm, forest, mlp
features:
  _target_: qusnet.outcome.features.FeatureSettings
  laws: [nakagami, rayleigh, rician, k, nig]
  window: 15
  fractal_windows: [9]  # several are tuned among, inside the folds
  order: 2
  scales: 0
  measured: []  # quantities of `qusnet measure`, which join any family
  frequency: null  # that backscatter among those is measured at, as 5MHz
validation:
  folds: [10, 20]
  repeats: 10  # the papers use 60
  bootstrap: 1000
  permutations: 199  # the most shuffles of the labels, for the p-value
  compare: true  # also validate every law, and plain parameters
