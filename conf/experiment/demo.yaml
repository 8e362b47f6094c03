# @package _global_
# A fused classifier that trains in about a minute on two cores.
name: demo
data: {train: 2048, val: 512, test: 256, reuse: 2}
trainer: {max_epochs: 4}
