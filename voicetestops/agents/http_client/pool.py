"""The connections to an HTTP agent.

A server may close a keep-alive connection just as a turn is sent on it. That cannot be told from a crash
after the turn was processed, so the turn cannot be sent again. Each turn therefore gets a new connection,
which is excluded from its latency. Only a long run against an agent so fast that connecting dominates
reuses connections, and only within an idle time that the server has been seen to allow.
"""

import asyncio
import math
import time
from collections import deque
from collections.abc import Mapping
from functools import lru_cache
from weakref import WeakSet

from multidict import CIMultiDict
from yarl import URL

from voicetestops.agents.http_client.connection import HttpConnection
from voicetestops.agents.http_client.connector import Connector
from voicetestops.agents.http_client.decompression import ACCEPTED_ENCODINGS
from voicetestops.agents.http_client.exchange import Exchange
from voicetestops.agents.http_client.request import USER_AGENT, HttpRequest, encode_head

#: The number of turns after which one connection is left open, as a probe.
_PROBE_TURN_COUNT = 100
#: Connections are reused if the probe is still open after this time, and this many turns were answered
#: meanwhile. That also rules out a server that handles one connection at a time.
_PROBE_DURATION_S = 0.1
_MIN_TURNS_DURING_PROBE = 10
#: Well below the idle time that the probe has shown the server to allow.
_KEEP_ALIVE_S = _PROBE_DURATION_S / 2
_MAX_CACHED_HEAD_COUNT = 64


class ConnectionPool:
    """Sends requests to the origin of one URL. Create it on the running event loop, and call `close`."""

    def __init__(self, url: URL, headers: Mapping[str, str]) -> None:
        self._loop = asyncio.get_running_loop()
        self._connector = Connector(url)
        self._headers = headers
        self._get_head = lru_cache(_MAX_CACHED_HEAD_COUNT)(self._build_head)
        self._connections = WeakSet[HttpConnection]()
        #: Each with the `perf_counter` time until which it may be reused, from the oldest to the newest.
        self._idle_connections: deque[tuple[HttpConnection, float]] = deque()
        self._expiry_timer: asyncio.TimerHandle | None = None
        self._is_pooling = False
        self._sent_count = 0
        self._next_probe_count: float = _PROBE_TURN_COUNT
        self._answered_count = 0

    async def close(self) -> None:
        """Closes every connection."""
        if self._expiry_timer:
            self._expiry_timer.cancel()
        for connection in list(self._connections):
            connection.transport.abort()
        await asyncio.sleep(0)  # A transport closes its socket in a callback.

    async def send_request(self, request: HttpRequest, exchange: Exchange) -> None:
        """Sends `request` once, and fills in `exchange`. Raises OSError, AgentError or ConfigurationError."""
        self._sent_count += 1
        is_probe = self._sent_count >= self._next_probe_count
        if is_probe:
            self._next_probe_count = math.inf
        is_pooling = self._is_pooling
        connection = self._take_idle_connection() if is_pooling else None
        exchange.may_be_stale = connection is not None
        try:
            if connection is None:
                connection = await self._connector.open_connection()
                self._connections.add(connection)
            message = self._encode_request(request, keep_alive=is_pooling or is_probe)
            await connection.send_request(message, exchange)
        except BaseException as error:
            if connection:
                connection.transport.abort()
            if isinstance(error, OSError):
                self._is_pooling = False
            raise
        self._answered_count += 1
        if connection.is_reusable and is_probe:
            self._loop.call_later(_PROBE_DURATION_S, self._finish_probe, connection, self._answered_count)
        elif connection.is_reusable and is_pooling:
            self._idle_connections.append((connection, exchange.end_time + _KEEP_ALIVE_S))
            self._schedule_expiry()
        else:
            connection.transport.close()

    def _encode_request(self, request: HttpRequest, *, keep_alive: bool) -> bytes:
        headers = tuple(request.headers.items()) if request.headers else ()
        body = request.body or b""
        head = self._get_head(request.method, request.url, headers, bool(body), keep_alive)
        if not body and request.method == "GET":
            return head + b"\r\n"
        return b"%sContent-Length: %d\r\n\r\n%s" % (head, len(body), body)

    def _build_head(
        self,
        method: str,
        url: URL,
        own_headers: tuple[tuple[str, str], ...],
        has_body: bool,
        keep_alive: bool,
    ) -> bytes:
        host = url.host_port_subcomponent or ""
        headers = CIMultiDict(
            {"Host": host, "User-Agent": USER_AGENT, "Accept": "*/*", "Accept-Encoding": ACCEPTED_ENCODINGS}
        )
        if has_body:  # Some servers reject a JSON Content-Type without a body.
            headers["Content-Type"] = "application/json"
        if not keep_alive:
            headers["Connection"] = "close"
        target = url.raw_path_qs
        if self._connector.is_forwarded:
            target = f"{url.scheme}://{host}{target}"
            headers.update(self._connector.get_proxy_headers())
        headers.update(self._headers)
        headers.update(own_headers)
        for framing_header in ("Content-Length", "Transfer-Encoding"):
            headers.popall(framing_header, None)
        return encode_head(method, target, headers.items())

    def _take_idle_connection(self) -> HttpConnection | None:
        while self._idle_connections:
            connection, expiry_time = self._idle_connections.pop()
            if time.perf_counter() < expiry_time and not connection.transport.is_closing():
                return connection
            connection.transport.close()
        return None

    def _schedule_expiry(self) -> None:
        if self._idle_connections and self._expiry_timer is None:
            self._expiry_timer = self._loop.call_later(_KEEP_ALIVE_S, self._handle_expiry)

    def _handle_expiry(self) -> None:
        self._expiry_timer = None
        while self._idle_connections and self._idle_connections[0][1] <= time.perf_counter():
            self._idle_connections.popleft()[0].transport.close()
        self._schedule_expiry()

    def _finish_probe(self, connection: HttpConnection, initial_answered_count: int) -> None:
        if not connection.transport.is_closing():
            answered_count = self._answered_count - initial_answered_count
            self._is_pooling = answered_count >= _MIN_TURNS_DURING_PROBE
            connection.transport.close()
            if not self._is_pooling:
                # Without any answer, the probe may have blocked the server, so the next one is rarer.
                interval = _PROBE_TURN_COUNT if answered_count else 2 * self._sent_count
                self._next_probe_count = self._sent_count + interval
