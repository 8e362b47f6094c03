"""Envelope laws by name. Defining a subclass of `Law` adds it to `LAWS`, to fits and to maps."""

from qusnet.stats.laws import classic, scattering  # noqa: F401  (importing registers them)
from qusnet.stats.laws.base import LAWS, Law, law_named

__all__ = ["LAWS", "Law", "law_named"]
