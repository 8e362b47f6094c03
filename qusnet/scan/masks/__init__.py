"""Masks: reading them from any file, and laying them on their scan."""
