"""Networks and classical heads as plain torch modules, and their files."""
