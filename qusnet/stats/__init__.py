"""Sums over patches and windows, and the estimators and laws built on them."""
