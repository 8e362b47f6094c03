"""Simulators, as batched torch code that runs on the training device."""
