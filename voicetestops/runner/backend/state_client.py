"""Requests --state-url, and parses the state and the tool calls in its response."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass
from http import HTTPStatus

import aiohttp
from pydantic import ValidationError
from pydantic_core import from_json
from yarl import URL

from voicetestops.agents.http_client.connector import create_ssl_context
from voicetestops.agents.http_client.exchange import MAX_REPLY_BYTES, ReplyTooLargeError
from voicetestops.agents.http_client.request import USER_AGENT, parse_url
from voicetestops.agents.reply import truncate_body
from voicetestops.agents.reply_decoding import decode_reply
from voicetestops.core.conversation import JsonObject, ToolCall
from voicetestops.core.errors import AgentError, ServiceError
from voicetestops.core.messages import format_message
from voicetestops.utils.connection_errors import describe_root_cause, find_network_setup_error
from voicetestops.utils.http_client import TRANSIENT_STATUSES
from voicetestops.utils.urls import get_container_hint, is_loopback

_RETRY_DELAYS_S = (0.25, 0.5)
_HTTP_SCHEMES = {"ws": "http", "wss": "https"}


@dataclass(frozen=True)
class StateSnapshot:
    """One response of --state-url."""

    state: JsonObject
    #: None if the state has no `tools` list, or `tool_calls_error` is set.
    tool_calls: tuple[ToolCall, ...] | None = None
    tool_calls_error: str | None = None


class _TransientError(ServiceError):
    """The request may succeed if it is sent again."""


class StateClient:
    """Create it on the running event loop, and call `close`."""

    def __init__(
        self, state_url: str, endpoint: str | None, agent_headers: Mapping[str, str], *, timeout_ms: int
    ) -> None:
        """`agent_headers` are sent only to the origin of `endpoint`, also after a redirect."""
        self._agent_origin = _get_origin(URL(endpoint)) if endpoint else None
        self._agent_headers = agent_headers
        self._timeout_ms = timeout_ms
        ssl_context = create_ssl_context() if state_url.startswith("https:") else True
        self._client = aiohttp.ClientSession(
            headers={"User-Agent": USER_AGENT, "Accept": "application/json", "Cache-Control": "no-cache"},
            connector=aiohttp.TCPConnector(limit=0, force_close=True, ssl=ssl_context),
            cookie_jar=aiohttp.DummyCookieJar(),  # A cookie must not carry over to another scenario.
            timeout=aiohttp.ClientTimeout(),
            trust_env=not is_loopback(state_url),  # A proxy cannot reach this machine's loopback.
        )

    async def close(self) -> None:
        """Closes the connections."""
        await self._client.close()

    async def fetch_snapshot(self, url: str) -> StateSnapshot | None:
        """Returns the state at `url`, or None for HTTP 404. Raises SetupError."""
        for delay_s in _RETRY_DELAYS_S:
            try:
                return await self._request_snapshot(url)
            except _TransientError:
                await asyncio.sleep(delay_s)
        return await self._request_snapshot(url)

    async def _request_snapshot(self, url: str) -> StateSnapshot | None:
        try:
            async with (
                asyncio.timeout(self._timeout_ms / 1000),
                self._client.get(parse_url(url), middlewares=[self._add_agent_headers]) as response,
            ):
                content = await _read_content(response)
            if response.status == HTTPStatus.NOT_FOUND:
                return None
            if response.status == HTTPStatus.NO_CONTENT:
                return StateSnapshot({}, ())
            if response.status >= HTTPStatus.MULTIPLE_CHOICES:
                raise _build_status_error(response)
            return _parse_snapshot(decode_reply(content, response.charset))
        except TimeoutError:
            raise ServiceError(
                format_message(
                    "state_url.timeout",
                    "--state-url gave no response within {timeout_ms} ms (--timeout-ms).",
                    timeout_ms=self._timeout_ms,
                )
            ) from None
        except AgentError as error:
            raise ServiceError(f"--state-url: {error}") from None
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, ValueError) as error:
            raise find_network_setup_error(error, url) or _build_request_error(error, url) from error

    async def _add_agent_headers(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        if _get_origin(request.url) == self._agent_origin:
            for name, value in self._agent_headers.items():
                # The credentials in --state-url itself take precedence.
                if name.lower() != "authorization" or name not in request.headers:
                    request.headers[name] = value
        return await send(request)


async def _read_content(response: aiohttp.ClientResponse) -> bytes:
    content = bytearray()
    while chunk := await response.content.readany():
        content += chunk
        if len(content) > MAX_REPLY_BYTES:
            raise ReplyTooLargeError
    return bytes(content)


def _get_origin(url: URL) -> tuple[str, str, int | None]:
    """A WebSocket has the origin of its handshake."""
    return _HTTP_SCHEMES.get(url.scheme, url.scheme), (url.host or "").lower(), url.port


def _build_request_error(error: Exception, url: str) -> ServiceError:
    # The text of these errors is the URL, with its credentials.
    is_url_error = isinstance(error, aiohttp.InvalidURL | aiohttp.RedirectClientError)
    return _TransientError(
        format_message(
            "state_url.unreachable",
            "The request to --state-url failed: {cause}.{hint}",
            cause=type(error).__name__ if is_url_error else describe_root_cause(error).rstrip("."),
            hint=get_container_hint(url),
        )
    )


def _build_status_error(response: aiohttp.ClientResponse) -> ServiceError:
    status = f"HTTP {response.status} {response.reason or ''}".strip()
    if response.status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        return ServiceError(
            format_message(
                "state_url.unauthorized",
                "--state-url returned {status}. --api-key and --header are sent only to the origin of "
                "--endpoint. For another origin, put the credentials in --state-url.",
                status=status,
            )
        )
    error_class = _TransientError if response.status in TRANSIENT_STATUSES else ServiceError
    return error_class(format_message("state_url.status", "--state-url returned {status}.", status=status))


def _parse_snapshot(body: str) -> StateSnapshot:
    try:
        state = from_json(body.encode(errors="surrogatepass"))
    except ValueError:
        state = None
    if not isinstance(state, dict):
        raise ServiceError(
            format_message(
                "state_url.not_object",
                "The response of --state-url is not a JSON object: {body}",
                body=truncate_body(body),
            )
        )
    if "tools" not in state:
        return StateSnapshot(state)
    items = [] if state["tools"] is None else state["tools"]  # Go encodes an empty slice as null.
    try:
        if isinstance(items, list):
            return StateSnapshot(state, tuple(map(ToolCall.model_validate, items)))
    except ValidationError:
        pass
    error = format_message(
        "state_url.tools_unread",
        'The "tools" of --state-url cannot be read. Return a list of objects with "name" and "arguments".',
    )
    return StateSnapshot(state, tool_calls_error=error)
