"""The base class of agents that are reached over HTTP: credentials, rate limits, timeouts and errors."""

from http import HTTPStatus

from yarl import URL

from voicetestops.agents.base import Agent
from voicetestops.agents.credentials import build_endpoint_headers
from voicetestops.agents.http_client.exchange import Exchange
from voicetestops.agents.http_client.pool import ConnectionPool
from voicetestops.agents.http_client.request import HttpRequest, parse_url
from voicetestops.agents.http_log import ExchangeLog
from voicetestops.agents.http_response import HttpResponse
from voicetestops.agents.http_throttle import Throttle
from voicetestops.agents.protocol_mismatch import REJECTION_STATUSES
from voicetestops.agents.text import create_timeout_error
from voicetestops.core.errors import AgentError, ConfigurationError
from voicetestops.core.messages import format_message
from voicetestops.core.results import AgentIdentity
from voicetestops.redaction.redactor import Redactor
from voicetestops.settings.options import AgentOptions
from voicetestops.utils.connection_errors import (
    NetworkSetupError,
    describe_root_cause,
    find_network_setup_error,
)
from voicetestops.utils.loop_lag import LoopLagMonitor
from voicetestops.utils.urls import get_container_hint, strip_credentials

_AUTHENTICATION_STATUSES = (401, 403)
_MAX_EXCERPT_LENGTH = 300

type Origin = tuple[str, str | None, int | None]


class RequestRejectedError(AgentError):
    """The response has one of REJECTION_STATUSES, so the request may be of the wrong shape."""

    def __init__(self, response: HttpResponse) -> None:
        super().__init__(f"{response.status_line}: {response.quote_body()}")
        self.response = response


class EndpointAgent(Agent):
    """An agent at --endpoint. A subclass's sessions call `send_request`."""

    kind = "http"
    default_concurrency = 8

    def __init__(self, options: AgentOptions) -> None:
        endpoint = options.endpoint or ""
        self.identity = AgentIdentity(kind=self.kind, target=strip_credentials(endpoint))
        if endpoint.startswith("ws"):
            raise ConfigurationError(
                f"--endpoint is a WebSocket, but --agent {self.kind} speaks HTTP. "
                "Use --agent twilio, conversation-relay or retell-llm."
            )
        if options.http_mapping and self.kind != "http":
            raise ConfigurationError(f"--http-mapping does not apply to --agent {self.kind}. Remove either.")
        try:
            self.url = parse_url(endpoint).with_user(None)
        except ValueError as error:
            raise ConfigurationError("--endpoint is not a valid URL.") from error
        self.origin = get_origin(self.url)
        self.turn_timeout_ms: int = options.timeout_ms
        #: From --api-key, --header and the user in --endpoint. They are sent only to `origin`.
        self.endpoint_headers = build_endpoint_headers(options, self.kind)
        self._options = options
        self._pools: dict[Origin, ConnectionPool] = {}
        self._lag_monitor: LoopLagMonitor | None = None

    async def open(self, concurrency: int) -> None:
        """Creates the connection pool, the throttle and the event-loop lag monitor."""
        self._throttle = Throttle(concurrency)
        self._get_pool(self.url)
        self._lag_monitor = LoopLagMonitor()
        self._log = ExchangeLog(self._list_secrets())

    async def close(self) -> None:
        """Closes the connections."""
        if self._lag_monitor:
            self._lag_monitor.close()
        while self._pools:
            await self._pools.popitem()[1].close()

    async def send_request(self, request: HttpRequest) -> HttpResponse:
        """Sends `request`, again only after HTTP 429. Raises AgentError or SetupError unless it succeeds."""
        while True:
            concurrency_limit = await self._throttle.acquire_slot()
            try:
                response = await self._send_once(request)
            finally:
                self._throttle.release_slot()
            if not (
                self.retries_rate_limit
                and self._throttle.should_retry(response.status, response.headers, concurrency_limit)
            ):
                break
        if not 200 <= response.status < 300:
            raise _build_status_error(response, strip_credentials(str(request.url)))
        return response

    def quote_excerpt(self, response: HttpResponse) -> str:
        """Returns the start of the body on one line. Secrets are masked first, so that none is cut in two."""
        text = " ".join(Redactor(self._list_secrets()).redact_text(response.quote_body()).split())
        return text if len(text) <= _MAX_EXCERPT_LENGTH else f"{text[:_MAX_EXCERPT_LENGTH]}..."

    def _list_secrets(self) -> list[str]:
        return [*self._options.list_secrets(), *self.secrets]

    def _get_pool(self, url: URL) -> ConnectionPool:
        origin = self.origin if url is self.url else get_origin(url)
        if origin not in self._pools:
            self._pools[origin] = ConnectionPool(url, self.endpoint_headers if origin == self.origin else {})
        return self._pools[origin]

    async def _send_once(self, request: HttpRequest) -> HttpResponse:
        assert self._lag_monitor
        pool = self._get_pool(request.url)
        request_number = self._log.log_request(request)
        exchange = Exchange(request.url)
        try:
            async with self._lag_monitor.limit_time(self.turn_timeout_ms) as time_limit:
                await pool.send_request(request, exchange)
        except OSError as error:
            self._log.log_failure(request_number, error)
            raise self._build_transport_error(error, exchange, request.url) from error
        response = HttpResponse(exchange, time_limit.stall_ms)
        self._log.log_response(request_number, response)
        return response

    def _build_transport_error(self, error: Exception, exchange: Exchange, url: URL) -> Exception:
        if not exchange.is_connected and (setup_error := find_network_setup_error(error, str(url))):
            return setup_error
        if isinstance(error, TimeoutError):
            return create_timeout_error(self.turn_timeout_ms)
        if not exchange.is_connected:
            target = strip_credentials(str(url))
            return AgentError(
                format_message(
                    "agent.connection_failed",
                    "Cannot connect to {target}: {cause}.{hint}",
                    target=target,
                    cause=describe_root_cause(error),
                    hint=get_container_hint(target),
                )
            )
        cause = describe_root_cause(error)
        if exchange.may_be_stale:
            return NetworkSetupError(
                f"A reused connection closed before any response: {cause}. The turn was not sent again, "
                'since the agent may have processed it. Send "Connection: close" before closing one.'
            )
        return AgentError(f"The connection failed before a whole reply came: {cause}")


def get_origin(url: URL) -> Origin:
    """Returns the scheme, host and port of `url`."""
    return url.scheme, url.raw_host and url.raw_host.lower(), url.port


def _build_status_error(response: HttpResponse, target: str) -> Exception:
    status = response.status_line
    if response.status == HTTPStatus.PROXY_AUTHENTICATION_REQUIRED:
        return NetworkSetupError(f"A proxy rejected our credentials ({status}). Check HTTP_PROXY.")
    if response.status in _AUTHENTICATION_STATUSES:
        return ConfigurationError(
            f"{target} rejected our credentials ({status}). Check --api-key and --header."
        )
    if response.status < HTTPStatus.BAD_REQUEST and "Location" in response.headers:
        location = strip_credentials(response.headers["Location"])
        return AgentError(
            f"{status}, to {location}. Redirects are not followed: give the final URL as --endpoint."
        )
    if response.status in REJECTION_STATUSES:
        return RequestRejectedError(response)
    return AgentError(f"{status}: {response.quote_body()}")
