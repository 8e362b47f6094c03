# Re-estimate the batch-norm statistics of the classifier in init= on reference frames, which need no labels.
adapt: true
