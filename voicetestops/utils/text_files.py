"""Decodes the text files that users supply, whichever common encoding they were saved in."""

import io
import re
from contextlib import suppress

from voicetestops.core.errors import InputError

#: The candidates for detection. With every encoding as a candidate, a short file is often misdetected.
#: GB18030 is a superset of GBK, and Big5-HKSCS of Big5.
_ENCODINGS = (
    "ascii",
    "utf-8",
    "utf-8-sig",
    "utf-16",
    "utf-16-le",
    "utf-16-be",
    "cp1252",
    "gb18030",
    "big5hkscs",
)
#: The bytes that remain at each end of a long run of ASCII, in the sample that the library is given.
_CONTEXT_LENGTH = 8
#: The library takes a short file with these control characters, as from a terminal's log, for binary.
_TERMINAL_CONTROLS_TO_SPACES = bytes.maketrans(b"\a\b\x1b", b"   ")
_LONG_ASCII_RUN = re.compile(rb"[\t-~]{%d,}" % (2 * _CONTEXT_LENGTH + 2))
#: Valid UTF-8 with one of these may be UTF-16 without a byte order mark, or binary data.
_CONTROL_BYTES = bytes(range(ord(" "))).translate(None, b"\t\n\r")


def decode_text(content: bytes, source_name: str) -> str:
    """Returns `content` as text, without a byte order mark and with "\\n" line endings.

    Raises InputError, which names `source_name`, if `content` is not text in a supported encoding.
    """
    has_control_byte = len(content.translate(None, _CONTROL_BYTES)) < len(content)
    if not (has_control_byte or content.startswith(b"%PDF")):
        with suppress(UnicodeError):
            return _decode_lines(content, "utf-8-sig")

    import chardet  # Imported lazily, since it takes about 50 ms.

    # ASCII is the same in every candidate, and JSON's keys would outweigh a few lines of GBK.
    sample = _LONG_ASCII_RUN.sub(_shorten_run, content.translate(_TERMINAL_CONTROLS_TO_SPACES))
    encoding = chardet.detect(
        sample, max_bytes=len(sample) or 1, include_encodings=_ENCODINGS, no_match_encoding=None
    )["encoding"]
    error = InputError(
        f"{source_name} is not text in UTF-8, UTF-16, Windows-1252, GBK or Big5. "
        "Save it as plain text, with the encoding UTF-8."
    )
    if encoding is None:
        raise error
    try:
        return _decode_lines(content, encoding)
    except UnicodeError:
        raise error from None


def _decode_lines(content: bytes, encoding: str) -> str:
    """Unlike `bytes.decode`, it also normalizes line endings."""
    return io.TextIOWrapper(io.BytesIO(content), encoding).read()


def _shorten_run(match: re.Match[bytes]) -> bytes:
    """Removes an even number of bytes, so that UTF-16 stays aligned."""
    run = match[0]
    return run[:_CONTEXT_LENGTH] + run[-_CONTEXT_LENGTH - len(run) % 2 :]
