# Retrain the model in init= on labelled data at a lower rate: each branch apart, then the fusion.
rate: 0.1  # times model.optimizer.lr
