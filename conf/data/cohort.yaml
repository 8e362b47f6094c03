# Tumours with outcomes. Without a table, a simulated cohort stands in.
_target_: qusnet.training.cohort_job.CohortData
cohort: null
test_cohort: null  # an independent test table
target: label  # the column to predict: two classes, grades or a number
order: null  # grades from the lowest, if they are words
positive: null  # the positive label; without it, each class is scored by name
cache: null  # for features; by default $QUSNET_CACHE or ~/.cache/qusnet
simulation:
  patients: 40
  slices: 4
  shape: [128, 112]
  difference: 1.0
  variation: 1.0
  seed: ${seed}
