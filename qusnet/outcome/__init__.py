"""Predicting an outcome from the texture of tumours: features, folds and the model."""
