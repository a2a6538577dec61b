"""An agent that speaks the HTTP contract: each turn is posted to its URL."""

from http import HTTPStatus

from pydantic_core import to_json

from voicetestops.agents.http_client.request import HttpRequest
from voicetestops.agents.http_endpoint import EndpointAgent, RequestRejectedError
from voicetestops.agents.http_response import HttpResponse
from voicetestops.agents.protocol_mismatch import ProtocolMismatchError, suggest_agent_kind
from voicetestops.agents.reply import has_other_keys, has_visible_text, parse_reply
from voicetestops.agents.text import TextAgent, TurnRequest
from voicetestops.core.conversation import ConversationTurn, JsonObject, Reply
from voicetestops.core.errors import AgentError
from voicetestops.suite.test_case import TestCase


class HttpAgent(EndpointAgent, TextAgent):
    """Speaks the HTTP contract. A subclass may override the request body and the reply parser."""

    max_ramp_concurrency = 16

    def build_request_body(self, request: TurnRequest) -> JsonObject:
        """Returns the JSON to post for `request`."""
        return request.to_json_object()

    def parse_response(self, body: str, test_case: TestCase) -> Reply:
        """Returns the reply in a response body. Raises AgentError or SetupError."""
        return parse_reply(body, test_case)

    async def respond(self, request: TurnRequest) -> ConversationTurn:
        """Posts `request`, and returns the reply with the event-loop lag that occurred meanwhile."""
        response = await self.post_turn(request)
        reply = self.read_reply(response, request.test_case)
        return ConversationTurn(
            reply, response.latency_ms, request.text, timing_uncertainty_ms=response.stall_ms
        )

    async def post_turn(self, request: TurnRequest) -> HttpResponse:
        """Returns the successful response to `request`. Raises AgentError or SetupError."""
        try:
            return await self.send_request(HttpRequest(self.url, to_json(self.build_request_body(request))))
        except RequestRejectedError as error:
            response = error.response
            status = response.status_line
            if response.status in (HTTPStatus.NOT_FOUND, HTTPStatus.METHOD_NOT_ALLOWED):
                status += " (--endpoint is used exactly as given, and by convention ends in /test-turn)"
            raise self._build_mismatch_error(f"{status}: {self.quote_excerpt(response)}", response) from None

    def read_reply(self, response: HttpResponse, test_case: TestCase) -> Reply:
        """Returns the reply in `response`. Raises AgentError or SetupError."""
        try:
            return self.parse_response(response.decode_text(), test_case)
        except AgentError as error:
            if self.kind == "http" and _has_other_shape(response):
                cause = error.message.replace(response.quote_body(), self.quote_excerpt(response))
                raise self._build_mismatch_error(cause, response) from None
            raise

    def _build_mismatch_error(self, cause: str, response: HttpResponse) -> ProtocolMismatchError:
        return ProtocolMismatchError(cause, suggest_agent_kind(self.url.path, response.quote_body()))


def _has_other_shape(response: HttpResponse) -> bool:
    """Returns whether `response` is text, a stream or JSON of another API, and not a broken reply of ours."""
    try:
        body = response.parse_body()
    except AgentError:
        return False
    if body.is_stream or not body.events:
        return body.is_stream
    (event,) = body.events
    if isinstance(event.data, str):
        return has_visible_text(event.data) and not event.data.lstrip().startswith("{")
    if not (event.data and isinstance(event.data, dict | list)) or event.find_error():
        return False
    return isinstance(event.data, list) or has_other_keys(event.data)
