"""The `qusnet` command. Parsers import nothing heavy; each command imports what it needs when it runs."""
