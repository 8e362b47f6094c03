"""Scans: reading them, measuring their physics, and correcting what bends envelope statistics."""
