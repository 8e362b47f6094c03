# @package _global_
# The classification paper's table: all nine models, ranked beside the published figures.
# Add data=field_patches to train on one probe, as the paper does.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      experiment: svm,forest,mlp,cnn1,cnn2,cnn3,cnn4,cnn5,cnn6
