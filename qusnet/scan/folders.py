"""Finding the scans in a folder."""

from collections.abc import Collection
from pathlib import Path

from qusnet.errors import InputError
from qusnet.scan.cohort import is_cohort
from qusnet.scan.load import READERS, field_ii_lines, suffix_of

_DETACHED_HEADERS = (".mhd", ".nhdr")
_SUFFIXES = READERS.keys() - {".txt"}  # text in a folder of scans is notes or a licence


def scans_in(path: Path, skipped: Collection[Path]) -> list[Path]:
    """A folder's scans, or a scan itself. `skipped` holds the resolved paths of files that have another job."""
    if not path.is_dir() or field_ii_lines(path):
        return [path]
    items = [item for item in sorted(path.iterdir()) if not item.name.startswith(".") and item.resolve() not in skipped]
    headers = " ".join(item.read_text("latin-1") for item in items if suffix_of(item) in _DETACHED_HEADERS)

    def is_scan(item: Path) -> bool:
        if item.is_dir():
            return bool(field_ii_lines(item))
        belongs_to_a_header = item.name in headers
        return suffix_of(item) in _SUFFIXES and not belongs_to_a_header and not is_cohort(item)

    scans = list(filter(is_scan, items))
    if not scans:
        raise InputError(f"{path} holds no scans; these formats are read: {' '.join(READERS)}")
    return scans
