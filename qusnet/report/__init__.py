"""Figures, pages and exports of what the other packages have computed."""
