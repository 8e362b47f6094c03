_target_: qusnet.training.augment.DeviceAugment
flips: true
depth_flips: false
noise: 0.02
shift: 0
