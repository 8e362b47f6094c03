# field_patches, with three quarters of the training and validation patches from random probes.
# A CNN that is trained on one probe alone, as the paper's is, fails on another.
defaults:
  - field_patches
  - _self_

source:
  _target_: qusnet.simulate.varied_patches.VariedPatches
  varied: 0.75
tests:
  test: {varied: 0}
  shifted: {varied: 0}
