"""When two spellings in a table name the same thing."""

import re
import unicodedata
from collections.abc import Callable, Iterable

_ACCENTS = re.compile("[\u0300-\u036f]")
_SEPARATORS = r"\s_\-\u2010-\u2015./#,'\u2019"


def tidied(text: str) -> str:
    """Without invisible characters and repeated spaces, and with one encoding of each letter."""
    visible = "".join(character for character in text if unicodedata.category(character) != "Cf")
    return " ".join(unicodedata.normalize("NFC", visible).split())


def label_key(text: str) -> str:
    """The same whatever the case, and however a whole number is written: 7, 007 or 7.0."""
    plain = unicodedata.normalize("NFKC", tidied(text)).casefold()
    return re.sub(r"^0*(\d+)(?:[.,]0*)?$", r"\1", plain)


def patient_key(text: str) -> str:
    """Also the same whatever the punctuation and the leading zeros: P07, p-7 and P_007. 1-11 and 11-1 stay apart."""
    key = label_key(text)
    parts = re.findall(rf"\d+|[^\d{_SEPARATORS}]+", key)
    return "".join(f"<{part.lstrip('0')}>" if part.isdigit() else part for part in parts) or key


def without_accents(text: str) -> str:
    return _ACCENTS.sub("", unicodedata.normalize("NFD", text))


def first_spellings(values: Iterable[str], key: Callable[[str], str]) -> list[str]:
    """Each value, as the first one with its key is spelled."""
    first: dict[str, str] = {}
    return [first.setdefault(key(value), tidied(value)) for value in values]
