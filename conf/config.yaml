defaults:
  - _self_
  - data: varied_patches
  - probe: null
  - model: fused
  - augment: device
  - trainer: default
  - logger: csv
  - experiment: null
  - finetune: null
  - sweep: null
  - override hydra/job_logging: none

name: fused
seed: 0
stages: null  # all of the network's; [] only evaluates
init: null  # a run directory, a stage's folder or a shipped model to start from; a list joins their stages
borrow: null  # a model whose matching layers a new network starts with, where there is no init
resume: null  # a run directory to continue, with the settings saved there
objective: val/auc  # the metric that a sweep ranks by
direction: maximize
published: null  # the paper's figures for this recipe, shown beside ours
paper_cnn: {widths: [16, 32, 64, 64], stem_stride: 1}  # the size of cnn1 to cnn6, here so that a sweep can shrink them all
sweep_group: null  # set by sweeps, for wandb

hydra:
  output_subdir: null
  run:
    dir: ${path_or:${resume},runs/${name}/${now:%Y-%m-%d_%H-%M-%S}}
  sweep:
    dir: runs/sweeps/${now:%Y-%m-%d_%H-%M-%S}
    subdir: ${hydra.job.num}
  job:
    name: qusnet
  callbacks:
    sweep_summary:
      _target_: qusnet.training.sweeps.SweepSummary
