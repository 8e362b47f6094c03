# Both flips and small shifts, as the `maps` recipe has them.
defaults:
  - reflect
  - _self_

shift: 3
