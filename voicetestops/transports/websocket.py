"""Opens a WebSocket, and runs a `SerializedConnection` over it."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial
from http import HTTPStatus
from typing import TYPE_CHECKING

from websockets.asyncio.client import ClientConnection, connect
from websockets.asyncio.connection import Connection as WebSocket
from websockets.exceptions import ConnectionClosed, InvalidMessage, InvalidStatus, WebSocketException
from websockets.frames import CloseCode
from websockets.typing import Subprotocol

from voicetestops.core.errors import AgentError, ConfigurationError
from voicetestops.core.messages import Message, format_message
from voicetestops.transports.websocket_io import DirectClientConnection, dispatch_messages, write_messages
from voicetestops.utils.connection_errors import find_network_setup_error
from voicetestops.utils.urls import get_container_hint, is_loopback, strip_credentials

if TYPE_CHECKING:  # Text sockets use this module without numpy.
    from voicetestops.transports.serialized_connection import SerializedConnection

_MAX_MESSAGE_BYTES = 2**24
_CLOSE_TIMEOUT_S = 2
#: A handshake gets 200 from a web page.
_WRONG_URL_STATUSES = (200, 400, 404, 405, 415, 422)
#: A close frame without a code is what `close()` sends in JavaScript.
_HANG_UP_CODES = (CloseCode.NORMAL_CLOSURE, CloseCode.NO_STATUS_RCVD)


class WrongUrlError(AgentError):
    """The server is up, and its HTTP status shows that the URL does not serve our request."""


class _ConnectWithoutRedirects(connect):
    """A redirect could lead from a local bot to the deployed one, or take a credential elsewhere."""

    def process_redirect(self, exc: Exception) -> Exception:
        return exc


async def open_websocket(
    url: str, headers: Sequence[tuple[str, str]], *, credential_hint: str, subprotocols: Sequence[str] = ()
) -> ClientConnection:
    """Returns an open socket. Raises AgentError, or a SetupError that may end in `credential_hint`."""
    try:
        return await _ConnectWithoutRedirects(
            url,
            additional_headers=headers,
            subprotocols=list(map(Subprotocol, subprotocols)) or None,
            proxy=None if is_loopback(url) else True,
            compression=None,
            ping_interval=None,
            max_size=_MAX_MESSAGE_BYTES,
            create_connection=DirectClientConnection,
        )
    except InvalidStatus as error:
        raise create_status_error(url, error.response.status_code, credential_hint) from error
    except (OSError, ValueError, WebSocketException) as error:
        if setup_error := find_network_setup_error(error, url):
            raise setup_error from None
        reason = getattr(error, "strerror", None) or type(error).__name__
        if isinstance(error, InvalidMessage):
            reason = "the server did not answer the WebSocket handshake"
        raise AgentError(
            f"Cannot open the stream {strip_credentials(url)}: {reason}.{get_container_hint(url)}"
        ) from None


def create_status_error(url: str, status: int, credential_hint: str) -> AgentError | ConfigurationError:
    """Returns the error for an unsuccessful HTTP `status` from `url`."""
    if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        return ConfigurationError(
            f"{strip_credentials(url)} rejected the request (HTTP {status}). {credential_hint}"
        )
    error_class = WrongUrlError if status in _WRONG_URL_STATUSES else AgentError
    return error_class(f"{strip_credentials(url)} returned HTTP {status}.")


@asynccontextmanager
async def run_over_websocket(connection: SerializedConnection, socket: WebSocket) -> AsyncIterator[None]:
    """Starts the call, and exchanges its messages during the block. Then hangs up and closes `socket`."""
    reader = asyncio.create_task(_read_messages(connection, socket))
    closer = asyncio.create_task(_close_after_hang_up(connection, socket))
    try:
        connection.start(partial(write_messages, socket))
        yield
    finally:
        await connection.hang_up()
        try:
            await asyncio.wait([reader], timeout=_CLOSE_TIMEOUT_S)
        finally:
            closer.cancel()
            socket.transport.abort()


async def _read_messages(connection: SerializedConnection, socket: WebSocket) -> None:
    try:
        await dispatch_messages(socket, connection.handle_message)
    except ConnectionClosed as closure:
        connection.handle_closure(describe_abnormal_closure(closure))


async def _close_after_hang_up(connection: SerializedConnection, socket: WebSocket) -> None:
    await connection.closing.wait()
    await socket.close()


def describe_abnormal_closure(closure: ConnectionClosed) -> Message | None:
    """Returns why a stream that was closed during a call failed, or None if the bot hung up."""
    if closure.sent and not closure.rcvd_then_sent:
        return format_message(
            "websocket.invalid_frame",
            "The bot sent a WebSocket frame that closed the stream: {reason}.",
            reason=str(closure.sent),
        )
    if closure.rcvd is None:
        return format_message(
            "websocket.stream_dropped",
            "The bot's stream dropped without a close frame. A hang-up closes it with code 1000.",
        )
    if closure.rcvd.code in _HANG_UP_CODES:
        return None
    return format_message(
        "websocket.stream_failed",
        "The bot closed its stream with code {reason}. A hang-up closes it with code 1000.",
        reason=str(closure.rcvd),
    )
