# Every GPU of each node. data.batch_size is per GPU.
defaults:
  - gpu
  - _self_

devices: -1
strategy: ddp
