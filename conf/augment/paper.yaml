# The classification paper's recipe, through albumentations on the host.
_target_: qusnet.training.augment.PaperAugment
noise: 0.02
elastic_alpha: 10  # with this sigma, displacements stay within about 2 samples
elastic_sigma: 6
