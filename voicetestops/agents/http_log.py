"""Logs the requests to an HTTP agent and its responses, at DEBUG."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from itertools import count
from typing import Any
from urllib.parse import parse_qsl

from pydantic_core import from_json

from voicetestops.agents.http_client.request import HttpRequest
from voicetestops.agents.http_response import HttpResponse
from voicetestops.core.errors import AgentError
from voicetestops.redaction.entities import SECRET
from voicetestops.redaction.redactor import Redactor
from voicetestops.utils.log_context import PersonalData
from voicetestops.utils.urls import strip_credentials

logger = logging.getLogger(__name__)


class ExchangeLog:
    """Numbers each request, since concurrent ones interleave. Headers and queries are never logged."""

    def __init__(self, secrets: Sequence[str]) -> None:
        self._secrets = secrets
        self._request_numbers = count(1)

    def log_request(self, request: HttpRequest) -> int:
        """Returns the number of `request`."""
        number = next(self._request_numbers)
        if logger.isEnabledFor(logging.DEBUG):
            body: object = ""
            if request.body:
                try:
                    body = self._format_data(from_json(request.body))
                except ValueError:
                    body = self._format_data(dict(parse_qsl(request.body.decode())))
            url = self._redactor.redact_text(strip_credentials(str(request.url)))
            logger.debug("Request %d: %s %s %s", number, request.method, url, body)
        return number

    def log_response(self, request_number: int, response: HttpResponse) -> None:
        """Logs the status, the latency and the body."""
        if logger.isEnabledFor(logging.DEBUG):
            body = self._describe_body(response)
            logger.debug(
                "Response %d: HTTP %d in %d ms %s", request_number, response.status, response.latency_ms, body
            )

    def log_failure(self, request_number: int, error: Exception) -> None:
        """Logs only the type of `error`, whose text may have the URL's credentials."""
        logger.debug("Request %d failed with %s", request_number, type(error).__name__)

    @cached_property
    def _redactor(self) -> Redactor:
        """Also masks the tokens that a response issues, in every later line."""
        return Redactor(self._secrets, redact_personal_data=True, kinds=(SECRET,))

    def _describe_body(self, response: HttpResponse) -> PersonalData | str:
        # A rejection may quote a part of the key, which the redactor would not match.
        if response.status not in (401, 403):
            with suppress(AgentError):
                events = response.parse_body().events
                if len(events) <= 1:
                    return self._format_data(events[0].data) if events else ""
                # A secret that is split across events cannot be masked, so the others are omitted.
                summary = {"events": len(events), "first": events[0].data, "last": events[-1].data}
                return self._format_data(summary)
        return f"({len(response.exchange.content)} bytes)"

    def _format_data(self, data: Any) -> PersonalData:
        """Masks the credentials. Personal data is redacted later, with the whole conversation as context."""
        return PersonalData(self._redactor.redact_data(data))
