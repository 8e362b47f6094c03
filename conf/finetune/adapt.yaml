# Re-estimate the batch-norm statistics of the model in init= on reference frames, which need no labels.
adapt: true
