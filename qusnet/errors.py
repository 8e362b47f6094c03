"""The error raised for input that qusnet cannot use."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad data, file or option. The message is one line and names the cause."""


def unknown(kind: str, name: object, known: Iterable[str]) -> InputError:
    """Build the error for a name that is not among `known`."""
    choices = sorted(known)
    close = get_close_matches(str(name).lower(), choices, n=1)
    hint = f" (did you mean {close[0]!r}?)" if close else ""
    return InputError(f"unknown {kind} {name!r}{hint}; choose from: {', '.join(choices)}")


def sizes_text(shape: Iterable[int]) -> str:
    """A shape as messages write it: ``4 x 1536 x 128``."""
    return " x ".join(map(str, shape))
