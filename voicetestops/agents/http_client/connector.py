"""Opens connections to one origin: name resolution, the environment's proxy, and TLS."""

import asyncio
import socket
import ssl
import time
from base64 import b64encode
from collections.abc import Sequence
from contextlib import suppress
from http import HTTPStatus

from aiohappyeyeballs import AddrInfoType, start_connection
from yarl import URL

from voicetestops.agents.http_client.connection import HttpConnection, HttpProtocolError
from voicetestops.agents.http_client.exchange import Exchange
from voicetestops.agents.http_client.request import USER_AGENT, encode_head
from voicetestops.utils.connection_errors import find_proxy_url

_ADDRESS_CACHE_S = 10
#: The delay before the next address is tried too, as RFC 8305 recommends.
_CONNECTION_ATTEMPT_DELAY_S = 0.25


class Connector:
    """Opens connections to the origin of `url`."""

    def __init__(self, url: URL) -> None:
        self._url = url
        proxy_url = find_proxy_url(str(url))
        if proxy_url and "://" not in proxy_url:
            proxy_url = f"http://{proxy_url}"
        self._proxy_url = proxy_url
        uses_tls = url.scheme == "https" or (proxy_url or "").startswith("https:")
        self._ssl_context = create_ssl_context() if uses_tls else None
        self._addresses: Sequence[AddrInfoType] = ()
        self._addresses_expiry_time = 0.0
        #: Whether a proxy reads the requests, which then need an absolute URL and `get_proxy_headers`.
        self.is_forwarded = bool(proxy_url) and url.scheme != "https"

    def get_proxy_headers(self) -> dict[str, str]:
        """Returns the proxy's credentials. Call it only once a connection to the proxy is established."""
        proxy = URL(self._proxy_url or "")
        if not (proxy.user or proxy.password):
            return {}
        credentials = f"{proxy.user or ''}:{proxy.password or ''}"
        return {"Proxy-Authorization": f"Basic {b64encode(credentials.encode()).decode()}"}

    async def open_connection(self) -> HttpConnection:
        """Returns a connection on which requests for the origin can be sent. Raises OSError."""
        try:
            peer = URL(self._proxy_url) if self._proxy_url else self._url
            addresses = await self._resolve_host(peer)
        except ValueError:  # Its text may quote the proxy's credentials.
            raise HttpProtocolError("The host or the port is not valid") from None
        sock = await start_connection(addresses, happy_eyeballs_delay=_CONNECTION_ATTEMPT_DELAY_S)
        is_secure = peer.scheme == "https"
        _, connection = await asyncio.get_running_loop().create_connection(
            HttpConnection,
            sock=sock,
            ssl=self._ssl_context if is_secure else None,
            server_hostname=_get_server_name(peer) if is_secure else None,
        )
        if not self._proxy_url or self.is_forwarded:
            return connection
        try:
            return await self._open_tunnel(connection)
        except BaseException:
            connection.transport.abort()
            raise

    async def _resolve_host(self, url: URL) -> Sequence[AddrInfoType]:
        if url.scheme not in ("http", "https"):
            raise HttpProtocolError("The scheme is neither http nor https")
        if not url.raw_host:
            raise ValueError("The URL has no host.")
        if time.monotonic() >= self._addresses_expiry_time:
            self._addresses = await _look_up_addresses(url.raw_host, url.port)
            self._addresses_expiry_time = time.monotonic() + _ADDRESS_CACHE_S
        return self._addresses

    async def _open_tunnel(self, proxy_connection: HttpConnection) -> HttpConnection:
        authority = f"{self._url.host_subcomponent}:{self._url.port}"
        headers = {"Host": authority, "User-Agent": USER_AGENT, **self.get_proxy_headers()}
        exchange = Exchange(self._url)
        head = encode_head("CONNECT", authority, headers.items())
        await proxy_connection.send_request(head + b"\r\n", exchange)
        if exchange.status >= HTTPStatus.MULTIPLE_CHOICES:
            raise HttpProtocolError(f"HTTP {exchange.status} {exchange.reason}")
        assert self._ssl_context
        connection = HttpConnection()
        transport = await asyncio.get_running_loop().start_tls(
            proxy_connection.transport,
            connection,
            self._ssl_context,
            server_hostname=_get_server_name(self._url),
        )
        if transport is None:
            raise HttpProtocolError("Server disconnected")
        connection.connection_made(transport)
        return connection


def create_ssl_context() -> ssl.SSLContext:
    """Returns a context that trusts the same certificate authorities as the package's other requests."""
    import httpx

    return httpx.create_ssl_context()


async def _look_up_addresses(host: str, port: int | None) -> Sequence[AddrInfoType]:
    with suppress(socket.gaierror):  # An IP address needs no thread.
        return socket.getaddrinfo(host, port, type=socket.SOCK_STREAM, flags=socket.AI_NUMERICHOST)
    loop = asyncio.get_running_loop()
    return await loop.getaddrinfo(host, port, type=socket.SOCK_STREAM, flags=socket.AI_ADDRCONFIG)


def _get_server_name(url: URL) -> str:
    """A certificate has no trailing dot, which a fully qualified host name may have."""
    return (url.raw_host or "").rstrip(".")
