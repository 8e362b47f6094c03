# Flips along depth too, as the `density` recipe has them.
defaults:
  - device
  - _self_

depth_flips: true
