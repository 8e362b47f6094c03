defaults:
  - device
  - _self_

flips: false
noise: 0
