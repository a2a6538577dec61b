"""Decompresses a response's body as it arrives."""

import zlib

#: The value of Accept-Encoding.
ACCEPTED_ENCODINGS = "gzip, deflate"
_GZIP_WINDOW_BITS = 16 + zlib.MAX_WBITS
_COMPRESSION_METHOD_MASK = 0x0F


class Decompressor:
    """Decodes one body in either of ACCEPTED_ENCODINGS."""

    def __init__(self, encoding: str) -> None:
        self._encoding = encoding
        self._stream: zlib._Decompress | None = None

    def decompress(self, data: bytes, max_length: int) -> bytes:
        """Returns the next output, and drops whatever exceeds `max_length`. Raises zlib.error."""
        output = bytearray()
        while data and len(output) < max_length:
            if self._stream is None or self._stream.eof:  # A gzip body may have several members.
                self._stream = zlib.decompressobj(self._select_window_bits(data))
            output += self._stream.decompress(data, max_length - len(output))
            data = self._stream.unused_data
        return bytes(output)

    def _select_window_bits(self, data: bytes) -> int:
        if self._encoding == "gzip":
            return _GZIP_WINDOW_BITS
        # Some servers send deflate without its zlib header.
        has_header = data[0] & _COMPRESSION_METHOD_MASK == zlib.DEFLATED
        return zlib.MAX_WBITS if has_header else -zlib.MAX_WBITS


def create_decompressor(content_encoding: str) -> Decompressor | None:
    """Returns None for another encoding, since some servers put a charset in Content-Encoding."""
    encoding = content_encoding.lower()
    return Decompressor(encoding) if encoding in ("gzip", "deflate") else None
