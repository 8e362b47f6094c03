# Two gloo processes on this machine, for trying distributed runs without GPUs.
defaults:
  - cpu
  - _self_

devices: 2
strategy: ddp
