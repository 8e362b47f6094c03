"""Predicting an outcome from the texture of tumours. `experiment` runs the whole, from features to the final model."""
