# @package _global_
# A search over the learning rate and the batch size. It needs the `optuna` extra, and one device per trial.
defaults:
  - override /hydra/sweeper: optuna

hydra:
  mode: MULTIRUN
  sweeper:
    direction: ${direction}
    n_trials: 20
    n_jobs: 1
    sampler:
      seed: ${seed}
      n_startup_trials: 6
    params:
      model.optimizer.lr: tag(log, interval(1e-4, 1e-2))
      data.batch_size: choice(32, 64, 128)
