"""File readers. Each takes a path and the user's options, and returns a `Reading`."""
