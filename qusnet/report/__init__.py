"""Metrics, figures, HTML reports and exports."""
