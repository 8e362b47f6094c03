"""Short names for files that may share one."""

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

_LONGER_NAMES: tuple[Callable[[Path, str, int], str], ...] = (
    lambda path, name, place: path.name.replace(".", "_"),
    lambda path, name, place: f"{path.parent.name}_{name}",
    lambda path, name, place: f"{place}_{name}",
)


def distinct_names(paths: Sequence[Path], stems: Sequence[str]) -> list[str]:
    """Each path's stem. Those that share one get their suffix, then their folder, then a number added."""
    names = list(stems)
    for longer in _LONGER_NAMES:
        counts = Counter(name.casefold() for name in names)  # some file systems ignore case
        names = [
            longer(path.resolve(), name, place) if counts[name.casefold()] > 1 else name
            for place, (path, name) in enumerate(zip(paths, names, strict=True))
        ]
    return names
