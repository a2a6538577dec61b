"""One connection, which feeds its responses to llhttp."""

import asyncio
import time
import zlib
from http import HTTPStatus

from httptools import HttpParserError, HttpParserUpgrade, HttpResponseParser

from voicetestops.agents.http_client.decompression import Decompressor, create_decompressor
from voicetestops.agents.http_client.exchange import MAX_REPLY_BYTES, Exchange, ReplyTooLargeError

#: Bounds the headers and the framing of chunks, which llhttp does not.
_MAX_RECEIVED_BYTES = 4 * MAX_REPLY_BYTES
#: OpenAI's clients stop reading at this event, so a server may leave its response open after it.
_FINAL_EVENTS = tuple(
    b"\ndata:%s[DONE]%s" % (space, 2 * newline) for space in (b"", b" ") for newline in (b"\n", b"\r\n")
)


class HttpProtocolError(OSError):
    """The peer sent no complete and valid response."""


class HttpConnection(asyncio.Protocol):
    """Carries one exchange at a time. The parser calls the methods whose names start with `on_`."""

    transport: asyncio.Transport

    def __init__(self) -> None:
        parser = HttpResponseParser(self)
        # Browsers and other clients accept these deviations too.
        parser.set_dangerous_leniencies(
            lenient_headers=True, lenient_optional_cr_before_lf=True, lenient_spaces_after_chunk_size=True
        )
        self._parser = parser
        #: None while the connection is idle.
        self._exchange: Exchange | None = None
        self._completion: asyncio.Future[None] | None = None
        self._is_tunnel_request = False
        self._has_head = False
        self._decompressor: Decompressor | None = None
        self._content = bytearray()
        self._received_length = 0
        self._receive_time = 0.0
        #: Whether the last response ended in a way that allows another request.
        self.is_reusable = False

    def send_request(self, message: bytes, exchange: Exchange) -> asyncio.Future[None]:
        """Writes `message`, and returns a future that completes once `exchange` has the whole response.

        The future raises OSError or ReplyTooLargeError. Unless it succeeds, abort the transport.
        """
        self._exchange = exchange
        self._completion = completion = asyncio.get_running_loop().create_future()
        self._is_tunnel_request = message.startswith(b"CONNECT ")
        self._has_head = self.is_reusable = False
        self._received_length = 0
        exchange.is_connected = True
        exchange.start_time = time.perf_counter()
        if self.transport.is_closing():
            self._finish_exchange(HttpProtocolError("Server disconnected"))
        else:
            self.transport.write(message)
        return completion

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = transport  # type: ignore[assignment]

    def data_received(self, data: bytes) -> None:
        # The time is taken here, since other turns' work may precede the resumption of the waiting task.
        self._receive_time = time.perf_counter()
        if self._exchange is None:
            self.transport.abort()
            return
        self._exchange.may_be_stale = False
        self._received_length += len(data)
        if self._received_length > _MAX_RECEIVED_BYTES:
            self._finish_exchange(ReplyTooLargeError())
            return
        try:
            self._parser.feed_data(data)
        except (HttpParserError, HttpParserUpgrade) as error:
            self.is_reusable = False
            self._finish_exchange(HttpProtocolError(f"The response is not valid HTTP: {error}"))
        if self._content.endswith(_FINAL_EVENTS):
            self._finish_exchange()

    def connection_lost(self, error: Exception | None) -> None:
        del self._parser  # It refers to this object, and so forms a reference cycle.
        if self._exchange is None:
            return
        headers = self._exchange.headers
        is_chunked = "chunked" in headers.get("Transfer-Encoding", "").lower()
        if not self._has_head:
            self._finish_exchange(error or HttpProtocolError("Server disconnected"))
        elif is_chunked or "Content-Length" in headers:
            self._finish_exchange(error or HttpProtocolError("The response's body is incomplete"))
        else:  # Such a body ends with the connection.
            self._receive_time = time.perf_counter()
            self._finish_exchange()

    def on_message_begin(self) -> None:
        if self._exchange is None:  # A second response must not be read as the reply to the next request.
            self.transport.abort()

    def on_status(self, reason: bytes) -> None:
        if self._exchange:
            self._exchange.reason += reason.decode(errors="replace")

    def on_header(self, name: bytes, value: bytes) -> None:
        if self._exchange and not self._has_head:
            self._exchange.headers.add(name.decode("latin-1"), value.strip().decode(errors="surrogateescape"))

    def on_headers_complete(self) -> None:
        if not (exchange := self._exchange):
            return
        exchange.status = self._parser.get_status_code()
        if exchange.status < HTTPStatus.OK:  # An interim response precedes the final one.
            exchange.reason = ""
            exchange.headers.clear()
            return
        self._has_head = True
        encoding = exchange.headers.get("Content-Encoding")
        self._decompressor = create_decompressor(encoding) if encoding else None
        if self._is_tunnel_request:
            self._finish_exchange()

    def on_body(self, chunk: bytes) -> None:
        if not (exchange := self._exchange):
            return
        if self._decompressor:
            try:
                chunk = self._decompressor.decompress(chunk, MAX_REPLY_BYTES + 1 - len(self._content))
            except zlib.error as error:
                self._finish_exchange(HttpProtocolError(f"The body cannot be decompressed: {error}"))
                return
        self._content += chunk
        exchange.arrivals.append((len(self._content), self._receive_time))
        if len(self._content) > MAX_REPLY_BYTES:
            self._finish_exchange(ReplyTooLargeError())

    def on_message_complete(self) -> None:
        if self._exchange and self._has_head:
            self.is_reusable = self._parser.should_keep_alive()
            self._finish_exchange()

    def _finish_exchange(self, error: Exception | None = None) -> None:
        exchange, completion = self._exchange, self._completion
        if not (exchange and completion):
            return
        self._exchange = self._completion = None
        exchange.content = bytes(self._content)
        exchange.end_time = self._receive_time
        self._content.clear()
        if completion.cancelled():
            return
        if error:
            completion.set_exception(error)
        else:
            completion.set_result(None)
