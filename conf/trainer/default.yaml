# Arguments of pytorch_lightning.Trainer; add any other with +trainer.NAME=VALUE.
accelerator: auto  # a CUDA GPU if there is one, else the CPU
devices: 1
num_nodes: 1
strategy: auto
precision: 32-true
max_epochs: 8
gradient_clip_val: null
log_every_n_steps: 10
enable_progress_bar: true

# qusnet's own.
patience: 20  # epochs without a better validation score before a stage stops
channels_last: true
compile: false
