"""Sends chat completion requests, and adapts them to what the server supports."""

import re
from http import HTTPStatus

from pydantic_core import to_json

from voicetestops.agents.http_client.request import HttpRequest
from voicetestops.agents.http_endpoint import EndpointAgent, RequestRejectedError
from voicetestops.agents.http_response import HttpResponse
from voicetestops.agents.openai.completion import Completion, parse_completion
from voicetestops.agents.protocol_mismatch import ProtocolMismatchError, describe_agent_kinds
from voicetestops.core.conversation import JsonObject
from voicetestops.core.messages import format_message, join_messages
from voicetestops.utils.chat_messages import build_completions_path
from voicetestops.utils.urls import strip_credentials

#: How servers reject a field that they do not know. OpenAI allows `metadata` only with `store`.
_UNSUPPORTED_FIELD = re.compile(
    r"only allowed when|extra_forbidden|extra inputs|is unsupported"
    r"|(?:unknown|unrecognized|unsupported|unexpected) (?:name|field|param|property|request arg|keyword)",
    re.IGNORECASE,
)


class CompletionClient:
    """Requests completions from the endpoint of one agent."""

    def __init__(self, agent: EndpointAgent) -> None:
        self._agent = agent
        path = agent.url.raw_path
        # OpenAI's clients append the route to any base, and a custom server may be at any path.
        other_path = path if path.strip("/") else "/chat/completions"
        #: The URLs to try in order. After the first success, only that one remains.
        self._urls = [
            agent.url.with_path(candidate, encoded=True, keep_query=True)
            for candidate in dict.fromkeys((build_completions_path(path), other_path))
        ]
        self._unsupported_names: set[str] = set()

    async def request_completion(
        self, fields: JsonObject, optional_fields: JsonObject, session_id: str
    ) -> tuple[Completion, HttpResponse]:
        """Omits those `optional_fields` that the server does not support. Raises AgentError or SetupError."""
        while True:
            optional_names = [name for name in optional_fields if name not in self._unsupported_names]
            body = {name: optional_fields[name] for name in optional_names} | fields
            try:
                response = await self._post_body(to_json(body), session_id)
                break
            except RequestRejectedError as error:
                text = error.response.quote_body()
                # An error may quote the request, in which "user" is also a role.
                text = re.sub(r"""role['"\\]*:\s*['"\\]*user""", "", text)
                rejected_names = [name for name in optional_names if re.search(rf"\b{name}\b", text)]
                if not (rejected_names and _UNSUPPORTED_FIELD.search(text)):
                    raise self._build_rejection_error(error.response) from None
                self._unsupported_names.update(rejected_names)
        completion = parse_completion(response.parse_body())
        if completion is None:
            cause = format_message(
                "openai.not_a_completion",
                "The response is not a chat completion: {body}",
                body=self._agent.quote_excerpt(response),
            )
            raise ProtocolMismatchError(cause, describe_agent_kinds())
        return completion, response

    async def _post_body(self, body: bytes, session_id: str) -> HttpResponse:
        errors = []
        for url in self._urls:
            request = HttpRequest(url, body, headers={"X-Test-Session-Id": session_id})
            try:
                response = await self._agent.send_request(request)
            except RequestRejectedError as error:
                if error.response.status not in (HTTPStatus.NOT_FOUND, HTTPStatus.METHOD_NOT_ALLOWED):
                    raise
                errors.append(error)
            else:
                self._urls = [url]
                return response
        raise errors[0]

    def _build_rejection_error(self, response: HttpResponse) -> ProtocolMismatchError:
        hint = format_message(
            "openai.request_rejected",
            "{url} rejected the request. Check --endpoint, --model and --request-fields.",
            url=strip_credentials(str(response.exchange.url)),
        )
        return ProtocolMismatchError(
            f"{response.status_line}: {self._agent.quote_excerpt(response)}",
            join_messages([hint, describe_agent_kinds()]),
        )
