"""A region's numbers with their 90% intervals. `qusnet measure`, `map` and `fit` all get theirs from here."""
