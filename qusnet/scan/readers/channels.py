"""Refusing channel data that say so. Their samples alone cannot be told from beamformed RF."""

import re

from qusnet.errors import InputError

_CHANNEL_NAME = re.compile(
    r"rcv[ _-]?data|chan(nel)?[ _-]?(data|rf|iq)|(rf|iq)[ _-]?channel|pre[ _-]?b(eamform|f)", re.I
)
_ZEA_CHANNEL_NAME = re.compile(r"(^|[./])(raw|aligned)_data", re.I)
"""These say nothing as the name of a file, which anything unprocessed may be called."""
_BEAMFORMED_NAME = re.compile(
    r"(?<!pre)(?<!pre[ _-])(?<!un)beamform|mig|(?<![a-z])(bf|das|(iq|rf)b|b(iq|rf)|(i|iq|img)data)(?![a-z])", re.I
)
"""With the abbreviations of MUST, and the buffers into which Verasonics reconstructs."""


def channel_data_error(evidence: str) -> InputError:
    return InputError(
        f"it holds channel data ({evidence}), which must be beamformed first; "
        "if they already are, give beamformed=True (--beamformed)"
    )


def names_channel_data(variable: str) -> bool:
    return bool(_CHANNEL_NAME.search(variable) or _ZEA_CHANNEL_NAME.search(variable)) and not names_beamformed(variable)


def names_beamformed(name: str) -> bool:
    return bool(_BEAMFORMED_NAME.search(name))


def refuse_channel_name(file_stem: str) -> None:
    if _CHANNEL_NAME.search(file_stem) and not names_beamformed(file_stem):
        raise channel_data_error("by the file's name")
